"""The invertible transform in front of the engine, as a function of its parameters.

    x_i = rows_i - regressors_i . delta_i        z_i = T_i(x_i; theta_i)

`transforms` (n_vars, n_transform) has a row (theta_i, delta_i) for each column. The engine's gradient in z
gives the gradient in them, so margins and coefficients are fitted jointly with the mixture.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.splines.basis import SplineBasis, SplineValues
from fmog_cli.objective.splines.pilot import Spline, bounded_slopes


@dataclass(frozen=True)
class Encoder:
    """Turns a batch into z. There is a spline for every column, or none."""

    batch: Batch
    splines: tuple[Spline, ...] = ()

    @property
    def n_theta(self) -> int:
        return self.splines[0].directions.shape[1] if self.splines else 0

    @property
    def origin(self) -> Matrix:
        """The transforms of the pilot margins and the least squares coefficients."""
        _, n_vars, n_regressors = self.batch.regressors.shape
        return np.zeros((n_vars, self.n_theta + n_regressors))

    def reordered(self, columns: Sequence[int]) -> Self:
        splines = tuple(self.splines[column] for column in columns) if self.splines else ()
        return type(self)(self.batch.columns(columns), splines)

    def encoded(self, transforms: Matrix | None) -> Batch:
        """The batch as z."""
        if not self.batch.cells.has_intervals:
            return Batch.of(self.at(transforms).rows)
        return Batch.of(self.at(transforms).rows, self.batch.between(self.of_ends.at(transforms).rows))

    @cached_property
    def of_ends(self) -> Self:
        return type(self)(self.batch.ends(), self.splines)

    def at(self, transforms: Matrix | None) -> "Encoded":
        """None stands for the `origin`."""
        theta, delta = np.hsplit(self.origin if transforms is None else transforms, [self.n_theta])
        errors = self.batch.errors(delta)
        if not self.splines:
            return Encoded(self, errors, 0.0)
        basis = self._locate(errors) if delta.size else self._basis
        return _Curved.of(self, basis, theta)

    @cached_property
    def stacked(self) -> "_Stacked":
        return _Stacked(self.splines)

    @cached_property
    def _basis(self) -> SplineBasis:
        return self._locate(self.batch.rows)

    def _locate(self, errors: Matrix) -> SplineBasis:
        return SplineBasis.of([spline.knots for spline in self.splines], np.nan_to_num(errors))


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
class Encoded:
    """z (n_rows, n_vars) under some transforms. `value` is the log Jacobian plus their log prior."""

    encoder: Encoder
    rows: Matrix
    value: float

    def gradient(self, d_rows: Matrix) -> Matrix:
        """The gradient in the transforms of `value` + f(z), given the gradient of f."""
        d_delta: Matrix = -np.einsum("riq,ri->iq", self.encoder.batch.regressors, d_rows)
        return d_delta

    def curvature(self, precision: Matrix) -> Matrix:
        """The Gauss-Newton curvature in the flattened transforms, if z were Gaussian with this precision."""
        jacobian, own = self._linearised()
        n_rows, _, n_transform = jacobian.shape
        flat = (jacobian * self.encoder.batch.known[:, :, None]).reshape(n_rows, -1)
        matrix: Matrix = flat.T @ flat * np.kron(precision, np.ones((n_transform, n_transform))) + block_diag(
            *own
        )
        matrix += np.diag(np.diag(matrix) == 0)  # padding, which has no gradient
        return matrix

    def _linearised(self) -> tuple[Stack, Stack]:
        """dz / d transforms (n_rows, n_vars, n_transform), and the curvature of `value` for each column."""
        _, n_vars, n_transform = self.encoder.batch.regressors.shape
        return -self.encoder.batch.regressors, np.zeros((n_vars, n_transform, n_transform))


@dataclass(frozen=True)
class _Curved(Encoded):
    """The same, with margins."""

    curve: SplineValues
    rates: Vector  # the derivatives of the knots' slopes in their logs
    pull: Vector  # minus the log prior's gradient in the log slopes

    @classmethod
    def of(cls, encoder: Encoder, basis: SplineBasis, theta: Matrix) -> Self:
        stacked = encoder.stacked
        log_slopes = stacked.pilot + np.einsum("kd,kd->k", stacked.directions, theta[stacked.column])
        slopes, rates = bounded_slopes(log_slopes, stacked.log_cap)
        curve, pull = basis.at(slopes, stacked.extend), stacked.precision @ log_slopes
        rows = np.where(encoder.batch.known, curve.z.reshape(encoder.batch.rows.shape), np.nan)
        value = np.log(curve.slope) @ encoder.batch.is_point.ravel() - log_slopes @ pull / 2
        return cls(encoder, rows, float(value), curve, rates, pull)

    def gradient(self, d_rows: Matrix) -> Matrix:
        stacked, curve, d_z = self.encoder.stacked, self.curve, d_rows.ravel()
        is_point = self.encoder.batch.is_point.ravel()
        d_log_slopes = self.rates * curve.backward(d_z, is_point) - self.pull
        d_theta: Matrix = np.add.reduceat(stacked.directions * d_log_slopes[:, None], stacked.firsts)
        if not self.encoder.batch.regressors.size:
            return d_theta
        d_errors = d_z * curve.slope + is_point * curve.log_bend()
        return np.hstack([d_theta, super().gradient(d_errors.reshape(d_rows.shape))])

    def _linearised(self) -> tuple[Stack, Stack]:
        encoder, curve, by_cell = self.encoder, self.curve, (*self.rows.shape, -1)
        of_theta = curve.forward(encoder.stacked.directions * self.rates[:, None])
        d_z, d_log_slope = (
            np.concatenate(
                [first.reshape(by_cell), -in_x.reshape(by_cell) * encoder.batch.regressors], axis=2
            )
            for first, in_x in zip(of_theta, (curve.slope, curve.log_bend()), strict=True)
        )
        by_column = (d_log_slope * encoder.batch.known[:, :, None]).transpose(1, 0, 2)
        own = by_column.mT @ by_column
        own[:, : encoder.n_theta, : encoder.n_theta] += np.eye(
            encoder.n_theta
        )  # the directions whiten the prior
        return d_z, own
