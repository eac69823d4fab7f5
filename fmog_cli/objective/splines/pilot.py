"""The family of margins that a column may take, which its own values settle before any joint fit.

A margin's log slopes at the knots have a Gaussian prior around a constant, which is no transform. It is the
sum of a smooth curve and a random walk. The walk's variance is chosen for each column by its evidence, in
a pilot fit that makes the column standard normal, so a spiky column gets a rough margin and no other does.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import eigh, inv, null_space
from scipy.special import ndtr, ndtri

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.margin import Margin
from fmog_cli.objective.floor import WIDEST_BIN
from fmog_cli.objective.splines.basis import TAIL, SplineBasis
from fmog_cli.optimize.linear_solvers import dense_solver

_HEADROOM = 1.5  # how much steeper than the pilot a joint fit may make a margin
_SHARPNESS = 4.0  # of the soft bound on the slopes

_SMOOTH_SD, _SMOOTH_REACH = 0.5, 2.0  # of the curve, whose reach is in normal scores
_USUAL_ROUGHNESS, _USUAL_WEIGHT = 0.1, 0.3  # a weak prior on the walk's variance over all the knots
_ROUNDS, _STEPS = 6, 20
_GROUPS = 8  # of neighbouring values in each piece, for which their mean stands in the pilot fit
_PER_ROOT_ROW, _MOST_KNOTS = 2.0, 48
_ROWS_IN_A_TAIL = 3
_TAIL_EMPHASIS = 0.15  # knots are even in quantile plus this much of the normal score
_GRADE = 4  # how many times its neighbour's length a piece may have
_FINEST = 1e-9  # of the column's standard deviation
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

    @property
    def is_identity(self) -> bool:
        return bool(self.pilot[0] == _FAR)

    def through(self, margin: Margin) -> Self:
        """The family moved so that theta = 0 gives this `margin`, which has its knots."""
        slopes = margin.slopes
        log_cap = max(self.log_cap, np.log(slopes.max()) + 1e-9)
        room = np.log(np.expm1(_SHARPNESS * (log_cap - np.log(slopes))))
        heights = self.heights + (margin.origin - self.heights[0] @ slopes) * slopes / (slopes @ slopes)
        return replace(self, heights=heights, log_cap=log_cap, pilot=log_cap - room / _SHARPNESS)

    def pilot_slopes(self, x: Vector) -> Vector:
        return self.margin(np.zeros(self.directions.shape[1])).slope(x)

    def margin(self, theta: Vector) -> Margin:
        slopes, _ = bounded_slopes(self.pilot + self.directions @ theta, self.log_cap)
        return Margin(
            self.knots, slopes, float(self.heights[0] @ slopes), (TAIL / slopes[0], TAIL / slopes[-1])
        )


def bounded_slopes(log_slopes: Vector, log_cap: float | Vector) -> tuple[Vector, Vector]:
    """The slopes, all under the cap, and their derivatives in `log_slopes`."""
    room = _SHARPNESS * (log_cap - log_slopes)
    softplus = np.maximum(room, 0) + np.log1p(np.exp(-np.abs(room)))
    slopes = np.exp(log_cap - softplus / _SHARPNESS)
    return slopes, slopes * np.exp(room - softplus)


def rate_growth(slopes: Matrix, rates: Matrix) -> Matrix:
    """The derivative in the log slopes of the log of those derivatives, which is negative near the cap."""
    return (1 + _SHARPNESS) * rates / slopes - _SHARPNESS


def fit_spline(
    values: Vector, weights: Vector, step: float, n_directions: int, knots: Vector | None = None
) -> Spline:
    """The family for a standardised column's known `values`, which were recorded in multiples of `step`."""
    values, weights = _untied(values, weights, step)
    knots = _knots(values, step) if knots is None else knots
    n_knots = len(knots)
    trapezia = (np.eye(n_knots - 1, n_knots) + np.eye(n_knots - 1, n_knots, 1)) * np.diff(knots)[:, None] / 2
    heights = np.cumsum(np.pad(trapezia, ((1, 0), (0, 0))), axis=0)
    points, counts = _grouped(values, weights, knots)
    inside = SplineBasis.of(np.clip(points, knots[0], knots[-1])[:, None], [0], [knots])
    of_slopes = inside.forward(np.ones((1, n_knots)), np.eye(n_knots)[None], heights[None])[0][:, 0, :-1]
    heights -= counts @ of_slopes / counts.sum()  # so that the slopes barely move the mean of z

    pilot = _Pilot(SplineBasis.of(points[:, None], [0], [knots]), counts, heights, np.log(WIDEST_BIN / step))
    below = np.append(0, weights.cumsum())[np.searchsorted(values, knots)]
    log_slopes, precision = pilot.fit(ndtri((below + 0.5) / (counts.sum() + 1)))
    _, information, of_scale = pilot.derivatives(log_slopes)
    free = null_space(of_scale[None])  # the pool's variances set the scale of z, so no direction changes it
    directions = free @ eigh(free.T @ information @ free, free.T @ precision @ free)[1][:, ::-1]
    directions = np.pad(directions, ((0, 0), (0, n_directions)))[:, :n_directions]
    steepest = bounded_slopes(log_slopes, pilot.log_cap)[0].max()
    return Spline(
        knots, heights, min(pilot.log_cap, np.log(_HEADROOM * steepest)), precision, log_slopes, directions
    )


