"""Some columns' margins as a function of their slopes s at the knots, for all of their cells at once.

At a share u of the way along a piece, and a distance d beyond it, which is 0 inside the knots,

    s(u) = (1 - u) s_0 + u s_1        T = T_0 + along (s_0 + s(u)) / 2 + TAIL asinh(s(u) d / TAIL)
    T' = s(u) damping                 damping = 1 / hypot(1, s(u) d / TAIL)
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli.arrays import Matrix, Stack, Unsigned, Vector

TAIL = 1.0  # a smaller one would inflate moments


class SplineBasis(NamedTuple):
    """Where the cells of `rows` stand among the knots. Blanks, and the other columns, are passed over.

    What is given at the knots comes as `slopes` and as `heights`, which are T there.
    """

    rows: Matrix  # (n_rows, n_vars)
    columns: Unsigned  # (n_splines,)
    knots: Matrix  # (n_splines, most knots)
    piece: Unsigned  # (n_rows, n_splines), the nearest

    @classmethod
    def of(cls, rows: Matrix, columns: Sequence[int], knots: Sequence[Vector]) -> Self:
        piece = np.empty((len(rows), len(columns)), dtype=np.uint32)
        for spline, (column, own) in enumerate(zip(columns, knots, strict=True)):
            piece[:, spline] = own[1:-1].searchsorted(rows[:, column], "right")
        return cls(np.ascontiguousarray(rows), np.array(columns, dtype=np.uint32), padded(knots), piece)

    def take(self, rows: slice) -> Self:
        return self._replace(rows=self.rows[rows], piece=self.piece[rows])

    def at(self, slopes: Matrix, heights: Matrix, counts: Matrix) -> tuple[Matrix, Matrix]:
        """z (n_rows, n_vars), and log T' (n_rows, n_splines), which is 0 but in the cells that count."""
        z, stretch = self.rows.copy(), np.ones(self.piece.shape)
        _evaluate(*self, slopes, heights, counts, z, stretch)
        return z, np.log(stretch, out=stretch)

    def backward(self, slopes: Matrix, counts: Matrix, d_z: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """The gradient of d_z . z + sum counts log T', in the slopes, the heights and the rows."""
        d_slopes, d_heights, d_rows = np.zeros(slopes.shape), np.zeros(slopes.shape), d_z.copy()
        _backward(*self, slopes, counts, d_slopes, d_heights, d_rows)
        return d_slopes, d_heights, d_rows

    def forward(self, slopes: Matrix, d_slopes: Stack, d_heights: Stack) -> tuple[Stack, Stack]:
        """The changes in z and in log T', (n_rows, n_splines, n_changes + 1), for some changes at the knots.

        The last is for a change in the cell's own value.
        """
        d_z, d_log_slope = np.zeros((2, *self.piece.shape, d_slopes.shape[2] + 1))
        _forward(*self, slopes, d_slopes, d_heights, d_z, d_log_slope)
        return d_z, d_log_slope


def padded(arrays: Sequence[Vector]) -> Stack:
    """Stacked, with zeros to make them one shape."""
    stack = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)))
    for room, array in zip(stack, arrays, strict=True):
        room[tuple(map(slice, array.shape))] = array
    return stack


class _Place(NamedTuple):
    along: float
    share: float  # u
    beyond: float  # d
    inner: float  # s(u)
    bend: float  # the derivative of s(u) in the cell's value
    damping: float


@inlined
def _place(x: float, knots: Vector, slopes: Vector, piece: int) -> _Place:
    inside, per_gap = min(max(x, knots[piece]), knots[piece + 1]), 1 / (knots[piece + 1] - knots[piece])
    along, beyond = inside - knots[piece], x - inside
    share = along * per_gap
    inner = (1 - share) * slopes[piece] + share * slopes[piece + 1]
    if x == inside:
        return _Place(along, share, 0.0, inner, (slopes[piece + 1] - slopes[piece]) * per_gap, 1.0)
    return _Place(along, share, beyond, inner, 0.0, 1 / math.hypot(1.0, inner * beyond / TAIL))


@inlined
def _z_rates(at: _Place) -> tuple[float, float, float]:
    """The derivatives of T in s_0, s_1 and the cell's value."""
    tail = at.beyond * at.damping
    of_last = (at.along / 2 + tail) * at.share
    return at.along + tail - of_last, of_last, at.inner * at.damping


@inlined
def _log_slope_rates(at: _Place) -> tuple[float, float, float]:
    """The same for log T'."""
    rate, slope = at.damping * at.damping / at.inner, at.inner * at.damping / TAIL
    return rate * (1 - at.share), rate * at.share, rate * at.bend - at.beyond * slope * slope


@kernel
def _evaluate(
    rows: Matrix,
    columns: Unsigned,
    knots: Matrix,
    pieces: Unsigned,
    slopes: Matrix,
    heights: Matrix,
    counts: Matrix,
    z: Matrix,
    stretch: Matrix,
) -> None:
    for row in range(len(rows)):
        for spline in range(len(columns)):
            column, piece = columns[spline], pieces[row, spline]
            if math.isnan(rows[row, column]):
                continue
            at = _place(rows[row, column], knots[spline], slopes[spline], piece)
            z[row, column] = heights[spline, piece] + at.along * (slopes[spline, piece] + at.inner) / 2
            if at.beyond:
                z[row, column] += TAIL * math.asinh(at.inner * at.beyond / TAIL)
            if counts[row, column]:
                stretch[row, spline] = at.inner * at.damping


@kernel
def _backward(
    rows: Matrix,
    columns: Unsigned,
    knots: Matrix,
    pieces: Unsigned,
    slopes: Matrix,
    counts: Matrix,
    d_slopes: Matrix,
    d_heights: Matrix,
    d_rows: Matrix,
) -> None:
    """`d_rows` comes in as the gradient in z."""
    for row in range(len(rows)):
        for spline in range(len(columns)):
            column, piece = columns[spline], pieces[row, spline]
            if math.isnan(rows[row, column]):
                continue
            at = _place(rows[row, column], knots[spline], slopes[spline], piece)
            of_z = _z_rates(at)
            of_log = _log_slope_rates(at)
            d_z = d_rows[row, column]
            d_log = counts[row, column]
            d_heights[spline, piece] += d_z
            d_slopes[spline, piece] += d_z * of_z[0] + d_log * of_log[0]
            d_slopes[spline, piece + 1] += d_z * of_z[1] + d_log * of_log[1]
            d_rows[row, column] = d_z * of_z[2] + d_log * of_log[2]


@kernel
def _forward(
    rows: Matrix,
    columns: Unsigned,
    knots: Matrix,
    pieces: Unsigned,
    slopes: Matrix,
    d_slopes: Stack,
    d_heights: Stack,
    d_z: Stack,
    d_log_slope: Stack,
) -> None:
    for row in range(len(rows)):
        for spline in range(len(columns)):
            column, piece = columns[spline], pieces[row, spline]
            if math.isnan(rows[row, column]):
                continue
            at = _place(rows[row, column], knots[spline], slopes[spline], piece)
            of_z, of_log = _z_rates(at), _log_slope_rates(at)
            first = d_slopes[spline, piece]
            last = d_slopes[spline, piece + 1]
            height = d_heights[spline, piece]
            for change in range(len(first)):
                d_z[row, spline, change] = height[change] + of_z[0] * first[change] + of_z[1] * last[change]
                d_log_slope[row, spline, change] = of_log[0] * first[change] + of_log[1] * last[change]
            d_z[row, spline, -1], d_log_slope[row, spline, -1] = of_z[2], of_log[2]
