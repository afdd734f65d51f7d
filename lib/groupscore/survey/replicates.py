"""Replicate weights built from strata and sampling units.

A stratum of n units has n - 1 orthogonal contrasts. The paired jackknife perturbs one contrast in each
replicate, so it gives the textbook variance of a total exactly. BRR and Fay perturb one contrast of every
stratum with the signs of a Hadamard matrix, which is exact for pairs and unbiased for larger strata.
A stratum with one unit is perturbed whole, which overstates its variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from groupscore.common import limits
from groupscore.common.arrays import Floats, Ints, ragged_positions, run_starts
from groupscore.common.errors import InputError
from groupscore.common.keyed_random import Keys, key_of, uniforms
from groupscore.survey.hadamard import hadamard

_BOOTSTRAP_REPLICATES = 200
_REMEDY = "Set design.count, which lets strata share replicates."


@dataclass(frozen=True)
class Units:
    """Sampling units, sorted by sample and then stratum; strata are numbered from 0 across all samples.

    `side` is +1 for a unit that the paired jackknife doubles and -1 for one that it drops, and a `sign` of -1
    turns a whole stratum's contrasts round. Samples reuse the same replicates, as they were drawn separately.
    """

    sample: Ints
    stratum: Ints
    side: Ints
    sign: Ints
    keys: Keys

    @property
    def size(self) -> Ints:
        """The number of units in each unit's stratum."""
        return np.bincount(self.stratum)[self.stratum]

    @property
    def place(self) -> Ints:
        """Each unit's place in its stratum."""
        return np.arange(len(self.stratum)) - run_starts(self.stratum)[self.stratum]


@dataclass(frozen=True)
class ReplicatePlan:
    """A unit's factors are 1 + its row of `contrasts` @ `pattern`. `multipliers` has axes (sample, replicate)."""

    contrasts: Any
    pattern: Floats
    multipliers: Floats

    def factors(self, units: Ints) -> Floats:
        """Axes (student, replicate), for students in these units."""
        present, place = np.unique(units, return_inverse=True)
        return np.maximum(1 + self.contrasts[present] @ self.pattern, 0)[place]


