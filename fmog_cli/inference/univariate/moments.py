"""The mean and variance of x = inv(T)(z) in each row, from a table that is made once for the column.

N(m, s^2) is a mixture of the Gaussians N(y, r^2) of any narrower r, with y ~ N(m, s^2 - r^2). The moments of
x under N(y, r^2) are smooth in y, however T bends, so the trapezoid rule in y converges like a Gaussian:

    E f(z) = sum_j h N(j h; m, s^2 - r^2) E[f(z) | z ~ N(j h, r^2)]

The table has those expectations for a ladder of r, and a Gaussian takes the rung with s^2 / r^2 from 2 to 4.
One that is off the table, or that reaches a bound of its row's own, is integrated directly.
"""

import math
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, across, aligned_zeros, full, larger, load, store
from fmog_cli._numba.simd_math import exp
from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.univariate.chances import Gaussians
from fmog_cli.model.margin import FARTHEST, Margin

_LEAST_POWER, _N_RUNGS = -14, 18
_VARIANCES = 2.0 ** np.arange(_LEAST_POWER, _LEAST_POWER + _N_RUNGS)  # r^2
_SPACINGS = 0.65 * np.sqrt(_VARIANCES)  # h. The rule's error is exp(-pi^2 r^2 / h^2) at most, or 1e-10.
_WINDOW = 64  # nodes for each Gaussian, which span REACH on both sides
_STEPS = np.arange(float(_WINDOW))
_SPAN = 8.0  # the farthest mean in the table
_STRAIGHT = Margin(np.array([-1.0, 1.0]), np.ones(2), -1.0, (1e100, 1e100))

MEAN, SD, X_MEAN, X_VARIANCE = range(4)  # the lines of `integrate`
N_LINES = 4
REACH = 12.0  # in standard deviations: far, because inv(T) grows exponentially
_PANEL = 2.0  # in standard deviations
_NODES, _WEIGHTS = (tuple(part.tolist()) for part in np.polynomial.legendre.leggauss(6))
_SLOPE_RATIO = 1.5  # the most within a panel, which keeps it clear of the square root's branch point
_NARROWEST = 1e-11  # beside its mean, that floats can lay a grid over


class Inverse(NamedTuple):
    """inv(T), as kernels take it. It is smooth between the `edges`, of which the last is infinite."""

    knots: Vector
    slopes: Vector
    heights: Vector
    bends: Vector
    tail_widths: tuple[float, float]
    edges: Vector
    pieces: Indices  # of the margin, that lead up to each edge

    @classmethod
    def of(cls, margin: Margin) -> Self:
        slopes, heights, widths = margin.slopes, margin.heights, margin.tail_widths
        variation = np.append(0, np.cumsum(np.abs(np.diff(np.log(slopes)))))
        levels = np.arange(0, variation[-1], math.log(_SLOPE_RATIO))
        piece = np.searchsorted(variation, levels, side="right") - 1
        rises = np.expm1(2 * np.sign(margin.bends[piece]) * (levels - variation[piece]))
        splits = heights[piece] + slopes[piece] ** 2 * rises / (2 * margin.bends[piece])
        steps = np.arange(1, FARTHEST + 1)
        tails = heights[0] - slopes[0] * widths[0] * steps, heights[-1] + slopes[-1] * widths[1] * steps
        edges = np.clip(np.concatenate([heights, splits, *tails]), *margin.apply(np.array(margin.bounds)))
        edges = np.unique(np.append(edges, np.inf))
        pieces = np.searchsorted(heights[1:-1], edges)
        knots, slopes = (np.array(part, dtype=np.float64) for part in (margin.knots, slopes))
        return cls(knots, slopes, heights, margin.bends, (float(widths[0]), float(widths[1])), edges, pieces)


class Bounds(NamedTuple):
    """The least and the greatest x, and T at each."""

    lower: float
    upper: float
    z_lower: float
    z_upper: float


@kernel
def integrate(inverse: Inverse, bounds: Bounds, n: int, lines: Matrix) -> None:
    """From the lines MEAN and SD, fill X_MEAN and X_VARIANCE. Only the first `n` lanes count.

    They share one Gauss-Legendre grid. Its panels end wherever inv(T) bends, are short beside each Gaussian
    that reaches them, and stride over the gaps that none does.
    """
    z, end = math.inf, -math.inf
    for lane in range(n):
        mean = lines[MEAN, lane]
        sd = lines[SD, lane] = max(lines[SD, lane], _NARROWEST * (abs(mean) + _NARROWEST))
        lines[X_MEAN, lane] = undo(inverse, bounds, edge_after(inverse, mean), mean)
        z, end = min(z, mean - REACH * sd), max(end, mean + REACH * sd)
    for lane in range(n, WIDTH):
        lines[MEAN, lane], lines[SD, lane], lines[X_MEAN, lane] = z, 1.0, 0.0
    means, scales, medians = load(lines, MEAN), math.sqrt(0.5) / load(lines, SD), load(lines, X_MEAN)
    total, first, second = full(0.0), full(0.0), full(0.0)
    edge, limit = edge_after(inverse, z), z
    while z < end:
        if z >= limit:
            limit = _panel_end(z, end, n, lines)
        while inverse.edges[edge] <= z:
            edge += 1
        if bounds.z_lower <= z < bounds.z_upper:
            right = min(limit, inverse.edges[edge], bounds.z_upper)
        else:  # x is constant
            right = min(limit, bounds.z_lower) if z < bounds.z_lower else limit
        for node in range(len(_NODES)):
            at = (z + right) / 2 + (right - z) / 2 * _NODES[node]
            t, x = (at - means) * scales, undo(inverse, bounds, edge, at) - medians
            mass = (right - z) * _WEIGHTS[node] * exp(0.0 - t * t)
            total, first, second = total + mass, first + mass * x, second + mass * x * x
        z = right
    shift = first / total
    store(lines, X_MEAN, medians + shift)
    store(lines, X_VARIANCE, larger(second / total - shift * shift, 0.0))


