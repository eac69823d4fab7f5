"""The distribution function of each row's mixture, and its inverse. Each Gaussian of a row has a lane."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli._numba.simd import WIDTH, across, aligned_zeros, full, is_below, larger, load, smaller
from fmog_cli._numba.simd_math import LEAST, exp, mills
from fmog_cli.arrays import Matrix, Vector

_WEIGHT, _MEAN, _INVERSE_SD = range(3)

_PEAK = 1 / math.sqrt(2 * math.pi)
_TOLERANCE = 1e-11  # in the logarithm of a tail
_MOST_STEPS = 200


class Gaussians(NamedTuple):
    """A mixture for each row. All are (n_rows, n_gaussians), and those of no weight are passed over."""

    weights: Matrix
    means: Matrix
    sds: Matrix


def chances(mixtures: Gaussians, z: Matrix, side: float) -> Matrix:
    """Of being below each z (n_rows, n_points), or for `side` -1 above it. They are NaN where z is."""
    below = np.full(z.shape, np.nan)
    _chances(mixtures, np.ascontiguousarray(z), side, _room(mixtures), below)
    return below


def quantiles(mixtures: Gaussians, probability: float) -> Vector:
    roots, side = np.empty(len(mixtures.weights)), 1.0 if probability <= 0.5 else -1.0
    tail = float(min(probability, 1 - probability))
    _quantiles(mixtures, tail, float(ndtri(tail)), side, _room(mixtures), roots)
    return roots


@inlined
def _moments(mixtures: Gaussians, row: int) -> tuple[float, float]:
    """The mean and the variance of one row's mixture."""
    weights, means, sds = mixtures.weights[row], mixtures.means[row], mixtures.sds[row]
    mean = variance = 0.0
    for c in range(len(weights)):
        mean += weights[c] * means[c]
    for c in range(len(weights)):
        variance += weights[c] * (sds[c] ** 2 + (means[c] - mean) ** 2)
    return mean, variance


def _room(mixtures: Gaussians) -> Matrix:
    return aligned_zeros(3, mixtures.weights.shape[1] // WIDTH + 1).reshape(3, -1)


@kernel
def _chances(mixtures: Gaussians, z: Matrix, side: float, lines: Matrix, below: Matrix) -> None:
    for row in range(len(z)):
        n_lines = _pack(mixtures, row, side, lines)
        for point in range(z.shape[1]):
            if not math.isnan(z[row, point]):
                below[row, point] = min(_below(side * z[row, point], lines, n_lines)[0], 1.0)


@kernel
def _quantiles(
    mixtures: Gaussians, tail: float, normal: float, side: float, lines: Matrix, roots: Vector
) -> None:
    """Newton's method on the log of the lesser tail, from the quantile of a Gaussian with the same moments.

    Chebyshev's inequality gives a bracket, which is halved whenever a step would leave it or is too slow.
    """
    for row in range(len(roots)):
        n_lines = _pack(mixtures, row, side, lines)
        mean, variance = _moments(mixtures, row)
        reach = math.sqrt(variance / tail) + 1e-12 * abs(mean)
        low, high = side * mean - reach, side * mean + reach
        z, last, before_last = side * mean + normal * math.sqrt(variance), reach, reach
        for _ in range(_MOST_STEPS):
            chance, density = _below(z, lines, n_lines)
            excess = math.log(chance / tail)
            low, high = (z, high) if excess < 0 else (low, z)
            step = -excess * chance / density
            if not (low <= z + step <= high and 2 * abs(step) < before_last):
                step = (low + high) / 2 - z
            if abs(excess) < _TOLERANCE or z + step == z:
                break
            z, last, before_last = z + step, abs(step), last
            if max(abs(excess), last / reach) ** 2 < _TOLERANCE / 100:  # a step squares the error
                break
        roots[row] = side * z


@inlined
def _pack(mixtures: Gaussians, row: int, side: float, lines: Matrix) -> int:
    """Put the Gaussians of side z that have any weight in `lines`, and count the lines."""
    n = 0
    for c in range(mixtures.weights.shape[1]):
        lines[_WEIGHT, n] = mixtures.weights[row, c]
        lines[_MEAN, n] = side * mixtures.means[row, c]
        lines[_INVERSE_SD, n] = 1 / mixtures.sds[row, c]
        n += mixtures.weights[row, c] > 0
    n_lines = (n + WIDTH - 1) // WIDTH
    for lane in range(n, n_lines * WIDTH):
        lines[_WEIGHT, lane], lines[_MEAN, lane], lines[_INVERSE_SD, lane] = 0.0, 0.0, 1.0
    return n_lines


@inlined
def _below(z: float, lines: Matrix, n_lines: int) -> tuple[float, float]:
    """The chance of being below z, and the density there."""
    chance, density = full(0.0), full(0.0)
    for line in range(n_lines):
        weight, inverse = load(lines[_WEIGHT], line), load(lines[_INVERSE_SD], line)
        t = (z - load(lines[_MEAN], line)) * inverse
        distance, is_past = smaller(larger(t, 0.0 - t), 1e3), is_below(0.0 - t, 0.0)
        power = -0.5 * distance * distance
        height = _PEAK * weight * exp(power) * (1.0 - is_below(power, LEAST))
        chance += is_past * weight + (1.0 - 2.0 * is_past) * height * mills(distance)
        density += height * inverse
    return across(chance), across(density)
