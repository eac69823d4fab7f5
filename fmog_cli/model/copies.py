"""Rows that are copies of each other, as after a repeated export or a join, and so carry no news."""

import numpy as np
from pandas.util import hash_array

from fmog_cli.arrays import Indices, Matrix

_CHANCE = 0.1  # a row that chance would give fewer times than this is copied if it comes twice
_FEW, _MOST_TIMES = 0.1, 4  # a share of the rows, and their mean number of copies
_FEWEST_PATTERNS = 20  # whose counts have a common divisor only if the table was repeated


def copy_labels(values: Matrix) -> Indices:
    """For each row, the position of the first that it is a copy of, or else its own.

    Rows of coarse values agree by chance, and are not copies. That chance is judged by a row's two rarest
    values alone, which allows for any dependence among the rest.
    """
    first, pattern, counts = _patterns(values)
    if len(first) == len(values):
        return np.arange(len(values))
    shares = np.ones((len(first), values.shape[1] + 1))
    for column, cells in enumerate(values[first].T):
        _, value, frequencies = np.unique(cells, return_inverse=True, return_counts=True)
        shares[:, column] = frequencies[value] / len(first)
    expected = len(first) * np.sort(shares)[:, :2].prod(axis=1)
    if (expected < _CHANCE).mean() > 0.5:
        return np.where(expected[pattern] < _CHANCE, first[pattern], np.arange(len(values)))
    order, rank = _ranked(pattern, counts)
    labels = np.empty(len(values), dtype=np.int64)
    labels[order] = order[np.arange(len(values)) - rank + rank % (counts[pattern[order]] // _repeats(counts))]
    return labels


def without_copies(values: Matrix) -> Indices:
    """The positions of the rows that a fit should see.

    A few copies do no harm. Where rows come very many times, and not equally often, those are frequencies.
    """
    originals = np.flatnonzero(copy_labels(values) == np.arange(len(values)))
    if 1 - len(originals) / len(values) > _FEW and len(values) <= _MOST_TIMES * len(originals):
        return originals
    _, pattern, counts = _patterns(values)
    order, rank = _ranked(pattern, counts)
    return np.sort(order[rank < counts[pattern[order]] // _repeats(counts)])


def _patterns(values: Matrix) -> tuple[Indices, Indices, Indices]:
    """Where each distinct row first comes, which of them each row is, and their counts."""
    hashes = np.zeros(len(values), np.uint64)  # far quicker to sort than the rows
    for cells in values.T:
        hashes = hash_array(hashes + hash_array(np.where(np.isnan(cells), np.inf, cells) + 0.0))
    return np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)[1:]


def _ranked(pattern: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """The rows with equal ones together, and how many equal ones come before each."""
    return np.argsort(pattern, kind="stable"), np.arange(len(pattern)) - np.repeat(
        np.cumsum(counts) - counts, counts
    )


def _repeats(counts: Indices) -> int:
    return int(np.gcd.reduce(counts)) if len(counts) >= _FEWEST_PATTERNS else 1
