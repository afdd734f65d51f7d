"""Keys that say where a study is kept and how it is run."""

from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr

from groupscore.study.origin import Origin
from groupscore.study.section import Section

Share = Annotated[float, Field(ge=0, le=1)]


class Gates(Section):
    """What a run must pass to be published. A jurisdiction is named by its code, and `all` is the whole study."""

    every_model: bool = False
    weight_totals: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    weight_tolerance: Share = 0.01
    min_students: int = Field(0, ge=0)
    max_missing: dict[str, Share] = Field(default_factory=dict)
    max_sample_change: Share | None = None
    max_change: float | None = Field(None, ge=0)


class OperationKeys(Section):
    name: str = "study"
    lake: str = "lake"
    run: str | None = None
    lease_seconds: float = Field(600, gt=0)
    s3_writer: Literal["local", "spark"] | None = None
    shares_erasures: bool | None = None
    gates: Gates = Field(default_factory=Gates)
    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def origin(self) -> Origin:
        return self._origin

    def coming_from(self, origin: Origin) -> Self:
        """These settings with their origin. A study file that states no `name` gives its own."""
        settings = self.model_copy(update={"name": origin.file.stem} if origin.file and not origin.is_named else {})
        settings._origin = origin
        return settings
