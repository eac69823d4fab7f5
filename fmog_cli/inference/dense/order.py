"""The order in which a sweep takes some rows' cells, and the memory that it works in."""

from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.simd import WIDTH, aligned_zeros
from fmog_cli.arrays import Indices, Matrix, Stack
from fmog_cli.inference.dense.sites import N_LINES
from fmog_cli.model.cells import Cells

LOW, HIGH, KNOWN = range(3)


class Sites(NamedTuple):
    """A coordinate has a site for its points, and another for its intervals, if the rows have any.

    First come the shared sites, which are points in every row, then the other points, then the intervals of
    numbers, and then those of categories. Coordinates are numbered by when they are last needed.
    """

    column: Indices  # of each coordinate that is needed at all
    coordinate: Indices  # (n_sites,)
    first_live: Indices  # (n_sites + 1,) the first coordinate that is still needed
    n_shared: int
    n_points: int  # with the shared ones
    ends: Stack  # (n_blocks, n_sites, 3) lines: LOW, HIGH and KNOWN
    blanks: Indices  # (n_rows, m) the coordinates that each row keeps to the end

    @classmethod
    def of(cls, cells: Cells, *, keep_blanks: bool = False) -> Self:
        """To `keep_blanks`, every row must have the same number of them."""
        is_point, is_interval, is_kept = cells.is_point, cells.is_interval, cells.is_blank & keep_blanks
        is_shared = is_point.all(axis=0)
        points = np.append(np.flatnonzero(is_shared), np.flatnonzero(is_point.any(axis=0) & ~is_shared))
        intervals = np.flatnonzero(is_interval.any(axis=0))
        intervals = intervals[np.argsort(cells.is_category[intervals], kind="stable")]
        columns, last = np.append(points, intervals), np.full(len(cells.is_category), -1)
        np.maximum.at(last, columns, np.arange(len(columns)))
        last[is_kept.any(axis=0)] = len(columns)
        order = np.argsort(last, kind="stable")[np.count_nonzero(last < 0) :]
        number = np.zeros_like(last)
        number[order] = np.arange(len(order))

        ends = aligned_zeros(-(-len(cells) // WIDTH), len(columns), 3)
        rows = np.arange(len(ends) * WIDTH).clip(max=len(cells) - 1).reshape(-1, WIDTH)
        known = np.hstack([is_point[:, points], is_interval[:, intervals]])
        low = np.where(known, cells.lower[:, columns], 0.0)
        high = np.where(known, cells.upper[:, columns], np.inf)
        ends[:, :, LOW], ends[:, :, HIGH], ends[:, :, KNOWN] = low[rows].mT, high[rows].mT, known[rows].mT
        first_live = np.searchsorted(last[order], np.arange(len(columns) + 1))
        blanks = number[np.nonzero(is_kept)[1]].reshape(len(cells), -1)
        return cls(order, number[columns], first_live, int(is_shared.sum()), len(points), ends, blanks)


class State(NamedTuple):
    """What a sweep finds for one block of rows. On the way back another has the gradients in the same."""

    factor: Matrix  # (n_vars, n_vars) numbers: see `shared.eliminate`
    means: Matrix  # (n_vars,) lines, given the shared sites
    cross: Matrix  # (n_vars * n_sites,) lines: C
    sites: Stack  # (n_sites, N_LINES) lines
    scratch: Matrix  # (n_vars + n_sites,) lines

    @classmethod
    def empty(cls, order: Sites) -> Self:
        n_vars, n_sites = len(order.column), len(order.coordinate)
        lines = aligned_zeros(n_vars), aligned_zeros(n_vars * n_sites), aligned_zeros(n_sites, N_LINES)
        return cls(np.zeros((n_vars, n_vars)), *lines, aligned_zeros(n_vars + n_sites))
