"""The DataFrame that every call returns."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from groupscore.api.columns import columns_of
from groupscore.api.plotting import Plot
from groupscore.common.errors import InputError
from groupscore.results.result import Result
from groupscore.results.roles import Role

_PANDAS_LETTERS, _COLUMNS_IN_A_NOTEBOOK = 50, 20


@dataclass(frozen=True)
class _Kept:
    """The result that a frame was made from. A pickle leaves it out: its replicates include those of withheld cells."""

    result: Result | None = None
    margins: Callable[..., ResultFrame] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()


class ResultFrame(pd.DataFrame):
    """A DataFrame with `plot`, `contrast` and `vcov`, which the frames that are filtered or sorted from it keep."""

    _metadata = ["_kept", "_of_the_method"]
    _kept = _Kept()
    _of_the_method: tuple[str, ...] = ("se",)
    """The variance method is printed while any of these columns is left."""

    @classmethod
    def of(cls, result: Result, margins: Callable[..., ResultFrame] | None = None) -> ResultFrame:
        plain = result.to_pandas()
        frame = cls(plain)
        frame._kept = _Kept(None if result.links is None else result, margins)
        errors = (name for name in result.columns if result.role(name) is Role.ERROR)
        frame._of_the_method = tuple(errors) or tuple(result.columns)
        frame.attrs = plain.attrs | {"asked": result.asked}
        return frame

    @property
    def _constructor(self) -> type[ResultFrame]:
        return ResultFrame

    @property
    def plot(self) -> Plot:
        return Plot(self)

    def contrast(self, expression: str | Sequence[str] | Mapping[str, str], /, **rows: Any) -> ResultFrame:
        """A smooth function of the rows, formed in every replicate and plausible value.

        A name picks the rows with that term, score, code or label, and the function is worked out in each cell of the
        other columns. A name with spaces or signs goes in backticks.

        Parameters
        ----------
        expression : str, list of them, or mapping
            With + - * / ^, log, exp and sqrt. A mapping gives each contrast a name.
        **rows
            What a name stands for: rows of any result of the same study, or a mapping such as {"sex": 1}.

        Returns
        -------
        <by>, <by>_label, term
            The cell. Where the names are terms, `term` is the contrast; otherwise `contrast` is.
        estimate, se, df, p, ci_low, ci_high, n, flag
            As in `gap`. There is an `n` if the rows agree on it.

        Examples
        --------
        >>> study.estimate("composite", "percentile", by="sex").contrast("p90 - p10")
        >>> raw, adjusted = study.regress("composite ~ resources"), study.regress("composite ~ resources + group")
        >>> raw.contrast("raw - adjusted", raw=raw, adjusted=adjusted)
        """
        from groupscore.results.contrasts import contrasts, parsed

        given = {name: each if isinstance(each, Mapping) else _rows_of(each) for name, each in rows.items()}
        return ResultFrame.of(contrasts(_rows_of(self), parsed(expression), given))

    def margins(self, at: Mapping[str, Any] | None = None, over: str | Sequence[str] = ()) -> ResultFrame:
        """A regression's predicted means and average marginal effects: `Study.margins`, with this fit's options.

        Parameters
        ----------
        at : mapping
            Values of predictors that every student is given in turn.
        over : str or list of them
            Variables within whose groups the predictions are averaged.

        Examples
        --------
        >>> study.regress("composite ~ sex * resources").margins(at={"resources": [-1, 1]})
        """
        if self._kept.margins is None:
            raise InputError("Only a result of `regress` on plausible values, with no level, has margins.")
        return self._kept.margins(at=at or {}, over=over or [])

    def vcov(self) -> pd.DataFrame:
        """The covariance of the rows' estimates: sampling plus imputation.

        Returns
        -------
        DataFrame
            Rows and columns are in this frame's order, and named by its groups and terms. A row with no `se` is empty.

        Examples
        --------
        >>> study.regress("composite ~ sex + resources").vcov()
        """
        from groupscore.results.joint import covariance_of
        from groupscore.results.operands import keys_of

        rows = _rows_of(self)
        keys = pd.DataFrame({name: rows.columns[name] for name in keys_of(rows)})
        telling = list(keys.columns[keys.nunique(dropna=False) > 1]) or list(keys.columns[-1:])
        names = keys.set_index(telling).index
        return pd.DataFrame(covariance_of(rows), names, names)

    def __repr__(self) -> str:
        with _nothing_cut():
            return "\n".join(filter(None, [super().__repr__(), self._footer]))

    @property
    def _footer(self) -> str:
        about = Result({}, self.attrs.get("variance", ""), self.attrs.get("left_out", {}), self.attrs.get("asked", {}))
        method = about.method if set(self._of_the_method) & set(self.columns) else ""
        return f"{about.of_cycle} {method}".strip()

    def _repr_html_(self) -> str | None:
        """The classes keep a notebook from reading a label's dollar signs as mathematics."""
        with _nothing_cut():
            table = super()._repr_html_()
        if table is None:
            return None
        note = f"<p><small>{html.escape(self._footer)}</small></p>" if self._footer else ""
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{note}</div>'


def _nothing_cut() -> Any:
    """pandas' defaults would cut labels and flags, and in a terminal hide the estimates. A user's own settings hold."""
    letters, columns = pd.get_option("display.max_colwidth"), pd.get_option("display.max_columns")
    return pd.option_context(
        *("display.max_colwidth", None if letters == _PANDAS_LETTERS else letters),
        *("display.max_columns", _COLUMNS_IN_A_NOTEBOOK if columns == 0 else columns),
        *("display.unicode.east_asian_width", True),
    )


def _rows_of(frame: Any) -> Result:
    """The rows of its result that a frame still has, known by their keys and numbers and never by their places."""
    if not isinstance(frame, ResultFrame):
        raise InputError("A name stands for a result's rows, as in fit[fit.term == 'x'], or for a mapping of its keys.")
    if (result := frame._kept.result) is None:
        raise InputError(
            "This frame has no replicates. Contrasts and covariances take a result of estimate, gap, compare, "
            "partition, crosstab, apply or regress on plausible values with no level. It may be filtered or sorted "
            "but not joined or read from a file. Give other results by name, as in contrast('a - b', a=one, b=other)."
        )
    now, then = columns_of(frame), columns_of(result.to_pandas())
    names = [name for name in then if name in now and (result.role(name) is Role.KEY or name in ("estimate", "se"))]
    known: dict[tuple[Any, ...], int] = {}
    for place, row in enumerate(zip(*(then[name] for name in names), strict=True)):
        known[row] = -1 if row in known else place
    places = [known.get(row, -1) for row in zip(*(now[name] for name in names), strict=True)]
    if not places or -1 in places:
        raise InputError(
            "These rows are not as the analysis gave them, or there are none. Take the contrast or covariance before "
            "rounding, rescaling or renaming, and keep the columns that tell the rows apart."
        )
    return result.take(places)
