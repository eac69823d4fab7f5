"""Drawing the blanks and intervals of the leading clique again, given each row's level.

A cell's Gaussian N(m, s^2), given the rest of its row, is cut to the cell's ends. A slice step leaves that
law as it is, and needs no distribution function: the new value is uniform over the part of the cell where
(y - m)^2 < (old - m)^2 + 2 s^2 e, for a standard exponential e.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import kernel
from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.fitting.em.levels import SCALES
from fmog_cli.model.cells import Cells


class Unknown(NamedTuple):
    """The cells that are no points, row by row. All are (n_cells,), and a blank has infinite ends."""

    rows: Indices
    columns: Indices
    lower: Vector
    upper: Vector

    @classmethod
    def of(cls, cells: Cells) -> Self:
        rows, columns = map(np.ascontiguousarray, np.nonzero(~cells.is_point))
        lower, upper = cells.lower[rows, columns], cells.upper[rows, columns]
        return cls(rows, columns, np.fmax(lower, -np.inf), np.fmin(upper, np.inf))


def redraw(
    rows: Matrix, unknown: Unknown, quadratics: Stack, drawn: Indices, rng: np.random.Generator
) -> None:
    """One sweep, in place, of rows (y, x, 1), given `Levels.quadratics` and each row's (scale, level)."""
    if n_cells := len(unknown.rows):
        _sweep(rows, unknown, quadratics, drawn, rng.standard_exponential(n_cells), rng.random(n_cells))


@kernel
def _sweep(
    rows: Matrix, unknown: Unknown, quadratics: Stack, drawn: Indices, exponentials: Vector, uniforms: Vector
) -> None:
    for at in range(len(uniforms)):
        row, column = unknown.rows[at], unknown.columns[at]
        scale, level, pull = SCALES[drawn[row, 0]], drawn[row, 1], 0.0
        for j in range(rows.shape[1]):
            pull += quadratics[level, column, j] * rows[row, j]
        precision = quadratics[level, column, column]
        mean = rows[row, column] - pull / precision
        reach = math.sqrt((pull / precision) ** 2 + 2 * scale / precision * exponentials[at])
        low, high = max(unknown.lower[at], mean - reach), min(unknown.upper[at], mean + reach)
        rows[row, column] = low + uniforms[at] * (high - low)
