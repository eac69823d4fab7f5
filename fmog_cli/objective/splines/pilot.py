"""The family of margins that a column may take, which its own values settle before any joint fit.

A margin's log slopes at the knots have a Gaussian prior around a constant, which is no transform. It is the
sum of a smooth curve and a random walk. The walk's variance is chosen for each column by its evidence, in
a pilot fit that makes the column standard normal, so a spiky column gets a rough margin and no other does.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, inv, null_space
from scipy.special import expit, ndtri

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.margin import Margin
from fmog_cli.objective.floor import WIDEST_BIN
from fmog_cli.objective.splines.basis import TAIL, SplineBasis
from fmog_cli.objective.splines.knots import place_knots

_HEADROOM = 1.5  # how much steeper than the pilot a joint fit may make a margin
_SHARPNESS = 4.0  # of the soft bound on the slopes

_SMOOTH_SD, _SMOOTH_REACH = 0.5, 2.0  # of the curve, whose reach is in normal scores
_USUAL_ROUGHNESS, _USUAL_WEIGHT = 0.1, 0.3  # a weak prior on the walk's variance over all the knots
_ROUNDS, _STEPS = 6, 20
_FAR = 1e4  # standard deviations, beyond any training row


@dataclass(frozen=True)
class Spline:
    """Margins with log slopes a = pilot + directions @ theta, softly bounded by `log_cap`."""

    knots: Vector  # (n_knots,)
    heights: Matrix  # (n_knots, n_knots), from the slopes to T at the knots
    log_cap: float
    precision: Matrix  # (n_knots, n_knots), of the prior on a
    pilot: Vector  # (n_knots,)
    directions: Matrix  # (n_knots, n_directions), those that the rows say most about first

    @classmethod
    def identity(cls, n_directions: int) -> Self:
        """T(x) = x, for a column that is to stay straight: its slopes are held at a cap of 1."""
        knots, none = np.array([-_FAR, _FAR]), np.zeros((2, 2))
        return cls(
            knots, np.outer(knots, [0.5, 0.5]), 0.0, none, np.full(2, _FAR), np.zeros((2, n_directions))
        )

    def margin(self, theta: Vector) -> Margin:
        slopes, _ = bounded_slopes(self.pilot + self.directions @ theta, self.log_cap)
        return Margin(
            self.knots, slopes, float(self.heights[0] @ slopes), (TAIL / slopes[0], TAIL / slopes[-1])
        )


def bounded_slopes(log_slopes: Vector, log_cap: float | Vector) -> tuple[Vector, Vector]:
    """The slopes, all under the cap, and their derivatives in `log_slopes`."""
    room = _SHARPNESS * (log_cap - log_slopes)
    slopes = np.exp(log_cap - np.logaddexp(0, room) / _SHARPNESS)
    return slopes, slopes * expit(room)


def fit_spline(values: Vector, step: float, n_directions: int) -> Spline:
    """The family for a standardised column's known `values`, which were recorded in multiples of `step`."""
    values = _untied(values, step)
    knots = place_knots(values, step)
    n_knots = len(knots)
    trapezia = (np.eye(n_knots - 1, n_knots) + np.eye(n_knots - 1, n_knots, 1)) * np.diff(knots)[:, None] / 2
    heights = np.cumsum(np.pad(trapezia, ((1, 0), (0, 0))), axis=0)
    basis, extend = SplineBasis.of([knots], values[:, None]), np.concatenate([np.eye(n_knots), heights])
    heights -= np.mean(basis.value @ extend, axis=0)  # so that the slopes barely move the mean of z

    pilot = _Pilot(basis, sparse.csr_array(extend), np.log(WIDEST_BIN / step))
    log_slopes, precision = pilot.fit(ndtri((np.searchsorted(values, knots) + 0.5) / (len(values) + 1)))
    _, information, of_scale = pilot.derivatives(log_slopes)
    free = null_space(of_scale[None])  # the pool's variances set the scale of z, so no direction changes it
    directions = free @ eigh(free.T @ information @ free, free.T @ precision @ free)[1][:, ::-1]
    directions = np.pad(directions, ((0, 0), (0, n_directions)))[:, :n_directions]
    steepest = bounded_slopes(log_slopes, pilot.log_cap)[0].max()
    return Spline(
        knots, heights, min(pilot.log_cap, np.log(_HEADROOM * steepest)), precision, log_slopes, directions
    )


def _untied(values: Vector, step: float) -> Vector:
    """Sorted, with each tie spread evenly over its rounding bin."""
    distinct, counts = np.unique(values, return_counts=True)
    rank = np.arange(len(values)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(np.repeat(distinct, counts) + step * ((rank + 0.5) / np.repeat(counts, counts) - 0.5))


@dataclass(frozen=True)
class _Pilot:
    """The likelihood of one column when T(x), less its mean, is standard normal."""

    basis: SplineBasis
    extend: sparse.csr_array
    log_cap: float

    def fit(self, scores: Vector) -> tuple[Vector, Matrix]:
        """The log slopes and their prior's precision, by MacKay's updates. `scores` are the knots'."""
        n_knots = len(scores)
        smooth = _SMOOTH_SD**2 * np.exp(-(((scores[:, None] - scores) / _SMOOTH_REACH) ** 2) / 2) + 25
        walk = np.minimum.outer(np.arange(n_knots), np.arange(n_knots)) / n_knots
        log_slopes, roughness = np.full(n_knots, min(self.log_cap, 0.0)), 1.0
        for _ in range(_ROUNDS):
            precision = inv(smooth + roughness * walk)
            log_slopes, curvature = self._maximise(log_slopes, precision)
            pull = precision @ log_slopes
            learnt = roughness * np.sum(
                walk * (precision - precision @ np.linalg.solve(curvature, precision))
            )
            roughness = (roughness**2 * float(pull @ walk @ pull) + _USUAL_WEIGHT * _USUAL_ROUGHNESS) / (
                learnt + _USUAL_WEIGHT
            )
        return log_slopes, precision

    def derivatives(self, log_slopes: Vector) -> tuple[Vector, Matrix, Vector]:
        """The gradient, the Gauss-Newton curvature, and the gradient of the sum of squares of z over 2."""
        slopes, rates = bounded_slopes(log_slopes, self.log_cap)
        curve = self.basis.at(slopes, self.extend)
        d_z, d_log_slope = curve.forward(np.diag(rates))
        d_z -= d_z.mean(axis=0)
        of_scale = curve.z @ d_z
        return d_log_slope.sum(axis=0) - of_scale, d_z.T @ d_z + d_log_slope.T @ d_log_slope, of_scale

    def _maximise(self, log_slopes: Vector, precision: Matrix) -> tuple[Vector, Matrix]:
        def log_posterior(point: Vector) -> float:
            curve = self.basis.at(bounded_slopes(point, self.log_cap)[0], self.extend)
            return float(
                np.log(curve.slope).sum() - (len(curve.z) * curve.z.var() + point @ precision @ point) / 2
            )

        for _ in range(_STEPS):
            gradient, curvature, _ = self.derivatives(log_slopes)
            gradient, curvature = gradient - precision @ log_slopes, curvature + precision
            step, before = np.linalg.solve(curvature, gradient), log_posterior(log_slopes)
            step /= max(np.abs(step).max() / 2, 1)
            while gradient @ step > 1e-2 and log_posterior(log_slopes + step) < before:
                step /= 2
            if gradient @ step <= 1e-2:
                break
            log_slopes = log_slopes + step
        return log_slopes, curvature
