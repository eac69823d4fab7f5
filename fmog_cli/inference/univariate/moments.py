"""The mean and variance of x = inv(T)(z) in each row, from a table that is made once for the column.

N(m, s^2) is a mixture of the Gaussians N(y, r^2) of any narrower r, with y ~ N(m, s^2 - r^2). The moments of
x under N(y, r^2) are smooth in y, however T bends, so the trapezoid rule in y converges like a Gaussian:

    E f(z) = sum_j h N(j h; m, s^2 - r^2) E[f(z) | z ~ N(j h, r^2)]

The table has those expectations for a ladder of r, and a Gaussian takes the rung with s^2 / r^2 from 2 to 4.
One that is off the table, or that reaches a bound of its row's own, is integrated directly.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, across, aligned_zeros, full, load
from fmog_cli._numba.simd_math import exp
from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.univariate import chances
from fmog_cli.inference.univariate.chances import Gaussians
from fmog_cli.inference.univariate.quadrature import (
    MEAN,
    N_LINES,
    REACH,
    SD,
    X_MEAN,
    X_VARIANCE,
    Bounds,
    Inverse,
    edge_after,
    integrate,
    undo,
)
from fmog_cli.model.margin import Margin

_LEAST_POWER, _N_RUNGS = -14, 18
_VARIANCES = 2.0 ** np.arange(_LEAST_POWER, _LEAST_POWER + _N_RUNGS)  # r^2
_SPACINGS = 0.65 * np.sqrt(_VARIANCES)  # h. The rule's error is exp(-pi^2 r^2 / h^2) at most, or 1e-10.
_WINDOW = 64  # nodes for each Gaussian, which span REACH on both sides
_STEPS = np.arange(float(_WINDOW))
_SPAN = 8.0  # the farthest mean in the table
_STRAIGHT = Margin(np.array([-1.0, 1.0]), np.ones(2), -1.0, (1e100, 1e100))


class _Table(NamedTuple):
    inverse: Inverse
    bounds: Bounds
    zeros: Indices  # where each rung has y = 0
    means: Vector
    variances: Vector


class _Room(NamedTuple):
    """For one row's Gaussians."""

    rules: Matrix  # (n, 3) the trapezoid rules' heights, precisions and first nodes, in units of h
    windows: Indices  # (n,) where in the table those nodes are
    direct: Indices  # (n,) the Gaussians that have no rule
    lines: Matrix  # for `integrate`


def plain_moments(mixtures: Gaussians) -> Matrix:
    """(2, n_rows) the mean and the variance of z."""
    found = np.empty((2, len(mixtures.weights)))
    _plain_moments(mixtures, found)
    return found


def undone_moments(mixtures: Gaussians, margin: Margin | None, bounds: Matrix) -> Matrix:
    """(2, n_rows) the mean and the variance of x, which stops at each row's `bounds` (n_rows, 2)."""
    margin, found = margin or _STRAIGHT, np.empty((2, len(bounds)))
    is_shared = len(bounds) > 0 and (bounds == bounds[0]).all()
    table = _table(margin, *(bounds[0] if is_shared else (-np.inf, np.inf)))
    own = np.full((len(bounds), 4), table.bounds) if is_shared else _bounds(margin, bounds)
    n = mixtures.weights.shape[1]
    room = _Room(
        np.empty((n, 3)), np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64), aligned_zeros(N_LINES)
    )
    _undone_moments(mixtures, table, own, room, found)
    return found


def _bounds(margin: Margin, bounds: Matrix) -> Matrix:
    """The fields of `Bounds` for each row. The margin's own bounds apply first."""
    x = np.clip(margin.bounds, bounds[:, :1], bounds[:, 1:])
    return np.hstack([x, margin.apply(x)])


