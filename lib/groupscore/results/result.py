"""What every analysis gives back: a table whose columns have roles.

Result.of({"item": names, "mean": means, "mean_se": errors, "n": counts}, errors=["mean_se"])
    .suppress(counts < 30, "suppressed: fewer than 30 students")
    .grouped(cells.codes_and_labels(numbers))
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from groupscore.results.replicates import Links, Replicates, no_links
from groupscore.results.roles import GLOSSARY, Role
from groupscore.results.wording import method_in_words

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_runs_read: ContextVar[dict[str, str | None]] = ContextVar("runs_read")


@contextlib.contextmanager
def runs_read() -> Iterator[dict[str, str | None]]:
    """Gathers the runs that a call reads, as `Result.runs`, so that no analysis can forget to name its own."""
    token = _runs_read.set({})
    try:
        yield _runs_read.get()
    finally:
        _runs_read.reset(token)


def note_run(run: str, refused: str | None = None) -> None:
    """Say that the present call reads this run, and which newer one was refused."""
    _runs_read.get({})[run] = refused


@dataclass(frozen=True)
class Result:
    """Columns of equal length, the variance method in words, and the students left out by reason.

    It is not a DataFrame so that the command line need not import pandas. `asked` is the call and its arguments in
    words, for the title of a chart. `runs` has each run that was read, with any newer one that was refused.
    `links` lead from the rows to their replicates, and `origin` tells whether another result's pair up with those.

    A column that is in neither `roles` nor the glossary is an estimate, so a new one cannot escape suppression. Where
    a method takes `rows`, they are a mask or one truth for all, and a `reason` is one text or one for each row.
    """

    columns: dict[str, Any]
    variance: str = ""
    left_out: dict[str, int] = field(default_factory=dict)
    asked: dict[str, Any] = field(default_factory=dict)
    runs: dict[str, str | None] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
    links: Links | None = field(default=None, repr=False, compare=False)
    origin: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Any],
        variance: str = "",
        left_out: Mapping[str, int] | None = None,
        *,
        keys: Iterable[str] = (),
        errors: Iterable[str] = (),
        counts: Iterable[str] = (),
    ) -> Result:
        """A single value fills its column. The keywords name the columns whose roles the glossary does not know."""
        length = max((len(values) for values in columns.values() if _is_column(values)), default=1)
        filled = {name: values if _is_column(values) else [values] * length for name, values in columns.items()}
        named = ((Role.KEY, keys), (Role.ERROR, errors), (Role.COUNT, counts))
        roles = {name: role for role, names in named for name in names}
        return cls(filled, variance, dict(left_out or {}), roles=roles)

    @classmethod
    def of_rows(
        cls,
        rows: Sequence[Mapping[str, Any]],
        variance: str = "",
        left_out: Mapping[str, int] | None = None,
        **roles: Iterable[str],
    ) -> Result:
        """From rows, which need not all have every column. The rest is as in `of`."""
        names = dict.fromkeys(name for row in rows for name in row)
        return cls.of({name: [row.get(name) for row in rows] for name in names}, variance, left_out, **roles)

    @classmethod
    def stacked(cls, pieces: Iterable[Result], variance: str = "", left_out: Mapping[str, int] | None = None) -> Result:
        """The pieces end to end. A column that a piece lacks is empty there."""
        pieces = list(pieces)
        columns: dict[str, Any] = {name: [] for piece in pieces for name in piece.columns}
        for piece in pieces:
            for name, cells in columns.items():
                values = piece.columns.get(name, ["" if name == "flag" else None] * piece.length)
                cells += values.tolist() if isinstance(values, np.ndarray) else values
        roles = {name: role for piece in pieces for name, role in piece.roles.items()}
        linked = any(piece.links is not None for piece in pieces)
        links = np.concatenate([piece.row_links for piece in pieces]) if linked else None
        return cls(columns, variance, dict(left_out or {}), roles=roles, links=links)

    @property
    def length(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def role(self, name: str) -> Role:
        return self.roles.get(name) or GLOSSARY.get(name, Role.ESTIMATE)

    def take(self, rows: Any) -> Result:
        """Those rows, by a mask or by their places."""
        places = np.arange(self.length)[rows]
        columns = {
            name: values[places] if isinstance(values, np.ndarray) else [values[place] for place in places]
            for name, values in self.columns.items()
        }
        return replace(self, columns=columns, links=None if self.links is None else self.row_links[places])

    def with_replicates(self, replicates: Replicates) -> Result:
        """For a table with a row for each term of each target of the `replicates`. Contrasts then work on it."""
        links = replicates.links()
        assert len(links) == self.length
        return replace(self, links=links)

    @property
    def row_links(self) -> Links:
        """Links that no longer fit the rows lead nowhere."""
        return self.links if self.links is not None and len(self.links) == self.length else no_links(self.length)

    def with_columns(self, added: Mapping[str, Any], after: str | None = None) -> Result:
        """Columns in place of those of their names. New ones go `after` that column, or else last."""
        names = list(self.columns)
        place = len(names) if after is None else names.index(after) + 1
        columns = self.columns | dict(added)
        return replace(self, columns={name: columns[name] for name in (*names[:place], *added, *names[place:])})

    def with_keys(self, keys: Mapping[str, Any]) -> Result:
        """With these columns first, as those that say what a row is about."""
        return replace(self, columns=dict(keys) | self.columns, roles=self.roles | dict.fromkeys(keys, Role.KEY))

    def grouped(self, groups: Mapping[str, Any]) -> Result:
        """With the groups' columns first. A variable that could be taken for a table's own column gets `_code`."""
        taken = {*self.columns, "against", *(name for name, role in GLOSSARY.items() if role is not Role.KEY)}
        return self.with_keys({f"{name}_code" if name in taken else name: values for name, values in groups.items()})

    def code_column(self, variable: str) -> str:
        """Where `grouped` put a variable's codes: just before its labels."""
        names = list(self.columns)
        return names[names.index(f"{variable}_label") - 1]

    def flagged(self, rows: Any, reason: Any) -> Result:
        """With the reason added to the flag of those rows. An empty reason adds nothing."""
        return self.with_columns({"flag": flagged(self._flags, rows, reason)})

    def suppress(self, rows: Any, reason: Any) -> Result:
        """Those rows keep only what they are about, their counts and the reason. Another flag might tell of a value."""
        blanked = self._blanked(rows, (Role.ESTIMATE, Role.ERROR))
        return blanked.with_columns({"flag": np.where(rows, np.asarray(reason, object), self._flags)})

    def without_errors(self, rows: Any, reason: Any) -> Result:
        """Those rows keep their estimates, but no standard error, interval or test."""
        return self._blanked(rows, (Role.ERROR,)).flagged(rows, reason)

    @property
    def _flags(self) -> Any:
        return np.array([each or "" for each in self.columns.get("flag", [""] * self.length)], object)

    def _blanked(self, rows: Any, roles: Collection[Role]) -> Result:
        rows, blanked = np.broadcast_to(rows, self.length), {}
        for name, values in self.columns.items():
            if self.role(name) in roles and rows.any():
                is_real = np.asarray(values).dtype.kind == "f"
                blanked[name] = np.array(values, float if is_real else object)
                blanked[name][rows] = None
        return self.with_columns(blanked)

    def to_pandas(self) -> pd.DataFrame:
        """The columns as a DataFrame, with the run, the method and the students left out in its `attrs`."""
        import pandas as pd

        frame = pd.DataFrame(self.columns)
        if self.variance:
            frame.attrs |= {"variance": self.variance, "left_out": self.left_out}
        if self.runs:
            frame.attrs["run"] = ", ".join(self.runs)
        if refused := ", ".join(filter(None, self.runs.values())):
            frame.attrs["refused_run"] = refused
        return frame

    @property
    def method(self) -> str:
        """The variance method and the students left out, in two sentences."""
        reasons = "; ".join(f"{count:,} with {reason}" for reason, count in self.left_out.items())
        return self.variance and f"Variance: {method_in_words(self.variance)}. Students left out: {reasons or 'none'}."

    @property
    def of_cycle(self) -> str:
        """A sentence that names the cycle, if the result is of one."""
        return f"Cycle: {self.asked['cycle']}." if "cycle" in self.asked else ""

    def announce(self) -> None:
        if self.of_cycle:
            log.info("%s", self.of_cycle)
        if self.variance:
            log.info("%s", self.method)
        for run, refused in self.runs.items():
            if refused:
                log.warning("From run %s. The newer run %s failed a gate and was refused.", run, refused)
            else:
                log.info("From run %s.", run)


def flagged(flags: Any, where: Any, reason: Any) -> Any:
    """An array of flags, of any shape, with a reason added in some places."""
    flags, where, reason = np.broadcast_arrays(flags, where, np.asarray(reason, object))
    where, result = where & (reason != ""), flags.astype(object)
    result[where] = np.where(flags[where] == "", reason[where], result[where] + "; " + reason[where])
    return result


def _is_column(values: Any) -> bool:
    return values.ndim > 0 if hasattr(values, "ndim") else isinstance(values, list | tuple | range)