def _untied(values: Vector, weights: Vector, step: float) -> tuple[Vector, Vector]:
    """Sorted, with each tie spread evenly over its rounding bin, and their weights."""
    order = np.argsort(values, kind="stable")
    values = values[order]
    firsts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    counts = np.diff(firsts, append=len(values))
    rank = np.arange(len(values)) - firsts.repeat(counts)
    spread = values + step * ((rank + 0.5) / counts.repeat(counts) - 0.5)
    again = np.argsort(spread, kind="stable")
    return spread[again], weights[order[again]]


def _knots(values: Vector, step: float) -> Vector:
    """Knots near quantiles of the standardised `values`.

    Knots are whole steps apart, so that no margin can be steep at every recorded value and flat between.
    """
    step = max(step, _FINEST)
    reach = -ndtri(min(_ROWS_IN_A_TAIL / len(values), 0.15))
    scores = np.linspace(-reach, reach, 400)
    arc = ndtr(scores) + _TAIL_EMPHASIS * scores
    count = min(round(_PER_ROOT_ROW * np.sqrt(len(values))), _MOST_KNOTS)
    quantiles = np.quantile(values, np.interp(np.linspace(arc[0], arc[-1], count), arc, ndtr(scores)))
    lattice = np.round(quantiles / step)
    return step * _graded(np.union1d(lattice, max(lattice[-1], lattice[0] + 1)))


def _graded(lattice: Vector) -> Vector:
    """Halve the pieces that are far longer than a neighbour, so that a slope can fall at a spike's edge."""
    while True:
        gaps = np.pad(np.diff(lattice), 1, constant_values=np.inf)
        long = np.flatnonzero(gaps[1:-1] > _GRADE * np.minimum(gaps[:-2], gaps[2:]))
        if not len(long) or len(lattice) > 2 * _MOST_KNOTS:
            return lattice
        lattice = np.union1d(lattice, (lattice[long] + lattice[long + 1]) // 2)


def _grouped(values: Vector, weights: Vector, knots: Vector) -> tuple[Vector, Vector]:
    """The means and the weights of runs of the sorted `values`, none of which crosses a knot."""
    ends = np.concatenate([[0], values.searchsorted(knots), [len(values)]])
    cuts = np.unique(ends[:-1, None] + np.diff(ends)[:, None] * np.arange(_GROUPS + 1) // _GROUPS)
    counts = np.add.reduceat(weights, cuts[:-1])
    return np.add.reduceat(values * weights, cuts[:-1]) / counts, counts


@dataclass(frozen=True)
class _Pilot:
    """The likelihood of one column when T(x), less its mean, is standard normal."""

    basis: SplineBasis
    counts: Vector  # of the values that each of its points stands for
    heights: Matrix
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
        d_slopes, d_heights = np.diag(rates)[None], (self.heights * rates)[None]
        d_z, d_log_slope = (d[:, 0, :-1] for d in self.basis.forward(slopes[None], d_slopes, d_heights))
        d_z -= self.counts @ d_z / self.counts.sum()
        of_scale = (self.counts * self._curve(slopes)[0]) @ d_z
        jacobian = (np.array([d_z, d_log_slope]) * np.sqrt(self.counts)[:, None]).reshape(-1, len(slopes))
        return self.counts @ d_log_slope - of_scale, jacobian.T @ jacobian, of_scale

    def _curve(self, slopes: Vector) -> tuple[Vector, Vector]:
        """T less its mean, and log T'."""
        everywhere = np.ones(self.basis.rows.shape)
        z, log_slope = self.basis.at(slopes[None], (self.heights @ slopes)[None], everywhere)
        return z[:, 0] - self.counts @ z[:, 0] / self.counts.sum(), log_slope[:, 0]

    def _maximise(self, log_slopes: Vector, precision: Matrix) -> tuple[Vector, Matrix]:
        def log_posterior(point: Vector) -> float:
            z, log_slope = self._curve(bounded_slopes(point, self.log_cap)[0])
            return float(self.counts @ (log_slope - z**2 / 2) - point @ precision @ point / 2)

        value, enough = log_posterior(log_slopes), 1e-2
        for _ in range(_STEPS):
            gradient, curvature, _ = self.derivatives(log_slopes)
            gradient, curvature = gradient - precision @ log_slopes, curvature + precision
            step, before = dense_solver(curvature)(gradient), value
            step /= max(np.abs(step).max() / 2, 1)
            while gradient @ step > enough and (value := log_posterior(log_slopes + step)) < before:
                step /= 2
            if gradient @ step <= enough:
                break
            log_slopes = log_slopes + step
        return log_slopes, curvature