@inlined
def _panel_end(z: float, end: float, n: int, lines: Matrix) -> float:
    for lane in range(n):
        mean, sd = lines[MEAN, lane], lines[SD, lane]
        if z < mean + REACH * sd:
            end = min(end, max(z + _PANEL * sd, mean - REACH * sd))
    return end


@inlined
def edge_after(inverse: Inverse, z: float) -> int:
    low, high = 0, len(inverse.edges) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if z < inverse.edges[middle] else (middle + 1, high)
    return low


@inlined
def undo(inverse: Inverse, bounds: Bounds, edge: int, z: float) -> float:
    """`Margin.undo`, for a z in the stretch that leads up to the `edge`."""
    if not bounds.z_lower < z < bounds.z_upper:
        return bounds.lower if z <= bounds.z_lower else bounds.upper
    if inverse.heights[0] <= z <= inverse.heights[-1]:
        piece = inverse.pieces[edge]
        rise, first = z - inverse.heights[piece], inverse.slopes[piece]
        slope = math.sqrt(max(first**2 + 2 * inverse.bends[piece] * rise, 0.0))
        return float(inverse.knots[piece] + 2 * rise / (first + slope))
    end, width = (0, inverse.tail_widths[0]) if z < inverse.heights[0] else (-1, inverse.tail_widths[1])
    beyond = (z - inverse.heights[end]) / (inverse.slopes[end] * width)
    return float(inverse.knots[end] + width * math.sinh(min(max(beyond, -FARTHEST), FARTHEST)))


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


def undone_moments(mixtures: Gaussians, margin: Margin | None, bounds: Matrix) -> Matrix:
    """(2, n_rows) the mean and the variance of x, which stops at each row's `bounds` (n_rows, 2)."""
    margin, moments = margin or _STRAIGHT, np.empty((2, len(bounds)))
    is_shared = len(bounds) > 0 and (bounds == bounds[0]).all()
    table = _table(margin, *(bounds[0] if is_shared else (-np.inf, np.inf)))
    each = np.full((len(bounds), 4), table.bounds) if is_shared else _bounds(margin, bounds)
    n = mixtures.weights.shape[1]
    room = _Room(np.empty((n, 3)), np.empty(n, np.int64), np.empty(n, np.int64), aligned_zeros(N_LINES))
    _undone_moments(mixtures, table, each, room, moments)
    return moments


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
def _undone_moments(mixtures: Gaussians, table: _Table, bounds: Matrix, room: _Room, moments: Matrix) -> None:
    """Moments are summed about the median of the heaviest Gaussian, where they do not cancel."""
    for row in range(len(bounds)):
        weights, means, sds = mixtures.weights[row], mixtures.means[row], mixtures.sds[row]
        limits = Bounds(bounds[row, 0], bounds[row, 1], bounds[row, 2], bounds[row, 3])
        low = limits.z_lower if limits.lower != table.bounds.lower else -math.inf
        high = limits.z_upper if limits.upper != table.bounds.upper else math.inf
        heaviest = n_rules = n_direct = 0
        for c in range(len(weights)):
            if weights[c] > 0:
                heaviest = c if weights[c] > weights[heaviest] else heaviest
                is_free = low < means[c] - REACH * sds[c] and means[c] + REACH * sds[c] < high
                if is_free and abs(means[c]) < _SPAN and 2 * _VARIANCES[0] < sds[c] ** 2 < 4 * _VARIANCES[-1]:
                    rule = room.rules[n_rules]
                    room.windows[n_rules] = _rule(table.zeros, weights[c], means[c], sds[c], rule)
                    n_rules += 1
                else:
                    room.direct[n_direct] = c
                    n_direct += 1
        centre = undo(table.inverse, limits, edge_after(table.inverse, means[heaviest]), means[heaviest])
        first, second = _looked_up(table, room, n_rules, centre)
        for start in range(0, n_direct, WIDTH):
            block, lines = room.direct[start : min(start + WIDTH, n_direct)], room.lines
            for lane, c in enumerate(block):
                lines[MEAN, lane], lines[SD, lane] = means[c], sds[c]
            integrate(table.inverse, limits, len(block), lines)
            for lane, c in enumerate(block):
                x = lines[X_MEAN, lane] - centre
                first += weights[c] * x
                second += weights[c] * (x * x + lines[X_VARIANCE, lane])
        moments[0, row], moments[1, row] = centre + first, max(second - first * first, 0.0)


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
