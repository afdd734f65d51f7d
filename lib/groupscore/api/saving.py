"""Writes results to files: as data, as a chart, or as a table for a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from groupscore.api.columns import columns_of, columns_to_draw
from groupscore.api.output import emit, format_for
from groupscore.charts.output import FORMATS as CHARTS
from groupscore.common.errors import InputError
from groupscore.common.names import one_of
from groupscore.files.writers.choice import FORMATS, write_table
from groupscore.files.writers.labelled import Labelled
from groupscore.paper.layout import STARS, Wishes, grid_of
from groupscore.paper.output import PaperTable
from groupscore.results.result import Result
from groupscore.study.loading import validated
from groupscore.study.section import OneOrMore, Section

if TYPE_CHECKING:
    import pandas as pd


class _TableOptions(Section):
    title: str | None = None
    across: OneOrMore[str] | None = None
    decimals: int | None = Field(None, ge=0, le=12)
    stars: OneOrMore[Annotated[float, Field(gt=0, lt=1)]] = []


def save(frame: pd.DataFrame, path: str | PathLike[str], format: str | None = None) -> None:
    """Write a result, or any DataFrame, as `--out` does. The file appears whole or not at all.

    Parameters
    ----------
    frame : DataFrame
        The table. As data, its index is not written.
    path : str or path
        Its suffix is the format. Data: .csv, .parquet, .xlsx, .sav, .dta, .xpt, .json or .txt. A chart: .png, .svg,
        .pdf or .html. A table for a paper: .docx, .tex or .md.
    format : str, optional
        As `--format`. "paper" makes .html and .xlsx tables for a paper too.

    Examples
    --------
    >>> groupscore.save(study.estimate("composite", by="sex"), "means.xlsx")
    """
    if not (hasattr(frame, "items") and isinstance(path, str | PathLike)):
        raise InputError("save takes a pandas DataFrame, and then the path of the file to write.")
    format = format and one_of(format, ("table", "csv", "json", "paper"), "format")
    if (form := format_for(format, Path(path))) in FORMATS:
        write_table(Labelled.of_columns(dict(frame.items())), Path(path), form)
    else:
        emit(_result_of(frame, to_draw=form in CHARTS), format, Path(path))


def tabulate(
    results: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame],
    out: str | PathLike[str] | None = None,
    *,
    title: str | None = None,
    across: str | Sequence[str] | None = None,
    decimals: int | None = None,
    stars: Sequence[float] | None = STARS,
) -> PaperTable:
    """Lay results out as a table for a paper, with errors in parentheses, stars, labels, flags and the variance note.

    Parameters
    ----------
    results : DataFrame, list of them, or mapping
        Results, which may have been filtered or sorted. Several stand side by side, under a mapping's keys.
    out : str or path, optional
        A file to write: .docx, .tex, .md, .html or .xlsx.
    title : str, optional
        Default: what one result was asked for, and none for several.
    across : str or list, optional
        The keys that run across the columns, such as a variable of `by`, "score" or "term". The others run down.
    decimals : int, optional
        Default: as many as the errors allow.
    stars : list of float, optional
        A star for each of these levels that `p` is below. None gives no stars.

    Returns
    -------
    PaperTable
        It prints as Markdown, shows in a notebook, and has `save(path)`.

    Examples
    --------
    >>> models = [study.regress("composite ~ sex"), study.regress("composite ~ sex * resources")]
    >>> groupscore.tabulate(models, out="models.docx")

    See Also
    --------
    docs/paper.md
    """
    names = list(map(str, results)) if isinstance(results, Mapping) else None
    given = list(results.values()) if isinstance(results, Mapping) else results
    frames: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if not (
        all(hasattr(frame, "iloc") and frame.ndim == 2 for frame in frames) and isinstance(out, str | PathLike | None)
    ):
        raise InputError("tabulate takes a result, a list of them or a mapping of names to them, and then `out`.")
    if names and len(set(names)) < len(names):
        raise InputError("tabulate: two results have the same name. Rename one.")
    options = {"title": title, "across": across, "decimals": decimals, "stars": stars}
    wishes = Wishes(names, **dict(validated(_TableOptions, options, "tabulate")))
    table = PaperTable(grid_of(list(map(_result_of, frames)), wishes))
    if out is not None:
        table.save(out)
    return table


def _result_of(frame: Any, to_draw: bool = False) -> Result:
    if not frame.columns.is_unique:
        raise InputError("The table has two columns of one name. Rename one, or give the results in a list.")
    # A column that a user has built may hold NumPy's numbers.
    columns = {
        str(name): [each.item() if hasattr(each, "item") else each for each in cells]
        for name, cells in (columns_to_draw if to_draw else columns_of)(frame).items()
    }
    about = frame.attrs
    return Result(columns, about.get("variance", ""), about.get("left_out", {}), about.get("asked", {}))
