"""The probability of a row's cells under one Gaussian, by conditioning on them one site at a time.

Points come first, and are exact. Intervals follow, those of numbers before those of categories, and each is
matched in its moments (assumed density filtering). Site k concerns the coordinate j, and with C[i, l] the
covariance of coordinate i with site l's when its turn came,

    C[i, k] = S[i, j] - sum_{l < k} C[i, l] u_l C[j, l]        m_j = mu_j + sum_{l < k} C[j, l] v_l

This is a Cholesky factorisation that differs from row to row, so each row of a block has a lane. The chances
of all the values of the last site add up to that of the sites before it, so probabilities sum to exactly 1.
"""

from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, Lanes, across, aligned_zeros, full, larger, load, store
from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.inference.dense import sites
from fmog_cli.inference.dense.sites import U, V
from fmog_cli.model.cells import Cells

LOW, HIGH, KNOWN = range(3)

_LEAST_VARIANCE = 1e-30  # a coordinate that was a point has none left at its interval's site


class Sites(NamedTuple):
    """The order of the sweep. Coordinates are numbered by when they are last needed, and `column` has them.

    A coordinate has a site for its points, and another for its intervals, if the rows have any.
    """

    column: Indices  # (n_vars,)
    coordinate: Indices  # (n_sites,)
    first_live: Indices  # (n_sites,) the first coordinate that is still needed
    n_points: int  # sites
    ends: Stack  # (n_rows, n_sites, 3) LOW, HIGH and KNOWN

    @classmethod
    def of(cls, cells: Cells, *, keep_blanks: bool = False) -> Self:
        is_point, is_interval = cells.is_point, cells.is_interval
        points, intervals = np.flatnonzero(is_point.any(axis=0)), np.flatnonzero(is_interval.any(axis=0))
        intervals = intervals[np.argsort(cells.is_category[intervals], kind="stable")]
        columns, last = np.append(points, intervals), np.full(len(cells.is_category), -1)
        np.maximum.at(last, columns, np.arange(len(columns)))
        last[cells.is_blank.any(axis=0) & keep_blanks] = len(columns)
        order = np.argsort(last, kind="stable")
        known = np.hstack([is_point[:, points], is_interval[:, intervals]])
        low, high = np.where(known, cells.lower[:, columns], -1), np.where(known, cells.upper[:, columns], 1)
        ends = np.ascontiguousarray(np.dstack([low, high, known]))
        first_live = np.searchsorted(last[order], np.arange(len(columns)))
        return cls(order, np.argsort(order)[columns], first_live, len(points), ends)


class Workspace(NamedTuple):
    """One thread's working memory, in lines."""

    ends: Stack  # (n_sites, 3)
    cross: Stack  # (n_vars, n_sites) C
    d_cross: Stack
    sites: Stack  # (n_sites, N_LINES)
    d_sites: Stack  # (n_sites, 2) the gradients in v and u
    scaled: Matrix  # u_l C[j, l] for each site, or on the way back the gradient in each C[i, k]
    out: Matrix  # (2,)

    @classmethod
    def empty(cls, order: Sites) -> Self:
        n_vars, n_sites = len(order.column), max(len(order.coordinate), 1)
        cross, d_cross = aligned_zeros(2, n_vars, n_sites)
        of_sites = (
            aligned_zeros(n_sites, sites.N_LINES),
            aligned_zeros(n_sites, 2),
            aligned_zeros(max(n_sites, n_vars)),
        )
        return cls(aligned_zeros(n_sites, 3), cross, d_cross, *of_sites, aligned_zeros(2))


@kernel
def score(
    order: Sites, means: Matrix, covariances: Stack, work: Workspace, log_likelihood: Matrix, moments: Stack
) -> None:
    """Fill `log_likelihood` (n_configs, n_rows), and `moments` (2, n_configs, n_vars, n_rows) if it has room.

    Those are the mean and the variance of each coordinate that was kept to the end.
    """
    for first in range(0, len(order.ends), WIDTH):
        n_rows = min(WIDTH, len(order.ends) - first)
        for lane in range(n_rows):
            _load(order, first + lane, lane, work)
        for config in range(len(means)):
            store(work.out, 0, _forward(order, means[config], covariances[config], work))
            for lane in range(n_rows):
                log_likelihood[config, first + lane] = work.out[0, lane]
            for i in range(moments.shape[2]):
                column = order.column[i]
                _moments(
                    means[config, column], covariances[config, column, column], len(order.coordinate), i, work
                )
                for lane in range(n_rows):
                    moments[0, config, column, first + lane] = work.out[0, lane]
                    moments[1, config, column, first + lane] = work.out[1, lane]


