"""A result's columns as a chart reads them, in whatever rows and order its user has left."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from groupscore.charts.panels import Series
from groupscore.charts.wording import Asked, with_errors
from groupscore.common.arrays import Floats
from groupscore.common.names import plain_number
from groupscore.survey.intervals import t_interval

_USUAL_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Sheet:
    """`columns` hold plain values, with None for what is missing."""

    columns: dict[str, list[Any]]
    asked: Asked

    @classmethod
    def of(cls, columns: Mapping[str, Any], asked: Asked) -> Sheet:
        lists = {str(name): each.tolist() if hasattr(each, "tolist") else each for name, each in columns.items()}
        # A variable named like a result has its codes in <name>_code. A space after its name keeps the two apart.
        for name in [name.removesuffix("_code") for name in lists if name.endswith("_code")]:
            if name in lists and f"{name}_label" in lists:
                renamed = {f"{name}_code": f"{name} ", f"{name}_label": f"{name} _label"}
                lists = {renamed.get(old, old): values for old, values in lists.items()}
        return cls({name: [None if v != v else v for v in values] for name, values in lists.items()}, asked)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def has(self, *names: str) -> bool:
        return all(name in self.columns for name in names)

    def is_numeric(self, name: str) -> bool:
        return self.has(name) and not any(type(value) not in (int, float, type(None)) for value in self.columns[name])

    def numbers(self, name: str) -> Floats:
        """NaN throughout if there is no such column."""
        return np.array(self.columns[name], float) if self.is_numeric(name) else np.full(len(self), np.nan)

    def texts(self, name: str) -> list[str]:
        return [text_of(value) for value in self.columns.get(name, [None] * len(self))]

    def take(self, rows: Sequence[int]) -> Sheet:
        return Sheet({name: [values[row] for row in rows] for name, values in self.columns.items()}, self.asked)

    def only(self, kept: Sequence[Any]) -> Sheet:
        return self.take([row for row, keep in enumerate(kept) if keep])

    def first(self, groups: int) -> Sheet:
        """The rows of so many groups."""
        names = self.names(self.variables)
        kept = set(list(dict.fromkeys(names))[:groups])
        return self.only([name in kept for name in names])

    def split(self, keys: Sequence[str]) -> dict[str, Sheet]:
        """The rows of each name that these columns make."""
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.names(keys)):
            rows.setdefault(name, []).append(row)
        return {name: self.take(own) for name, own in rows.items()}

    @property
    def everyone(self) -> str:
        """The name of a row that is of no group."""
        return "These students" if "where" in self.asked else "All students"

    @property
    def confidence(self) -> float:
        return float(self.asked.get("confidence", _USUAL_CONFIDENCE))

    @property
    def variables(self) -> list[str]:
        """The grouping variables, which are those with a column of labels."""
        return [name.removesuffix("_label") for name in self.columns if name.endswith("_label")]

    def keys(self, before: str) -> list[str]:
        """The columns ahead of this one that say what a row is of."""
        ahead, codes = list(self.columns)[: list(self.columns).index(before)], self.variables
        return [
            name.removesuffix("_label")
            for name in ahead
            if name not in codes and (name.endswith("_label") or not self._is_measure(name))
        ]

    def varying(self, keys: Sequence[str]) -> list[str]:
        return [key for key in keys if len(set(self.names([key]))) > 1]

    def names(self, keys: Sequence[str]) -> list[str]:
        """Each row's name by these columns."""
        parts = [self._named(key) for key in keys]
        return [", ".join(filter(None, own)) for own in zip(*parts, strict=True)] if parts else [""] * len(self)

    def tests(self) -> bool:
        """Whether its estimates are tested against zero."""
        return bool(np.isfinite(self.numbers("p")).any())

    def significant(self) -> Any:
        return self.numbers("p") < 1 - self.confidence

    def series(self, name: str, at: Sequence[Any] | Floats, value: str = "estimate", error: str = "se") -> Series:
        """A column with its intervals: the result's own, or else those that its errors give."""
        estimate, se, own = self.numbers(value), self.numbers(error), error == "se"
        if own and self.has("ci_low", "ci_high"):
            low, high = self.numbers("ci_low"), self.numbers("ci_high")
        else:
            df = self.numbers("df") if own and value == "estimate" else np.full(len(self), np.nan)
            low, high = t_interval(estimate, se, df, self.confidence)
        notes = [
            (flag or "no estimate") if lacks else ""
            for flag, lacks in zip(self.texts("flag"), np.isnan(estimate), strict=True)
        ]
        texts = with_errors(estimate, se, self.significant() & own, self.asked.get("places"))
        return Series(name, _distinct(at) if isinstance(at[0], str) else at, estimate, low, high, texts, notes)

    def sides(self, name: str, at: Sequence[Any]) -> Series:
        """The two ends of a difference get no interval: the result lacks their degrees of freedom and their bounds."""
        return replace(self.series(name, at), low=None, high=None)

    def _named(self, key: str) -> list[str]:
        """A bare number follows its variable's name, and a label that two codes share is followed by the code."""
        if key == "term" and self.has("label"):
            return [label or term for label, term in zip(self.texts("label"), self.texts(key), strict=True)]
        codes = self.texts(key)
        labels = self.texts(f"{key}_label") if self.has(f"{key}_label") else codes
        shared = Counter(label for label, _ in set(zip(labels, codes, strict=True)))

        def name(label: str, code: str) -> str:
            if shared[label] > 1:
                return f"{label} ({code})"
            return (
                f"{key.strip()} {label}".lstrip()
                if re.fullmatch(r"-?\d+(\.\d+)?", label) and key not in ("cycle", "against")
                else label
            )

        return list(map(name, labels, codes))

    def _is_measure(self, name: str) -> bool:
        return name in ("n", "label", "flag") or any(isinstance(value, float) for value in self.columns[name])


def text_of(value: Any) -> str:
    return "" if value is None else str(plain_number(value))


def _distinct(names: Sequence[Any] | Floats) -> list[str]:
    """No two rows are drawn over each other."""
    seen, found = Counter[str](), []
    for name in map(str, names):
        seen[name] += 1
        found.append(name if seen[name] == 1 else f"{name} [{seen[name]}]")
    return found
