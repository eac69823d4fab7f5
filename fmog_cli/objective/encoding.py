"""The invertible transform in front of the engine, as a function of its parameters.

    x_i = rows_i - regressors_i . delta_i        z_i = T_i(x_i; theta_i)

`transforms` (n_vars, n_transform) has a row (theta_i, delta_i) for each column. The engine's gradient in z
gives the gradient in them, so margins and coefficients are fitted jointly with the mixture.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.splines.basis import SplineBasis, padded
from fmog_cli.objective.splines.pilot import Spline, bounded_slopes, rate_growth
from fmog_cli.optimize.linear_solvers import times
from fmog_cli.parallel import consecutive

_ROWS_AT_ONCE = 512  # for the curvature, whose Jacobian is far larger than the table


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
        batch, rows = self.batch, self.at(transforms).rows
        cells = batch.between(self.of_ends.at(transforms).rows) if batch.cells.has_intervals else None
        return replace(Batch.of(rows, cells), weights=batch.weights, patterns=batch.patterns)

    @cached_property
    def of_ends(self) -> Self:
        return type(self)(self.batch.ends(), self.splines)

    def at(self, transforms: Matrix | None) -> "Encoded":
        """None stands for the `origin`."""
        transforms = self.origin if transforms is None else transforms
        theta, delta = transforms[:, : self.n_theta], transforms[:, self.n_theta :]
        errors = self.batch.errors(delta)
        if not self.curved:
            return Encoded(self, errors, 0.0)
        return _Curved.of(self, self._locate(errors) if delta.size else self._basis, theta)

    @cached_property
    def curved(self) -> list[int]:
        """The columns whose margin is not the identity."""
        return [column for column, spline in enumerate(self.splines) if not spline.is_identity]

    @cached_property
    def moving(self) -> Indices:
        """The columns whose transforms can do anything."""
        _, n_vars, n_regressors = self.batch.regressors.shape
        return np.arange(n_vars) if n_regressors else np.array(self.curved, dtype=np.int64)

    @cached_property
    def stacked(self) -> "_Stacked":
        return _Stacked([self.splines[column] for column in self.curved])

    @cached_property
    def _basis(self) -> SplineBasis:
        return self._locate(self.batch.rows)

    def _locate(self, errors: Matrix) -> SplineBasis:
        return SplineBasis.of(errors, self.curved, [self.splines[column].knots for column in self.curved])


class _Stacked:
    """The fields of several splines, with a first axis for the spline."""

    def __init__(self, splines: Sequence[Spline]) -> None:
        self.log_cap = np.array([[spline.log_cap] for spline in splines])
        self.pilot = padded([spline.pilot for spline in splines])
        self.directions = padded([spline.directions for spline in splines])
        self.precision = padded([spline.precision for spline in splines])
        self.heights = padded([spline.heights for spline in splines])


class Backward(NamedTuple):
    """A gradient in the transforms, and the curvature in each knot's log slope that Gauss-Newton leaves out.

    That part is large where a slope presses on its cap, as those of tied columns do.
    """

    gradient: Matrix
    bends: Matrix | None = None


@dataclass(frozen=True)
class Encoded:
    """z (n_rows, n_vars) under some transforms. `value` is the log Jacobian plus their log prior."""

    encoder: Encoder
    rows: Matrix
    value: float

    def backward(self, d_rows: Matrix) -> Backward:
        """The gradient in the transforms of `value` + f(z), given the gradient of f."""
        gradient, regressors = self.encoder.origin, self.encoder.batch.regressors
        if regressors.size:
            gradient[:, self.encoder.n_theta :] = -np.einsum("riq,ri->iq", regressors, d_rows)
        return Backward(gradient)

    def curvature(self, precision: Matrix, bends: Matrix | None) -> Matrix:
        """The Gauss-Newton curvature in the `moving` columns' transforms, if z had this precision."""
        moving, n_transform = self.encoder.moving, self.encoder.origin.shape[1]
        size, of_knots = len(moving) * n_transform, self._knot_curvature(bends)
        matrix = np.zeros((size, size))
        for rows in consecutive(len(self.rows), _ROWS_AT_ONCE):
            roots = np.sqrt(self.encoder.batch.weights[rows])
            d_z, of_value = self._linearised(rows, roots)
            flat = d_z.reshape(len(d_z), size) * roots[:, None]
            matrix += flat.T @ flat
            of_knots += of_value
        by_column = matrix.reshape(len(moving), n_transform, len(moving), n_transform)
        by_column *= precision[moving][:, None, moving, None]
        np.einsum("iaib->iab", by_column)[:] += of_knots
        return matrix

    def _knot_curvature(self, bends: Matrix | None) -> Stack:
        """For each moving column, that of the prior, which the directions whiten, and of the `bends`."""
        n_transform, theta = self.encoder.origin.shape[1], np.arange(self.encoder.n_theta)
        blocks = np.zeros((len(self.encoder.moving), n_transform, n_transform))
        blocks[:, theta, theta] = 1
        if bends is not None:
            directions = self.encoder.stacked.directions
            curved = self.encoder.moving.searchsorted(self.encoder.curved)
            blocks[curved, : len(theta), : len(theta)] += directions.mT * bends[:, None] @ directions
        return blocks

    def _linearised(self, rows: slice, roots: Vector) -> tuple[Stack, Stack | float]:
        """dz / d transforms (n_rows, n_moving, n_transform), and each column's curvature of log T'.

        `roots` are those of the rows' weights.
        """
        batch, moving = self.encoder.batch, self.encoder.moving
        d_delta = -batch.regressors[rows, moving] * batch.known[rows, moving, None]
        return np.pad(d_delta, ((0, 0), (0, 0), (self.encoder.n_theta, 0))), 0.0