@kernel
def differentiate(
    order: Sites,
    means: Matrix,
    covariances: Stack,
    weights: Matrix,
    work: Workspace,
    rows: Indices,
    d_means: Matrix,
    d_covariances: Stack,
    d_ends: Stack,
) -> None:
    """Add the gradient of the log-likelihoods times their `weights` (n_configs, n_rows).

    Rows of no weight are passed over, and `rows` is room for the others of a block. `d_covariances` gets each
    covariance's gradient on one side of the diagonal or the other, and `d_ends` is like `order.ends`.
    """
    for config in range(len(means)):
        n_rows = 0
        for row in range(len(order.ends)):
            if weights[config, row] > 0:
                _load(order, row, n_rows, work)
                rows[n_rows], work.out[0, n_rows] = row, weights[config, row]
                n_rows += 1
            if n_rows == WIDTH or (n_rows and row == len(order.ends) - 1):
                for lane in range(n_rows, WIDTH):
                    _load(order, row, lane, work)
                    work.out[0, lane] = 0.0
                _forward(order, means[config], covariances[config], work)
                _backward(order, load(work.out, 0), work, d_means[config], d_covariances[config])
                for lane in range(n_rows):
                    for site in range(len(order.coordinate)):
                        d_ends[rows[lane], site, LOW] += work.ends[site, LOW, lane]
                        d_ends[rows[lane], site, HIGH] += work.ends[site, HIGH, lane]
                n_rows = 0


@inlined
def _load(order: Sites, row: int, lane: int, work: Workspace) -> None:
    for site in range(len(order.coordinate)):
        for part in range(3):
            work.ends[site, part, lane] = order.ends[row, site, part]


@inlined
def _forward(order: Sites, mean: Vector, covariance: Matrix, work: Workspace) -> Lanes:
    total = full(0.0)
    for k, j in enumerate(order.coordinate):
        m, given = full(mean[order.column[j]]), covariance[order.column[j]]
        for before in range(k):
            cross = load(work.cross[j], before)
            m += cross * load(work.sites[before], V)
            store(work.scaled, before, cross * load(work.sites[before], U))
        for i in range(order.first_live[k], len(order.column)):
            line, cross = work.cross[i], full(given[order.column[i]])
            for before in range(k):
                cross -= load(line, before) * load(work.scaled, before)
            store(line, k, cross)
        d, ends = larger(load(work.cross[j], k), _LEAST_VARIANCE), work.ends[k]
        if k < order.n_points:
            total += sites.point(load(ends, LOW) - m, d, load(ends, KNOWN), work.sites[k])
        else:
            total += sites.interval(
                load(ends, LOW) - m, load(ends, HIGH) - m, d, load(ends, KNOWN), work.sites[k]
            )
    return total


@inlined
def _moments(mean: float, variance: float, n_sites: int, i: int, work: Workspace) -> None:
    m, d = full(mean), full(variance)
    for k in range(n_sites):
        cross = load(work.cross[i], k)
        m += cross * load(work.sites[k], V)
        d -= cross * cross * load(work.sites[k], U)
    store(work.out, 0, m)
    store(work.out, 1, d)


@inlined
def _backward(order: Sites, weight: Lanes, work: Workspace, d_mean: Vector, d_covariance: Matrix) -> None:
    """`_forward` in reverse. It leaves the gradients in the ends in their place."""
    n_vars, n_sites = len(order.column), len(order.coordinate)
    for k in range(n_sites):
        store(work.d_sites[k], V, 0.0)
        store(work.d_sites[k], U, 0.0)
        for i in range(order.first_live[k], n_vars):
            store(work.d_cross[i], k, 0.0)
    for k in range(n_sites - 1, -1, -1):
        j, d_v, d_u = order.coordinate[k], load(work.d_sites[k], V), load(work.d_sites[k], U)
        if k < order.n_points:
            d_low, d_d = sites.point_back(weight, d_v, d_u, work.sites[k])
            d_high = full(0.0)
        else:
            d_low, d_high, d_d = sites.interval_back(weight, d_v, d_u, work.sites[k])
        store(work.ends[k], LOW, d_low)
        store(work.ends[k], HIGH, d_high)
        d_m = 0.0 - d_low - d_high
        d_mean[order.column[j]] += across(d_m)
        _add(work.d_cross[j], k, d_d)
        for i in range(order.first_live[k], n_vars):
            store(work.scaled, i, load(work.d_cross[i], k))
            d_covariance[order.column[j], order.column[i]] += across(load(work.scaled, i))
        for before in range(k):
            cross, u = load(work.cross[j], before), load(work.sites[before], U)
            scaled, d_scaled = cross * u, full(0.0)
            for i in range(order.first_live[k], n_vars):
                d_here = load(work.scaled, i)
                d_scaled -= d_here * load(work.cross[i], before)
                store(work.d_cross[i], before, load(work.d_cross[i], before) - d_here * scaled)
            _add(work.d_cross[j], before, d_scaled * u + d_m * load(work.sites[before], V))
            _add(work.d_sites[before], U, d_scaled * cross)
            _add(work.d_sites[before], V, d_m * cross)


@inlined
def _add(sums: Matrix, line: int, part: Lanes) -> None:
    store(sums, line, load(sums, line) + part)