def plan_replicates(
    units: Units, method: str, *, fay: float = 0.0, count: int | None = None, seed: int = 0
) -> ReplicatePlan:
    """Replicates by `method`. With `count`, contrasts beyond it share replicates with earlier ones."""
    if method == "jk1":
        return _delete_one(units, count)
    if method == "bootstrap":
        return _bootstrap(units, count or _BOOTSTRAP_REPLICATES, seed)
    if method in ("brr", "fay"):
        limits.require_within(count or 0, limits.REPLICATES, "replicates in the design", "Lower design.count.")
        contrasts = _halves(units, count and len(hadamard(count)), fay)
        slots = contrasts.shape[1]
        # The first column, all ones, is used last: it would leave a unit on the same side in every replicate.
        pattern = (1 - fay) * np.roll(hadamard(count or min(slots + 1, limits.REPLICATES)), -1, axis=1)[:, :slots].T
    else:
        sides = [1, -1] if method == "jk2-full" else [1]
        contrasts = _helmert(units, count and count // len(sides))
        pattern = np.hstack([side * np.eye(contrasts.shape[1]) for side in sides])
    return ReplicatePlan(contrasts, pattern, np.full((1, pattern.shape[1]), multiplier(method, pattern.shape[1], fay)))


def paired(stratum: Ints) -> Ints:
    """Strata of two neighbours, from sorted units in larger strata. An odd unit joins the pair before it."""
    place, size = np.arange(len(stratum)) - np.searchsorted(stratum, stratum), np.bincount(stratum)[stratum]
    return np.cumsum((place % 2 == 0) & ((place < size - 1) | (size == 1))) - 1


def multiplier(method: str, count: int, fay: float = 0.0) -> float:
    """What the sum of squared deviations is multiplied by."""
    balanced = 1 / (count * (1 - fay) ** 2)
    return {
        "jk2": 1.0,
        "jk2-full": 0.5,
        "jk1": (count - 1) / count,
        "bootstrap": 1 / count,
        "brr": balanced,
        "fay": balanced,
    }[method]


def _first_slots(units: Units, slots_in_stratum: Ints) -> Ints:
    """Each unit's stratum's first slot, counted afresh in each sample."""
    before = (np.cumsum(slots_in_stratum) - slots_in_stratum)[units.stratum]
    return before - before[np.searchsorted(units.sample, units.sample)]


def _sparse(values: Floats, unit: Ints, slot: Ints, count: int | None) -> Any:
    from scipy.sparse import csr_array

    needed = int(slot.max()) + 1
    slots = min(needed, count or needed)
    limits.require_within(slots, limits.REPLICATES, "replicates in the design", _REMEDY)
    return csr_array((values, (unit, slot % slots)), shape=(int(unit.max()) + 1, slots))


def _helmert(units: Units, count: int | None) -> Any:
    """Contrast j of a stratum sets its first j units against the next one."""
    size, place = units.size, units.place
    limits.require_within(
        int(size.max()) - 1, count or limits.REPLICATES, "contrasts in one stratum", "Pair its units, or use jk1."
    )
    first_contrast = np.maximum(place, 1)
    lengths = np.maximum(size - first_contrast, 1)
    unit, j = np.repeat(np.arange(len(size)), lengths), ragged_positions(first_contrast, lengths)
    scale = np.sqrt(size[unit] / np.maximum(size[unit] - 1, 1) / (j * (j + 1)))
    values = np.where(size[unit] <= 2, units.side[unit], np.where(place[unit] == j, -j, 1) * scale)
    first = _first_slots(units, np.maximum(np.bincount(units.stratum) - 1, 1))
    return _sparse(values * units.sign[unit], unit, first[unit] + j - 1, count)


def _halves(units: Units, count: int | None, fay: float) -> Any:
    """One contrast a stratum, between its halves; for three units these are PISA's factors."""
    size = units.size
    first, second = np.maximum(size // 2, 1), size - size // 2
    values = np.where(
        size <= 2, units.side, np.where(units.place < first, np.sqrt(second / first), -np.sqrt(first / second))
    )
    # Where those factors would be negative the halves stay unequal, which errs on the large side.
    values = units.sign * np.where(np.sqrt(second / first) * (1 - fay) > 1, np.sign(values), values)
    return _sparse(values, np.arange(len(size)), _first_slots(units, np.ones(units.stratum[-1] + 1, int)), count)


def _delete_one(units: Units, count: int | None) -> ReplicatePlan:
    """Each replicate drops one unit, or with `count` one of that many groups, and reweights its stratum."""
    if count and units.stratum[-1] > units.sample[-1]:
        raise InputError(
            "design.count with jk1 deals the units into groups, which ignores strata. Leave out design.stratum, or use "
            "jk2."
        )
    sizes = np.minimum(np.bincount(units.stratum), count or len(units.stratum))
    size, first = sizes[units.stratum], _first_slots(units, sizes)
    limits.require_within(int((first + size).max()), limits.REPLICATES, "replicates in the design", _REMEDY)
    unit, slot = np.repeat(np.arange(len(size)), size), ragged_positions(first, size)
    dropped = slot == (first + units.place % size)[unit]
    contrasts = _sparse(np.where(dropped, -1, 1 / np.maximum(size[unit] - 1, 1)), unit, slot, None)
    multipliers = np.zeros((units.sample[-1] + 1, contrasts.shape[1]))
    multipliers[units.sample[unit], slot] = np.where(size[unit] > 1, (size[unit] - 1) / size[unit], 1)
    return ReplicatePlan(contrasts, np.eye(contrasts.shape[1]), multipliers)


def _bootstrap(units: Units, count: int, seed: int) -> ReplicatePlan:
    """Rao and Wu's: n - 1 units of a stratum's n, drawn with replacement."""
    limits.require_within(count, limits.REPLICATES, "replicates in the design", "Lower design.count.")
    size, place = units.size[:, None], units.place
    numbers = uniforms(units.keys, key_of(seed, "bootstrap"), count)
    drawn = (np.arange(len(place)) - place)[:, None] + (numbers * size).astype(int)
    times = np.zeros(numbers.shape)
    np.add.at(times, (drawn[place > 0], np.arange(count)), 1)
    changes = np.where(size > 1, times * size / np.maximum(size - 1, 1) - 1, np.where(numbers < 0.5, -1, 1))
    return ReplicatePlan(changes, np.eye(count), np.full((1, count), multiplier("bootstrap", count)))
