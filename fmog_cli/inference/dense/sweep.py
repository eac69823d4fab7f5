"""The probability of a row's cells under one Gaussian, by conditioning on them one site at a time.

Points come first, and are exact. Each interval is matched in its moments (assumed density filtering). Let mu
and S be the moments given the `shared` sites. Site k concerns the coordinate j, and with C[i, l] the
covariance of coordinate i with site l's when its turn came,

    C[i, k] = S[i, j] - sum_{l < k} C[i, l] u_l C[j, l]        m_j = mu_j + sum_{l < k} C[j, l] v_l

This is a Cholesky factorisation that differs from row to row, so each row of a block has a lane. The chances
of all the values of the last site add up to that of the sites before it, so probabilities sum to exactly 1.
"""

from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, Lanes, across, aligned_zeros, full, larger, load, sqrt, store
from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.dense import shared, sites
from fmog_cli.inference.dense.sites import HIGH, KNOWN, LOW, N_LINES, U, V
from fmog_cli.model.cells import Cells

_LEAST_VARIANCE = 1e-30  # a coordinate that was a point has none left at its interval's site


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
    is_alone: Mask  # (n_vars,), whether it has no covariance, so that no other site can move it

    @classmethod
    def empty(cls, order: Sites) -> Self:
        n_vars, n_sites = len(order.column), len(order.coordinate)
        lines = aligned_zeros(n_vars), aligned_zeros(n_vars * n_sites), aligned_zeros(n_sites, N_LINES)
        return cls(
            np.zeros((n_vars, n_vars)), *lines, aligned_zeros(n_vars + n_sites), np.zeros(n_vars, np.bool_)
        )


@kernel
def score(
    order: Sites, means: Matrix, covariances: Stack, state: State, log_likelihood: Matrix, moments: Stack
) -> None:
    """Fill `log_likelihood`, which has a line for each configuration and block, and the `moments`.

    Those are (2, n_rows, m, n_configs): the mean and the standard deviation of each of `order.blanks`.
    """
    n_rows, n_blanks = order.blanks.shape
    for config in range(len(means)):
        log_height = shared.eliminate(order.column, order.n_shared, covariances[config], state.factor)
        _find_alone(order, state)
        for block in range(len(order.ends)):
            total = log_height + _forward(order, means[config], order.ends[block], state)
            store(log_likelihood, config * len(order.ends) + block, total)
            _finish(order, state)
            for lane in range(min(WIDTH, n_rows - block * WIDTH)):
                row = block * WIDTH + lane
                for slot in range(n_blanks):
                    moments[0, row, slot, config] = state.means[order.blanks[row, slot], lane]
                    moments[1, row, slot, config] = state.scratch[order.blanks[row, slot], lane]


