"""Calls for item analysis, scores, fit and DIF. Each is a method of a study, and a function for a plain file.

The functions take a path or DataFrame with a row for each student, and these keywords, which say how to read it:
`items` (an item table), `columns`, `weight`, `missing`, `omitted`, `model`, `D`, `engine`, `spark`, `sheet` and
`encoding`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from groupscore.api.base import StudyBase, returns_frame
from groupscore.api.loose_arguments import Numbers, conditions, listed, numbers
from groupscore.common.result import Result

if TYPE_CHECKING:
    from groupscore.stages.published_items import PublishedItems
    from groupscore.stages.quality.items.analyses import Analyses

Names = str | Sequence[str]
Where = Mapping[str, Any] | None
Out = str | PathLike[str] | None


class ItemAnalysis(StudyBase):
    """Analyses of the last published run. `per` is block, form, subscale or pool."""

    @returns_frame
    def reliability(
        self, show: str = "test", *, by: Names = (), where: Where = None, per: str | None = None, booklets: Any = None
    ) -> Result:
        """Classical statistics of the `test`, its `items`, their `options`, or of `positions` in `booklets`."""
        return self._analyses(by, where).reliability(show, per, booklets)

    @returns_frame
    def fit(
        self,
        show: str = "items",
        *,
        by: Names = (),
        where: Where = None,
        per: str | None = None,
        replications: int | None = None,
        factors: int | None = None,
    ) -> Result:
        """The fit of the `items`, their `curves`, or a check: q3, rosenbaum, parallel, factors or simulation.

        By default parallel and simulation draw 100 `replications`, and factors compares up to 2 `factors`.
        """
        return self._analyses(by, where).fit(show, per, replications, factors)

    @returns_frame
    def dif(
        self, by: Names = (), method: str = "mh", *, reference: Any = None, where: Where = None, per: str | None = None
    ) -> Result:
        """DIF by mh, smd or irt, for each variable of `by`. `reference` is a level, or one by variable."""
        return self._analyses(by, where).dif(method, reference, per)

    @returns_frame
    def score(
        self,
        method: str = "eap",
        *,
        where: Where = None,
        person_fit: bool = False,
        prior: Numbers = None,
        scale: Numbers = None,
        out: Out = None,
    ) -> Result:
        """Each student's eap, map, wle or `sum` score. Group results need plausible values instead.

        `prior` is a mean and an SD on theta, and `scale` a location and a scale in place of the run's. With `out` the
        students go to that file, and the result only names it.
        """
        return self._analyses((), where).scores(
            method, person_fit, *_pairs(prior, scale), None if out is None else Path(out)
        )

    @returns_frame
    def information(
        self, show: str = "test", *, at: Numbers = None, per: str | None = None, prior: Numbers = None
    ) -> Result:
        """The functions of the `test` or its `items` along theta, its `sums` on the scale, or its `reliability`."""
        from groupscore.stages.quality.items import precision

        return precision.precision_table(
            precision.of_study(self._published_items(), per, numbers(prior, "the prior")),
            show,
            numbers(at, "the values of theta"),
        )

    def _published_items(self) -> PublishedItems:
        from groupscore.stages.published_items import PublishedItems

        return PublishedItems.latest(self.lake, self.settings)

    def _analyses(self, by: Names, where: Where) -> Analyses:
        from functools import partial

        from groupscore.stages.quality.items.study_takers import StudyTakers

        return _of(partial(StudyTakers, self._published_items()), by, where)


@returns_frame
def reliability(
    data: Any,
    show: str = "test",
    *,
    by: Names = (),
    where: Where = None,
    per: str | None = None,
    booklets: Any = None,
    **file: Any,
) -> Result:
    """As `Study.reliability`, for a file."""
    return _of_file(data, by, where, **file).reliability(show, per, booklets)


@returns_frame
def fit(
    data: Any,
    show: str = "items",
    *,
    by: Names = (),
    where: Where = None,
    per: str | None = None,
    replications: int | None = None,
    factors: int | None = None,
    **file: Any,
) -> Result:
    """As `Study.fit`, for a file. Unless `items` has parameters, the file is calibrated with `model`."""
    return _of_file(data, by, where, **file).fit(show, per, replications, factors)


@returns_frame
def dif(
    data: Any,
    by: Names = (),
    method: str = "mh",
    *,
    reference: Any = None,
    where: Where = None,
    per: str | None = None,
    **file: Any,
) -> Result:
    """As `Study.dif`, for a file."""
    return _of_file(data, by, where, **file).dif(method, reference, per)


@returns_frame
def score(
    data: Any,
    method: str = "eap",
    *,
    where: Where = None,
    person_fit: bool = False,
    prior: Numbers = None,
    scale: Numbers = None,
    out: Out = None,
    **file: Any,
) -> Result:
    """As `Study.score`, for a file. Unless `items` has parameters, the file is calibrated with `model`."""
    return _of_file(data, (), where, **file).scores(
        method, person_fit, *_pairs(prior, scale), None if out is None else Path(out)
    )


@returns_frame
def information(
    items: Any,
    show: str = "test",
    *,
    at: Numbers = None,
    per: str | None = None,
    prior: Numbers = None,
    scale: Numbers = None,
    D: float | None = None,
) -> Result:
    """As `Study.information`, for a table of item parameters. `scale` is the reporting scale's location and scale."""
    from groupscore.stages.quality.items import precision
    from groupscore.study.item_bank import ItemBank

    return precision.precision_table(
        precision.of_bank(ItemBank.read(items, D), per, *_pairs(prior, scale)), show, numbers(at, "the values of theta")
    )


def _pairs(prior: Numbers, scale: Numbers) -> tuple[list[float], list[float]]:
    return numbers(prior, "the prior"), numbers(scale, "the scale")


def _of_file(
    data: Any,
    by: Names,
    where: Where,
    *,
    items: Any = None,
    columns: Names = (),
    weight: str | None = None,
    missing: Any = (),
    omitted: Any = (),
    model: str | None = None,
    D: float | None = None,
    **reading: Any,
) -> Analyses:
    from functools import partial

    from groupscore.stages.plain_files import open_table
    from groupscore.stages.quality.items.file_items import ItemChoice
    from groupscore.stages.quality.items.file_takers import FileModel, FileTakers

    choice = ItemChoice(items, listed(columns), listed(missing), listed(omitted))
    return _of(
        partial(FileTakers, open_table(data, "responses", **reading), choice, weight, FileModel(model, D)),
        by,
        where,
        model,
    )


def _of(opener: Any, by: Names, where: Where, model: str | None = None) -> Analyses:
    from groupscore.stages.quality.items.analyses import Analyses
    from groupscore.stages.quality.items.takers import Request

    return Analyses(opener, Request(listed(by), conditions(where)), model)
