"""Batches of students, wherever they are, and the sums that they contribute.

Kernels are written against `Batches` alone. The engines spread batches over threads or executors;
`Held` keeps them in a list, for a fit that runs inside one task.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from groupscore.common.arrays import Floats, run_starts

T = TypeVar("T")
U = TypeVar("U")

Sums = dict[Any, Any]
"""Named contributions of a batch. Values are nested dicts or anything with `+`; an absent name is zero."""


def add(total: Sums, more: Sums) -> Sums:
    """Add `more` into `total`, leaving `more` and its arrays as they were."""
    for name, value in more.items():
        if isinstance(value, dict):
            add(total.setdefault(name, {}), value)
        else:
            total[name] = total[name] + value if name in total else value
    return total


def total_of(contributions: Iterable[Sums]) -> Sums:
    """The sum of many contributions."""
    total: Sums = {}
    for contribution in contributions:
        add(total, contribution)
    return total


@dataclass(frozen=True)
class Largest:
    """A sum that keeps the larger side."""

    value: Any

    def __add__(self, other: Largest) -> Largest:
        return Largest(max(self.value, other.value))


@dataclass(frozen=True)
class Distinct:
    """A sum of sets that gives up, as None, beyond `most` members, so its size is bounded."""

    members: frozenset[Any] | None
    most: int

    @classmethod
    def of(cls, members: Iterable[Any], most: int) -> Distinct:
        found = frozenset(members)
        return cls(found if len(found) <= most else None, most)

    def __add__(self, other: Distinct) -> Distinct:
        if self.members is None or other.members is None:
            return Distinct(None, self.most)
        return Distinct.of(self.members | other.members, self.most)


@dataclass(frozen=True)
class Keyed:
    """Arrays summed by key, for when a batch touches few of many cells. Keys are sorted and distinct."""

    keys: NDArray[Any]
    values: Floats

    def __add__(self, other: Keyed) -> Keyed:
        if np.array_equal(self.keys, other.keys):
            return Keyed(self.keys, self.values + other.values)
        # Both are sorted, so this is many times faster than `union1d`.
        keys = np.sort(np.concatenate([self.keys, other.keys]), kind="stable")
        keys = keys[run_starts(keys)]
        values = np.zeros((len(keys), *self.values.shape[1:]))
        values[np.searchsorted(keys, self.keys)] = self.values
        values[np.searchsorted(keys, other.keys)] += other.values
        return Keyed(keys, values)

    def at(self, keys: NDArray[Any]) -> Keyed:
        """Just these keys, with zeros for those that it lacks."""
        if np.array_equal(self.keys, keys):
            return self
        values = np.zeros((len(keys), *self.values.shape[1:]))
        values[np.isin(keys, self.keys)] = self.values[np.isin(self.keys, keys)]
        return Keyed(keys, values)


class Batches(ABC, Generic[T]):
    """A lazy collection of picklable batches. Functions must not depend on worker state."""

    @abstractmethod
    def expand(self, function: Callable[[T], Iterable[U]]) -> Batches[U]:
        """Replace each batch by any number of others."""

    @abstractmethod
    def sum(self, function: Callable[[T], Sums]) -> Sums:
        """One pass: add up what each batch contributes."""

    @abstractmethod
    def keep(self) -> Batches[T]:
        """The same batches, computed once however many passes follow."""

    def map(self, function: Callable[[T], U]) -> Batches[U]:
        """Replace each batch by one other."""
        return self.expand(lambda batch: [function(batch)])


class Held(Batches[T]):
    """Batches in a list."""

    def __init__(self, batches: Iterable[T]) -> None:
        self.batches = list(batches)

    def expand(self, function: Callable[[T], Iterable[U]]) -> Held[U]:
        return Held(result for batch in self.batches for result in function(batch))

    def sum(self, function: Callable[[T], Sums]) -> Sums:
        return total_of(map(function, self.batches))

    def keep(self) -> Held[T]:
        return self
