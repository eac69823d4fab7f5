"""The E-step for many small levels, and the drawing of blanks and intervals given each row's level.

One matrix product of the rows' quadratic features gives their distances from all the levels. A row is near
only a few of them, and the rest are skipped from there on.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.fitting.em.levels import SCALES, Moments
from fmog_cli.model.cells import Cells
from fmog_cli.parallel import consecutive

_ROWS_AT_ONCE = 128  # whose distances stay in the cache
_ROWS_IN_TURN = 16
_NEAR = 7.0  # nats below a row's likeliest level, beyond which a level is skipped


class _Room(NamedTuple):
    """Working memory for one row."""

    gaps: Vector  # (n_levels,) minus the log joint density at each level's likelier scale
    near: Indices  # (n_levels,) the levels that are not skipped
    odds: Matrix  # (n_levels, n_scales) their posterior, in proportion


def expect(
    log_heights: Matrix,
    quadratics: Stack,
    costs: Matrix,
    rows: Matrix,
    flags: Matrix,
    weights: Vector,
    uniforms: Vector,
) -> tuple[Moments, Indices]:
    """The moments of rows (y, x, 1) with their `flags`, and a place in `mass` drawn for each.

    `costs` are minus the flags' log chances in each level. With any flags, there must be one scale.
    """
    n_levels, (a, b) = len(quadratics), np.triu_indices(rows.shape[1])
    coefficients = np.vstack([(quadratics[:, a, b] * np.where(a == b, 0.5, 1)).T, costs.T])
    mass, sums = np.zeros(log_heights.shape), np.zeros((n_levels, len(coefficients)))
    drawn, features = np.empty(len(rows), dtype=np.int64), np.zeros((_ROWS_AT_ONCE, len(coefficients)))
    room = _Room(np.empty(n_levels), np.empty(n_levels, dtype=np.int64), np.empty((n_levels, len(SCALES))))
    for at in consecutive(len(rows), _ROWS_AT_ONCE):
        _multiply_out(rows[at], features)
        features[: len(flags[at]), len(a) :] = flags[at]
        distances = features @ coefficients
        _add(log_heights, distances, features, weights[at], uniforms[at], room, mass, sums, drawn[at])
    products = np.empty(quadratics.shape)
    products[:, a, b] = products[:, b, a] = sums[:, : len(a)]
    return Moments(mass, products, sums[:, len(a) :]), drawn


@kernel
def _multiply_out(rows: Matrix, features: Matrix) -> None:
    """The upper triangle of v v' for each row v."""
    for row in range(len(rows)):
        at = 0
        for i in range(rows.shape[1]):
            first, later, products = rows[row, i], rows[row, i:], features[row, at:]
            for j in range(len(later)):  # from 0, or it would not be vectorised
                products[j] = first * later[j]
            at += len(later)


@kernel
def _add(
    log_heights: Matrix,
    distances: Matrix,
    features: Matrix,
    weights: Vector,
    uniforms: Vector,
    room: _Room,
    mass: Matrix,
    sums: Matrix,
    drawn: Indices,
) -> None:
    for row in range(len(uniforms)):
        n_near, total = _weigh(log_heights, distances[row], room)
        left = uniforms[row]
        for at in range(n_near):
            level, weight = room.near[at], 0.0
            for scale in range(len(SCALES)):
                posterior = room.odds[at, scale] / total
                mass[scale, level] += weights[row] * posterior
                weight += weights[row] * posterior / SCALES[scale]
                if left >= 0:
                    drawn[row], left = scale * mass.shape[1] + level, left - posterior
            for feature in range(features.shape[1]):
                sums[level, feature] += weight * features[row, feature]


@inlined
def _weigh(log_heights: Matrix, distances: Vector, room: _Room) -> tuple[int, float]:
    """Fill the `room`, and return how many levels are near and the sum of their odds."""
    narrow, wide = 1 / SCALES[0], 1 / SCALES[1]
    for level in range(len(distances)):
        far = distances[level]
        room.gaps[level] = min(narrow * far - log_heights[0, level], wide * far - log_heights[1, level])
    least, n_near = np.inf, 0
    for level in range(len(distances)):  # a first sifting, against the least so far
        if room.gaps[level] <= least + _NEAR:
            least, room.near[n_near], n_near = min(least, room.gaps[level]), level, n_near + 1
    n_sifted, n_near, total = n_near, 0, 0.0
    for at in range(n_sifted):
        level = room.near[at]
        if room.gaps[level] <= least + _NEAR:
            room.near[n_near] = level
            room.odds[n_near, 0] = math.exp(log_heights[0, level] - narrow * distances[level] + least)
            room.odds[n_near, 1] = math.exp(log_heights[1, level] - wide * distances[level] + least)
            n_near, total = n_near + 1, total + room.odds[n_near, 0] + room.odds[n_near, 1]
    return n_near, total


class Unknown(NamedTuple):
    """The cells that are no points. All are (n_cells,), and a blank has infinite ends.

    Within a few rows they come column by column, so that no draw waits for the one before it.
    """

    rows: Indices
    columns: Indices
    lower: Vector
    upper: Vector

    @classmethod
    def of(cls, cells: Cells) -> Self:
        rows, columns = np.nonzero(~cells.is_point)
        order = np.lexsort((columns, rows // _ROWS_IN_TURN))
        rows, columns = rows[order], columns[order]
        lower, upper = cells.lower[rows, columns], cells.upper[rows, columns]
        return cls(rows, columns, np.fmax(lower, -np.inf), np.fmin(upper, np.inf))


def redraw(
    rows: Matrix, unknown: Unknown, quadratics: Stack, drawn: Indices, rng: np.random.Generator
) -> None:
    """One sweep, in place, of rows v = (z, 1), whose log densities are -v' quadratics[drawn] v / 2.

    A cell's Gaussian N(m, s^2), given the rest of its row, is cut to the cell's ends. A slice step leaves
    that law as it is, and needs no distribution function: the new value is uniform over the part of the cell
    where (z - m)^2 < (old - m)^2 + 2 s^2 e, for a standard exponential e.
    """
    n_cells = len(unknown.rows)
    _sweep(rows, unknown, quadratics, drawn, rng.standard_exponential(n_cells), rng.random(n_cells))


@kernel
def _sweep(
    rows: Matrix, unknown: Unknown, quadratics: Stack, drawn: Indices, exponentials: Vector, uniforms: Vector
) -> None:
    for at in range(len(uniforms)):
        row, column, pull = unknown.rows[at], unknown.columns[at], 0.0
        line = quadratics[drawn[row], column]
        for j in range(rows.shape[1]):
            pull += line[j] * rows[row, j]
        variance = 1 / line[column]
        mean = rows[row, column] - pull * variance
        reach = math.sqrt((pull * variance) ** 2 + 2 * variance * exponentials[at])
        low, high = max(unknown.lower[at], mean - reach), min(unknown.upper[at], mean + reach)
        rows[row, column] = low + uniforms[at] * (high - low)
