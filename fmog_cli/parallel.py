"""Cutting rows into groups and shares that do not depend on the number of threads, and running them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix

Share = TypeVar("Share")
Result = TypeVar("Result")


def consecutive(n_rows: int, size: int) -> list[slice]:
    """Runs of `size` rows, or of one if that is less."""
    return [slice(first, first + max(size, 1)) for first in range(0, n_rows, max(size, 1))]


def alike(rows: Matrix, most: Callable[[int], int]) -> Iterator[Indices]:
    """The positions of the rows, in groups that have one number m of blanks and at most `most(m)` rows."""
    n_blanks = np.isnan(rows).sum(axis=1)
    for m in np.flatnonzero(np.bincount(n_blanks)):
        group, size = np.flatnonzero(n_blanks == m), most(int(m))
        yield from (group[first : first + size] for first in range(0, len(group), size))


def in_order(task: Callable[[Share], Result], shares: Iterable[Share], threads: int) -> Iterator[Result]:
    """The result of `task` on each share in turn, with only a few of them in memory at a time."""
    shares = list(shares)
    if min(threads, len(shares)) <= 1:
        yield from map(task, shares)
        return
    with ThreadPoolExecutor(threads) as executor:
        for first in range(0, len(shares), 4 * threads):
            yield from executor.map(task, shares[first : first + 4 * threads])


def by_pattern(flags: Mask) -> Iterator[tuple[Mask, Indices]]:
    """Each distinct row of `flags`, and the positions of its copies."""
    _, firsts, labels = np.unique(np.packbits(flags, axis=1), axis=0, return_index=True, return_inverse=True)
    labels = labels.ravel()  # NumPy 2.0.0 gives them a second axis
    groups = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    yield from zip(flags[firsts], groups, strict=False)
