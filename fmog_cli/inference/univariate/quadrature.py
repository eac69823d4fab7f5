"""The mean and variance of x = inv(T)(z), held within two bounds, for Gaussians z that each have a lane.

They share one Gauss-Legendre grid. Its panels end wherever inv(T) bends, are short beside each Gaussian that
reaches them, and stride over the gaps that none does.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, full, larger, load, store
from fmog_cli._numba.simd_math import exp
from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.margin import FARTHEST, Margin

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
    """From the lines MEAN and SD, fill X_MEAN and X_VARIANCE. Only the first `n` lanes count."""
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