@dataclass(frozen=True)
class _Curved(Encoded):
    """The same, with margins. The matrices have a row for each curved column, and a column for each knot."""

    basis: SplineBasis
    slopes: Matrix
    rates: Matrix  # the derivatives of the slopes in their logs
    pull: Matrix  # minus the log prior's gradient in the log slopes

    @classmethod
    def of(cls, encoder: Encoder, basis: SplineBasis, theta: Matrix) -> Self:
        stacked = encoder.stacked
        log_slopes = stacked.pilot + times(stacked.directions, theta[basis.columns])
        slopes, rates = bounded_slopes(log_slopes, stacked.log_cap)
        z, log_jacobian = basis.at(slopes, times(stacked.heights, slopes), encoder.batch.point_weights)
        log_jacobian *= encoder.batch.weights[:, None]
        pull = times(stacked.precision, log_slopes)
        return cls(
            encoder, z, float(log_jacobian.sum() - np.vdot(log_slopes, pull) / 2), basis, slopes, rates, pull
        )

    def backward(self, d_rows: Matrix) -> Backward:
        encoder, stacked = self.encoder, self.encoder.stacked
        d_slopes, d_heights, d_errors = self.basis.backward(self.slopes, encoder.batch.point_weights, d_rows)
        d_log_slopes = self.rates * (d_slopes + times(stacked.heights.mT, d_heights))
        gradient = super().backward(d_errors).gradient
        gradient[self.basis.columns, : encoder.n_theta] = times(
            stacked.directions.mT, d_log_slopes - self.pull
        )
        return Backward(gradient, np.maximum(-d_log_slopes * rate_growth(self.slopes, self.rates), 0))

    @cached_property
    def _changes(self) -> tuple[Stack, Stack]:
        """The derivatives in theta of the slopes and the heights."""
        d_slopes = self.encoder.stacked.directions * self.rates[:, :, None]
        return d_slopes, self.encoder.stacked.heights @ d_slopes

    def _linearised(self, rows: slice, roots: Vector) -> tuple[Stack, Stack | float]:
        changes = self.basis.take(rows).forward(self.slopes, *self._changes)
        d_z, d_log_slope = (change[:, :, :-1] for change in changes)
        if self.encoder.batch.regressors.size:
            d_z, _ = super()._linearised(rows, roots)
            curved, d_log_slope = self.basis.columns, np.zeros_like(d_z)
            d_errors = d_z[:, curved, self.encoder.n_theta :]
            for whole, change in zip((d_z, d_log_slope), changes, strict=True):
                whole[:, curved] = np.concatenate([change[:, :, :-1], change[:, :, -1:] * d_errors], axis=2)
        by_column = d_log_slope.transpose(1, 0, 2) * roots[:, None]
        return d_z, by_column.mT @ by_column
