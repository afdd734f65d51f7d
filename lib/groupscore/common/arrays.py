"""Array aliases and the few matrix helpers that several kernels use."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

# The names say what an array holds; its width in bits varies, and is no business of the type checker.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    """A dataclass whose arrays have a row for each student, item or the like. Its other fields hold for all rows."""

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)})

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        names = [name for name, each in vars(pieces[0]).items() if isinstance(each, np.ndarray)]
        return replace(pieces[0], **{name: np.concatenate([getattr(each, name) for each in pieces]) for name in names})


def matrix_function(matrix: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """Apply a function to the eigenvalues of a symmetric matrix, or of a stack of them."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)[..., None, :]) @ np.swapaxes(vectors, -1, -2)


def symmetric_root(matrix: Floats) -> Floats:
    """The symmetric square root, which unlike a Cholesky factor survives singularity.

    Negligible eigenvalues are taken to zero smoothly, so rounding noise cannot reach a draw.
    """

    def root(values: Floats) -> Floats:
        values = np.maximum(values, 0)
        return values / np.sqrt(values + 1e-10 * values.max(axis=-1, keepdims=True) + 1e-300)

    return matrix_function(matrix, root)


def slices(length: int, most: int) -> list[slice]:
    """Cut a range into the fewest near-equal slices of at most `most`."""
    edges = np.linspace(0, length, -(-length // most) + 1).astype(int)
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def run_starts(values: NDArray[Any]) -> Ints:
    """Where each run of equal neighbours begins."""
    return np.flatnonzero(np.r_[len(values) > 0, values[1:] != values[:-1]])


def stable_order(labels: Ints) -> Ints:
    """A stable `argsort`. Labels that span 16 bits get NumPy's radix sort, which is several times faster."""
    if len(labels) and int(labels.max()) - int(low := labels.min()) < 2**16:
        labels = (labels - low).astype(np.uint16)
    return np.argsort(labels, kind="stable")


def rows_by_label(labels: Ints) -> Iterator[tuple[int, Ints]]:
    """Each label that occurs, from the lowest up, with its rows in their order."""
    order = stable_order(labels)
    return ((int(labels[rows[0]]), rows) for rows in np.split(order, run_starts(labels[order]))[1:])


def unique_rows(matrix: NDArray[Any]) -> tuple[Ints, Ints]:
    """The first of each distinct row, and each row's place among those. As bytes, rows sort far faster."""
    as_bytes = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1] * matrix.itemsize}")[:, 0]
    return np.unique(as_bytes, return_index=True, return_inverse=True)[1:]


def group_sums(group: Ints, groups: int, rows: Floats, factor: Floats | None = None) -> Floats:
    """The sums of `rows` (student, ...), each times its `factor`, in each group."""
    from scipy.sparse import csc_array

    entries = np.ones(len(group)) if factor is None else factor
    return csc_array((entries, group, np.arange(len(group) + 1)), shape=(groups, len(group))) @ rows


def first_connected(count: int, pairs: Ints) -> Ints:
    """For each of so many things, the first that a chain of `pairs` (pair, 2) joins it to."""
    first, (left, right) = np.arange(count), np.vstack([pairs, pairs[:, ::-1]]).T
    while (first[left] > first[right]).any():
        np.minimum.at(first, left, first[right])
        first = first[first]
    return first


def slices_of_runs(values: NDArray[Any], least: int, most: int) -> Iterator[slice]:
    """Cut into slices that end with a run of equal neighbours once they have `least`, or else at `most`."""
    ends, start = np.r_[run_starts(values), len(values)], 0
    while start < len(values):
        run_end = ends[min(np.searchsorted(ends, start + least), len(ends) - 1)]
        stop = min(int(run_end), start + most)
        yield slice(start, stop)
        start = stop


def ragged_positions(starts: Ints, lengths: Ints) -> Ints:
    """The ranges [start, start + length), joined end to end."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - (ends - lengths), lengths) + np.arange(lengths.sum())


def normal_nodes(count: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes and weights for the standard normal distribution."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()