@lru_cache(256)
def _table(margin: Margin, lower: float, upper: float) -> _Table:
    inverse, bounds = Inverse.of(margin), Bounds(*_bounds(margin, np.array([[lower, upper]]))[0].tolist())
    halves = WIDTH * np.ceil((_SPAN / _SPACINGS + _WINDOW / 2 + 1) / WIDTH).astype(np.int64)
    means = np.concatenate([h * np.arange(-half, half) for h, half in zip(_SPACINGS, halves, strict=True)])
    blocks = np.zeros((len(means) // WIDTH, N_LINES, WIDTH))
    blocks[:, MEAN] = means.reshape(-1, WIDTH)
    blocks[:, SD] = np.repeat(np.sqrt(_VARIANCES), 2 * halves // WIDTH)[:, None]
    for lines in blocks:
        integrate(inverse, bounds, WIDTH, lines)
    zeros = np.cumsum(2 * halves) - halves
    return _Table(inverse, bounds, zeros, blocks[:, X_MEAN].ravel(), blocks[:, X_VARIANCE].ravel())


@kernel
def _plain_moments(mixtures: Gaussians, found: Matrix) -> None:
    for row in range(found.shape[1]):
        found[0, row], found[1, row] = chances.moments(mixtures, row)


@kernel
def _undone_moments(mixtures: Gaussians, table: _Table, bounds: Matrix, room: _Room, found: Matrix) -> None:
    """Moments are summed about the median of the heaviest Gaussian, where they do not cancel."""
    for row in range(len(bounds)):
        weights, means, sds = mixtures.weights[row], mixtures.means[row], mixtures.sds[row]
        own = Bounds(bounds[row, 0], bounds[row, 1], bounds[row, 2], bounds[row, 3])
        low = own.z_lower if own.lower != table.bounds.lower else -math.inf
        high = own.z_upper if own.upper != table.bounds.upper else math.inf
        heaviest = n_rules = n_direct = 0
        for c in range(len(weights)):
            if weights[c] > 0:
                heaviest = c if weights[c] > weights[heaviest] else heaviest
                is_free = low < means[c] - REACH * sds[c] and means[c] + REACH * sds[c] < high
                if is_free and abs(means[c]) < _SPAN and 2 * _VARIANCES[0] < sds[c] ** 2 < 4 * _VARIANCES[-1]:
                    room.windows[n_rules] = _rule(
                        table.zeros, weights[c], means[c], sds[c], room.rules[n_rules]
                    )
                    n_rules += 1
                else:
                    room.direct[n_direct] = c
                    n_direct += 1
        centre = undo(table.inverse, own, edge_after(table.inverse, means[heaviest]), means[heaviest])
        first, second = _looked_up(table, room, n_rules, centre)
        for start in range(0, n_direct, WIDTH):
            block, lines = room.direct[start : min(start + WIDTH, n_direct)], room.lines
            for lane, c in enumerate(block):
                lines[MEAN, lane], lines[SD, lane] = means[c], sds[c]
            integrate(table.inverse, own, len(block), lines)
            for lane, c in enumerate(block):
                x = lines[X_MEAN, lane] - centre
                first, second = (
                    first + weights[c] * x,
                    second + weights[c] * (x * x + lines[X_VARIANCE, lane]),
                )
        found[0, row], found[1, row] = centre + first, max(second - first * first, 0.0)


@inlined
def _rule(zeros: Indices, weight: float, mean: float, sd: float, rule: Vector) -> int:
    """Fill one of `_Room.rules`, and return its window."""
    rung = min(max(math.frexp(sd * sd)[1] - 2 - _LEAST_POWER, 0), _N_RUNGS - 1)
    steps, precision = mean / _SPACINGS[rung], _SPACINGS[rung] ** 2 / (sd * sd - _VARIANCES[rung])
    first = math.ceil(steps) - _WINDOW // 2
    rule[0], rule[1], rule[2] = weight * math.sqrt(precision / (2 * math.pi)), precision, first - steps
    return int(zeros[rung] + first)


@inlined
def _looked_up(table: _Table, room: _Room, n_rules: int, centre: float) -> tuple[float, float]:
    """The rules' parts in the first two moments of x - centre. Each node of a rule has a lane."""
    first, second = full(0.0), full(0.0)
    for line in range(_WINDOW // WIDTH):
        for k in range(n_rules):
            t, window = load(_STEPS, line) + room.rules[k, 2], room.windows[k]
            mass = room.rules[k, 0] * exp(-0.5 * room.rules[k, 1] * t * t)
            x = load(table.means[window:], line) - centre
            first += mass * x
            second += mass * (x * x + load(table.variances[window:], line))
    return across(first), across(second)