@kernel
def differentiate(
    order: Sites,
    means: Matrix,
    covariances: Stack,
    weights: Matrix,
    room: tuple[State, State, Stack, Matrix, Indices],
    gradients: tuple[Matrix, Stack, Stack],
) -> None:
    """Add the gradient of the log-likelihoods times their `weights` (n_configs, n_rows).

    It is in the means, the covariances (on one side of the diagonal or the other) and the ends
    (n_rows, n_sites, 2). Rows of no weight are passed over, and the others are packed into blocks. `room` has
    two states, a block's ends, a line for its weights, and a list of rows.
    """
    state, d, ends, weight, rows = room
    d_means, d_covariances, d_ends = gradients
    for config in range(len(means)):
        n_rows = 0
        for row in range(len(rows)):
            rows[n_rows] = row
            n_rows += weights[config, row] > 0
        if n_rows == 0:
            continue
        shared.eliminate(order.column, order.n_shared, covariances[config], state.factor)
        for first in range(0, n_rows, WIDTH):
            for lane in range(WIDTH):
                row = rows[min(first + lane, n_rows - 1)]
                weight[0, lane] = weights[config, row] * (first + lane < n_rows)
                for k in range(len(ends)):
                    for part in range(3):
                        ends[k, part, lane] = order.ends[row // WIDTH, k, part, row % WIDTH]
            _forward(order, means[config], ends, state)
            _backward(order, load(weight, 0), state, d, ends)
            for i in range(len(order.column)):
                d_means[config, order.column[i]] += across(load(d.means, i))
            for lane in range(min(WIDTH, n_rows - first)):
                for k in range(len(ends)):
                    d_ends[rows[first + lane], k, LOW] += ends[k, LOW, lane]
                    d_ends[rows[first + lane], k, HIGH] += ends[k, HIGH, lane]
        shared.eliminate_back(order.column, order.n_shared, state.factor, d.factor, d_covariances[config])


@inlined
def _find_alone(order: Sites, state: State) -> None:
    """A coordinate with two sites is moved by its first."""
    for j in range(order.n_shared, len(order.column)):
        n_links = site = 0
        for i in range(order.n_shared, len(order.column)):
            n_links += state.factor[j, i] != 0
        for k in range(len(order.coordinate)):
            if order.coordinate[k] == j:
                n_links, site = n_links + 1, k
        state.is_alone[j] = n_links == 2 and order.first_live[-1] > j
        for i in range(len(order.column) * state.is_alone[j]):  # which a sweep then leaves as they are
            store(state.cross, i * len(order.coordinate) + site, 0.0)


@inlined
def _forward(order: Sites, mean: Vector, ends: Stack, state: State) -> Lanes:
    n_sites, scaled = len(order.coordinate), state.scratch
    total = shared.condition(order.column, order.n_shared, mean, state.factor, ends, state.means)
    for k in range(order.n_shared, n_sites):
        j = order.coordinate[k]
        m, first = load(state.means, j), k if state.is_alone[j] else order.n_shared
        for before in range(first, k):
            cross = load(state.cross, j * n_sites + before)
            m += cross * load(state.sites, before * N_LINES + V)
            store(scaled, before, cross * load(state.sites, before * N_LINES + U))
        live = (j, j + 1) if state.is_alone[j] else (order.first_live[k], len(order.column))
        for i in range(live[0], live[1]):
            cross = full(state.factor[j, i])
            for before in range(k if state.is_alone[i] else first, k):
                cross -= load(state.cross, i * n_sites + before) * load(scaled, before)
            store(state.cross, i * n_sites + k, cross)
        variance = larger(load(state.cross, j * n_sites + k), _LEAST_VARIANCE)
        low, known = load(ends, 3 * k + LOW) - m, load(ends, 3 * k + KNOWN)
        if k < order.n_points:
            total += sites.point(low, variance, known, state.sites[k])
        else:
            total += sites.interval(low, load(ends, 3 * k + HIGH) - m, variance, known, state.sites[k])
    return total


@inlined
def _finish(order: Sites, state: State) -> None:
    """The coordinates that were kept get their last means, and their standard deviations in `scratch`."""
    n_sites = len(order.coordinate)
    for i in range(order.first_live[n_sites], len(order.column)):
        m, variance = load(state.means, i), full(state.factor[i, i])
        for k in range(order.n_shared, n_sites):
            cross = load(state.cross, i * n_sites + k)
            m += cross * load(state.sites, k * N_LINES + V)
            variance -= cross * cross * load(state.sites, k * N_LINES + U)
        store(state.means, i, m)
        store(state.scratch, i, sqrt(larger(variance, _LEAST_VARIANCE)))


@inlined
def _backward(order: Sites, weight: Lanes, state: State, d: State, d_ends: Stack) -> None:
    """`_forward` in reverse. Site k moved the means by C_k v and the covariance by -C_k u C_k'.

    With g and G the gradients in those, which the later sites have left in `d.means` and `d.cross`,

        d v = g . C_k        d u = -C_k' G C_k        d C_k = g v - u (G + G') C_k
    """
    n_vars, n_sites, pulls = len(order.column), len(order.coordinate), d.scratch
    for i in range(n_vars):
        store(d.means, i, 0.0)
    for k in range(n_sites - 1, order.n_shared - 1, -1):
        j, live = order.coordinate[k], order.first_live[k]
        for i in range(live, n_vars):
            store(pulls, i, 0.0)
        for later in range(k + 1, n_sites):
            other, pull = order.coordinate[later], full(0.0)
            at_other = load(state.cross, other * n_sites + k)
            for i in range(order.first_live[later], n_vars):
                entry = load(d.cross, later * n_vars + i)
                pull += entry * load(state.cross, i * n_sites + k)
                _add(pulls, i, entry * at_other)
            _add(pulls, other, pull)
        d_v, d_u = full(0.0), full(0.0)
        v, u = load(state.sites, k * N_LINES + V), load(state.sites, k * N_LINES + U)
        for i in range(live, n_vars):
            cross = load(state.cross, i * n_sites + k)
            d_v += load(d.means, i) * cross
            d_u -= 0.5 * load(pulls, i) * cross
            store(d.cross, k * n_vars + i, load(d.means, i) * v - u * load(pulls, i))
        if k < order.n_points:
            d_low, d_variance = sites.point_back(weight, d_v, d_u, state.sites[k])
            d_high = full(0.0)
        else:
            d_low, d_high, d_variance = sites.interval_back(weight, d_v, d_u, state.sites[k])
        store(d_ends, 3 * k + LOW, d_low)
        store(d_ends, 3 * k + HIGH, d_high)
        _add(d.means, j, 0.0 - d_low - d_high)
        _add(d.cross, k * n_vars + j, d_variance)
        for i in range(live, n_vars):
            d.factor[j, i] += across(load(d.cross, k * n_vars + i))
    shared.condition_back(order.n_shared, weight, state.factor, state.means, d.factor, d.means)
    for k in range(order.n_shared):
        store(d_ends, 3 * k + LOW, 0.0 - load(d.means, k))
        store(d_ends, 3 * k + HIGH, 0.0)


@inlined
def _add(sums: Matrix, line: int, part: Lanes) -> None:
    store(sums, line, load(sums, line) + part)
