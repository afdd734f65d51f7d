"""Keys that build the weights, and combine samples."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from groupscore.common.addresses import CatalogTable
from groupscore.study.section import Code, Data, OneOrMore, Section
from groupscore.study.sections.data import DataFile

Role = Literal["national", "state", "district"]
"""From the widest to the most local."""


class BaseWeight(Section):
    probability: OneOrMore[str] = Field(min_length=1)


class Nonresponse(Section):
    respondents: dict[str, OneOrMore[Code]] = Field(min_length=1)
    level: Literal["student", "school"] = "student"
    classes: OneOrMore[str] = Field(default_factory=list)
    size: str | None = None


class Trim(Section):
    cap: float | None = Field(None, gt=0)
    times_mean: float | None = None
    times_median: float | None = None
    classes: OneOrMore[str] = Field(default_factory=list)
    spread: Literal["equal", "proportional", "none"] = "equal"

    @model_validator(mode="after")
    def _one_cap(self) -> Self:
        if [self.cap, self.times_mean, self.times_median].count(None) != 2:
            raise ValueError("give exactly one of `cap`, `times_mean` and `times_median`.")
        if any(times is not None and times < 1 for times in (self.times_mean, self.times_median)):
            raise ValueError("the cap would be below the mean or median weight. Use a multiple above 1, such as 3.5.")
        return self


class Margin(Section):
    """`totals` maps one variable's values to their totals; `path` has the `by` columns and a `total` column."""

    by: OneOrMore[str] = Field(min_length=1)
    totals: dict[Code, float] = Field(default_factory=dict)
    path: Data = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.totals) == (self.path is not None) or (self.totals and len(self.by) > 1):
            raise ValueError("give `totals` for one variable, or the `path` of a table with the variables and `total`.")
        return self


class Step(Section):
    base: BaseWeight | None = None
    nonresponse: Nonresponse | None = None
    trim: Trim | None = None
    poststratify: Margin | None = None
    rake: list[Margin] | None = Field(None, min_length=1)

    @property
    def kind(self) -> str:
        return next(name for name, value in self if value is not None)

    @property
    def margins(self) -> list[Margin]:
        return [self.poststratify] if self.poststratify else self.rake or []

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("a step is exactly one of base, nonresponse, trim, poststratify and rake.")
        return self


class SampleFile(DataFile):
    role: Role


class Combine(Section):
    method: Literal["replace", "composite"] | None = None
    district: str | None = None
    within: OneOrMore[str] = Field(default_factory=list)
    shares: dict[Role, float] = Field(default_factory=dict)
    # It changes no weight, and so no fingerprint.
    covered: OneOrMore[str] = Field(default_factory=list, exclude=True)

    @field_validator("shares")
    @classmethod
    def _positive(cls, shares: dict[Role, float]) -> dict[Role, float]:
        if min(shares.values(), default=1) <= 0:
            raise ValueError("every share must be above 0. To drop a sample where it overlaps, use method: replace.")
        return shares


class WeightingKeys(Section):
    weighting: list[Step] = Field(default_factory=list)
    samples: list[SampleFile] = Field(default_factory=list)
    combine: Combine = Field(default_factory=Combine)

    @field_validator("combine", mode="before")
    @classmethod
    def _bare_method(cls, combine: Any) -> Any:
        return {"method": combine} if isinstance(combine, str) else combine

    @model_validator(mode="before")
    @classmethod
    def _samples_are_the_students(cls, given: Any) -> Any:
        if not (isinstance(given, dict) and given.get("samples") and isinstance(given["samples"], list)):
            return given
        students = {} if given.get("students") is None else given["students"]
        if not isinstance(students, dict) or any(students.get(key) is not None for key in ("path", "table")):
            raise ValueError("`samples` names the student files, so leave out students.path.")
        paths = [
            CatalogTable(str(sample["table"])) if sample.get("table") else sample["path"]
            for sample in given["samples"]
            if isinstance(sample, dict) and (sample.get("table") or "path" in sample)
        ]
        return given | {"students": students | {"path": paths}}

    @model_validator(mode="after")
    def _combination_is_stated(self) -> Self:
        roles, combine = {sample.role for sample in self.samples}, self.combine
        if combine.method and not roles:
            raise ValueError("`combine` needs `samples`, each with its path and role.")
        if len(roles) > 1 and not combine.method:
            raise ValueError("samples that overlap would be counted twice. Set `combine` to replace or composite.")
        if "district" in roles and not combine.district:
            raise ValueError("a district sample needs combine.district, the column that names each student's district.")
        if combine.shares and (combine.method != "composite" or roles - set(combine.shares)):
            raise ValueError("combine.shares needs method: composite, and a share for the role of every sample.")
        return self
