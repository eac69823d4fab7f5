"""Rows that are copies of each other, as after a repeated export or a join, and not equal by chance."""

import numpy as np
from pandas.util import hash_array

from fmog_cli.arrays import Indices, Mask, Matrix

MANY = 0.1  # of the rows

_CHANCE = 0.1  # a row that chance would give fewer times than this is copied if it comes twice
_FEWEST_PATTERNS = 20  # distinct rows, among which copies can be told from chance
_MANY_COLUMNS = 8  # in which even coarse values need not agree by chance
_HEAP = 3, 8  # times the usual count: the first if that is a twentieth of the rows, and else the second


def copy_labels(values: Matrix) -> Indices:
    """For each row, the position of the first that it is a copy of, or else its own.

    Equal rows are no copies if they are a heap, such as the customers who spent nothing, or if their values
    are so coarse that chance makes them equal. But a table whose rows all come some times over is repeated.
    """
    first, pattern, counts = _patterns(values)
    if len(first) == len(values):
        return np.arange(len(values))
    is_copied = counts <= np.clip(len(values) / 20, *np.multiply(_HEAP, np.median(counts)))
    if np.sum(counts[is_copied] - 1) <= MANY * len(values):
        is_copied &= _are_rare(values[first])
    else:  # Chance that made so many rows equal would leave others one step apart.
        is_copied &= values.shape[1] >= _MANY_COLUMNS or _are_rare(values[first]).any()
        is_copied &= _n_near_misses(values[first]) < np.sum(counts > 1) / 2
    return _labels(pattern, np.where(is_copied, 1, counts // _repeats(counts)))


def repeats(values: Matrix) -> int:
    """How many times over the whole table comes."""
    return _repeats(_patterns(values)[2])


def kept_by_old_fit(values: Matrix, n_rows: int) -> Indices:
    """The `n_rows` that a model of format 1 or 2 was fitted to. Its fit dropped what it took for copies."""
    first, pattern, counts = _patterns(values)
    n_kept = np.where(_are_rare(values[first]), 1, counts)
    return np.unique(_labels(pattern, n_kept if n_kept.sum() == n_rows else counts // _repeats(counts)))


def _are_rare(distinct: Matrix) -> Mask:
    """Which rows chance would not repeat, by their two rarest values. None, unless that is most of them."""
    shares = np.ones((len(distinct), distinct.shape[1] + 1))
    for column, cells in enumerate(distinct.T):
        _, value, frequencies = np.unique(cells, return_inverse=True, return_counts=True)
        shares[:, column] = frequencies[value] / len(distinct)
    is_rare: Mask = len(distinct) * np.sort(shares)[:, :2].prod(axis=1) < _CHANCE
    return is_rare if is_rare.mean() > 0.5 else np.zeros_like(is_rare)


def _n_near_misses(distinct: Matrix) -> int:
    """How many of the rows differ from another by one step in one column.

    A column that follows from the others would move with them, so the finest go first while they are not
    needed to tell the rows apart. A row's hash is a sum over its cells, so that one can be swapped.
    """
    if len(distinct) < _FEWEST_PATTERNS:
        return len(distinct)
    rng, columns = np.random.default_rng(0), []
    for cells in distinct.T:
        levels, at = np.unique(cells, return_inverse=True)
        gaps, hashes = np.diff(levels, append=np.nan), rng.integers(2**64, size=len(levels) + 1, dtype="u8")
        is_step = (len(levels) <= len(distinct) / 2) | (gaps < 1.5 * np.fmin.reduce(gaps))
        columns.append(((-len(levels), is_step.sum()), hashes[at], hashes[at + is_step[at]]))
    totals, steps = np.sum([hashes for _, hashes, _ in columns], axis=0), []
    for _, hashes, next_hashes in sorted(columns, key=lambda column: column[0]):
        if len(np.unique(totals - hashes)) == len(distinct):
            totals -= hashes
        else:
            steps.append(next_hashes - hashes)
    stepped = np.where(steps, totals + steps, 0)
    return int(np.sum(np.isin(stepped, totals).any(axis=0) | np.isin(totals, stepped)))


def _patterns(values: Matrix) -> tuple[Indices, Indices, Indices]:
    """Where each distinct row first comes, which of them each row is, and their counts."""
    hashes = np.zeros(len(values), np.uint64)  # far quicker to sort than the rows
    for cells in values.T:
        hashes = hash_array(hashes + hash_array(np.where(np.isnan(cells), np.inf, cells) + 0.0))
    return np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)[1:]


def _labels(pattern: Indices, n_originals: Indices) -> Indices:
    """Of each pattern's rows, the first `n_originals` are their own, and the rest their copies in turn."""
    order, counts = np.argsort(pattern, kind="stable"), np.bincount(pattern)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    labels = np.empty(len(pattern), dtype=np.int64)
    labels[order] = order[starts + (np.arange(len(pattern)) - starts) % n_originals[pattern[order]]]
    return labels


def _repeats(counts: Indices) -> int:
    return int(np.gcd.reduce(counts)) if len(counts) >= _FEWEST_PATTERNS else 1
