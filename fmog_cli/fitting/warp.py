"""The invertible transform in front of the engine, as a function of its parameters.

    x_i = rows_i - regressors_i . delta_i        z_i = T_i(x_i; theta_i)

A `shape` (n_vars, n_shape) has a row (theta_i, delta_i) for each column. The engine's gradient in z gives
the gradient in the shape, so margins and coefficients are fitted jointly with the mixture.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from fmog_cli.arrays import Mask, Matrix, Stack, Vector
from fmog_cli.fitting.cells import Cells, Curve
from fmog_cli.fitting.splines import Spline, bounded_slopes


@dataclass(frozen=True)
class Warp:
    """`rows` (n_rows, n_vars) are standardised, with NaN at blanks. There is a spline for all, or none.

    `regressors` (n_rows, n_vars, most) are each column's own, standardised, and padded with zeros.
    """

    rows: Matrix
    regressors: Stack
    splines: tuple[Spline, ...] = ()

    @property
    def n_theta(self) -> int:
        return self.splines[0].directions.shape[1] if self.splines else 0

    @property
    def origin(self) -> Matrix:
        """The shape of the pilot margins and the least squares coefficients."""
        return np.zeros((self.rows.shape[1], self.n_theta + self.regressors.shape[2]))

    def reordered(self, columns: Sequence[int]) -> Self:
        splines = tuple(self.splines[column] for column in columns) if self.splines else ()
        return type(self)(np.ascontiguousarray(self.rows[:, columns]), self.regressors[:, columns], splines)

    def at(self, shape: Matrix) -> "Warped":
        theta, delta = np.hsplit(shape, [self.n_theta])
        errors = self.rows - np.einsum("riq,iq->ri", self.regressors, delta) if delta.size else self.rows
        if not self.splines:
            return Warped(self, errors, 0.0)
        cells = self._locate(errors) if delta.size else self._cells
        return _Curved.of(self, cells, theta)

    @cached_property
    def known(self) -> Mask:
        return ~np.isnan(self.rows)

    @cached_property
    def stacked(self) -> "_Stacked":
        return _Stacked(self.splines)

    @cached_property
    def _cells(self) -> Cells:
        return self._locate(self.rows)

    def _locate(self, errors: Matrix) -> Cells:
        return Cells.of([spline.knots for spline in self.splines], np.nan_to_num(errors))


class _Stacked:
    """The columns' splines as one, over all of their knots."""

    def __init__(self, splines: Sequence[Spline]) -> None:
        self.column = np.repeat(np.arange(len(splines)), [len(spline.knots) for spline in splines])
        self.firsts = np.searchsorted(self.column, np.arange(len(splines)))
        self.log_cap = np.array([spline.log_cap for spline in splines])[self.column]
        self.pilot = np.concatenate([spline.pilot for spline in splines])
        self.directions = np.concatenate([spline.directions for spline in splines])
        self.precision = sparse.csr_array(sparse.block_diag([spline.precision for spline in splines]))
        heights = sparse.csr_array(sparse.block_diag([spline.heights for spline in splines]))
        self.extend = sparse.csr_array(sparse.vstack([sparse.eye_array(len(self.pilot)), heights]))


@dataclass(frozen=True)
class Warped:
    """z (n_rows, n_vars) at one shape. `value` is the rows' log Jacobian plus the shape's log prior."""

    warp: Warp
    rows: Matrix
    value: float

    def gradient(self, d_rows: Matrix) -> Matrix:
        """The gradient in the shape of `value` + f(z), given the gradient of f."""
        d_delta: Matrix = -np.einsum("riq,ri->iq", self.warp.regressors, d_rows)
        return d_delta

    def curvature(self, precision: Matrix) -> Matrix:
        """The Gauss-Newton curvature in the flattened shape, if z were Gaussian with this precision."""
        jacobian, own = self._linearised()
        n_rows, _, n_shape = jacobian.shape
        flat = (jacobian * self.warp.known[:, :, None]).reshape(n_rows, -1)
        matrix: Matrix = flat.T @ flat * np.kron(precision, np.ones((n_shape, n_shape))) + block_diag(*own)
        matrix += np.diag(np.diag(matrix) == 0)  # padding, which has no gradient
        return matrix

    def _linearised(self) -> tuple[Stack, Stack]:
        """dz / d shape (n_rows, n_vars, n_shape), and the curvature of `value` for each column."""
        _, n_vars, n_shape = self.warp.regressors.shape
        return -self.warp.regressors, np.zeros((n_vars, n_shape, n_shape))


@dataclass(frozen=True)
class _Curved(Warped):
    """The same, with margins."""

    curve: Curve
    rates: Vector  # the derivatives of the knots' slopes in their logs
    pull: Vector  # minus the log prior's gradient in the log slopes

    @classmethod
    def of(cls, warp: Warp, cells: Cells, theta: Matrix) -> Self:
        stacked = warp.stacked
        log_slopes = stacked.pilot + np.einsum("kd,kd->k", stacked.directions, theta[stacked.column])
        slopes, rates = bounded_slopes(log_slopes, stacked.log_cap)
        curve, pull = cells.at(slopes, stacked.extend), stacked.precision @ log_slopes
        rows = np.where(warp.known, curve.z.reshape(warp.rows.shape), np.nan)
        value = np.log(curve.slope) @ warp.known.ravel() - log_slopes @ pull / 2
        return cls(warp, rows, float(value), curve, rates, pull)

    def gradient(self, d_rows: Matrix) -> Matrix:
        stacked, curve, known, d_z = self.warp.stacked, self.curve, self.warp.known.ravel(), d_rows.ravel()
        d_log_slopes = self.rates * curve.backward(d_z, known) - self.pull
        d_theta: Matrix = np.add.reduceat(stacked.directions * d_log_slopes[:, None], stacked.firsts)
        if not self.warp.regressors.size:
            return d_theta
        d_errors = d_z * curve.slope + known * curve.log_bend()
        return np.hstack([d_theta, super().gradient(d_errors.reshape(d_rows.shape))])

    def _linearised(self) -> tuple[Stack, Stack]:
        warp, curve, by_cell = self.warp, self.curve, (*self.rows.shape, -1)
        of_theta = curve.forward(warp.stacked.directions * self.rates[:, None])
        d_z, d_log_slope = (
            np.concatenate([first.reshape(by_cell), -in_x.reshape(by_cell) * warp.regressors], axis=2)
            for first, in_x in zip(of_theta, (curve.slope, curve.log_bend()), strict=True)
        )
        by_column = (d_log_slope * warp.known[:, :, None]).transpose(1, 0, 2)
        own = by_column.mT @ by_column
        own[:, : warp.n_theta, : warp.n_theta] += np.eye(warp.n_theta)  # the directions whiten the prior
        return d_z, own
