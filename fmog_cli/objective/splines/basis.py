"""A table's margins as a function of their slopes s at the knots, for all of its cells at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fmog_cli.arrays import Mask, Matrix, Vector

TAIL = 1.0  # beyond an outer knot, z grows by TAIL asinh(s d / TAIL). A smaller one would inflate moments.


@dataclass(frozen=True)
class SplineBasis:
    """What is linear in s, with a row for each cell of the table in turn.

    A cell outside the knots stands at the nearest one, which it is `beyond` by some distance.
    """

    value: sparse.csr_array  # T, from s and then T at the knots
    slope: sparse.csr_array  # T'
    bend: sparse.csr_array  # T''
    beyond: Vector

    @classmethod
    def of(cls, knots_by_column: Sequence[Vector], rows: Matrix) -> Self:
        knots, firsts = np.concatenate(knots_by_column), np.cumsum([0, *map(len, knots_by_column)])
        inside = np.clip(rows, knots[firsts[:-1]], knots[firsts[1:] - 1])
        pieces = [
            own[1:-1].searchsorted(x, "right") for own, x in zip(knots_by_column, inside.T, strict=True)
        ]
        piece = (np.column_stack(pieces) + firsts[:-1]).ravel()
        along, gap, beyond = inside.ravel() - knots[piece], np.diff(knots)[piece], (rows - inside).ravel()
        share, bend = along / gap, (beyond == 0) / gap

        def matrix(*terms: Vector) -> sparse.csr_array:
            """With weights on the piece's first slope, its last slope, and perhaps its first height."""
            columns = piece[:, None] + [0, 1, len(knots)][: len(terms)]
            data = np.column_stack(terms).ravel(), columns.ravel(), len(terms) * np.arange(len(piece) + 1)
            return sparse.csr_array(data, shape=(len(piece), (len(terms) - 1) * len(knots)))

        value = matrix(along * (1 - share / 2), along * share / 2, np.ones_like(along))
        return cls(value, matrix(1 - share, share), matrix(-bend, bend), beyond)

    def at(self, slopes: Vector, extend: sparse.csr_array) -> "SplineValues":
        """`extend` appends T at the knots to the slopes."""
        inner, z = self.slope @ slopes, self.value @ (extend @ slopes)
        outside = np.flatnonzero(self.beyond)
        reach, damping = inner[outside] * self.beyond[outside] / TAIL, np.ones_like(z)
        z[outside] += TAIL * np.arcsinh(reach)
        damping[outside] = 1 / np.hypot(1, reach)
        return SplineValues(self, extend, slopes, z, inner * damping, damping)


@dataclass(frozen=True)
class SplineValues:
    """T and T' at each cell, and their derivatives. `damping` is how far the tail has flattened T'."""

    basis: SplineBasis
    extend: sparse.csr_array
    slopes: Vector
    z: Vector
    slope: Vector
    damping: Vector

    def forward(self, d_slopes: Matrix) -> tuple[Matrix, Matrix]:
        """The changes in z and in log T' (n_cells, n_changes), for each column of changes in s."""
        d_inner, d_z = self.basis.slope @ d_slopes, self.basis.value @ (self.extend @ d_slopes)
        outside = np.flatnonzero(self.basis.beyond)
        d_z[outside] += (self.basis.beyond * self.damping)[outside, None] * d_inner[outside]
        d_inner *= (self.damping**3 / self.slope)[:, None]
        return d_z, d_inner

    def backward(self, d_z: Vector, known: Mask) -> Vector:
        """The gradient in s of d_z . z, plus log T' summed over the `known` cells."""
        d_inner = d_z * self.basis.beyond * self.damping + known * self.damping**3 / self.slope
        d_slopes: Vector = self.extend.T @ (self.basis.value.T @ d_z) + self.basis.slope.T @ d_inner
        return d_slopes

    def log_bend(self) -> Vector:
        """The derivative of log T' in the cell's own value."""
        inside: Vector = self.basis.bend @ self.slopes / self.slope
        return inside - self.basis.beyond * (self.slope / TAIL) ** 2
