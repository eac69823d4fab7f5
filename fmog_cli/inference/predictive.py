"""The distribution of one column's error in each of some rows, given their known cells."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.margin import Margin

_PANELS = np.array([-12, -7, -4, -2, 0, 2, 4, 7, 12.0])  # in standard deviations
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_GAUSSIANS_AT_ONCE = 512


@dataclass(frozen=True)
class Predictive:
    """The error is centre + scale x, and z = T(x) is a mixture of Gaussians. Arrays are (n_rows, n_configs).

    T is the `margin`, or else the identity.
    """

    weights: Matrix
    means: Matrix
    sds: Matrix
    margin: Margin | None
    centre: float
    scale: float

    def moments(self) -> tuple[Vector, Vector]:
        """The mean and the standard deviation, each (n_rows,)."""
        means, variances = self.means, self.sds**2
        if self.margin:
            means, variances = np.zeros((2, *means.shape))
            live = np.nonzero(self.weights)
            for first in range(0, len(live[0]), _GAUSSIANS_AT_ONCE):
                at = tuple(axis[first : first + _GAUSSIANS_AT_ONCE] for axis in live)
                means[at], variances[at] = _undone_moments(self.margin, self.means[at], self.sds[at])
        mean, sd = _mixture_moments(self.weights, means, variances)
        return self.centre + self.scale * mean, self.scale * sd

    def cdf(self, errors: Vector) -> Vector:
        x = (errors - self.centre) / self.scale
        return self._latent_cdf(self.margin.apply(x) if self.margin else x, np.arange(len(x)))

    def quantile(self, probability: float) -> Vector:
        """(n_rows,). T keeps quantiles, and Chebyshev's inequality brackets those of z."""

        def excess(z: Vector, rows: Indices) -> Vector:
            """On the normal scale, where it is nearly linear."""
            return ndtri(np.clip(self._latent_cdf(z, rows), 1e-300, 1 - 1e-16)) - ndtri(probability)

        mean, sd = _mixture_moments(self.weights, self.means, self.sds**2)
        reach = sd / np.sqrt(min(probability, 1 - probability)) + 1e-12 * np.abs(mean)
        bracket, rows = (mean - reach, mean + reach), np.arange(len(mean))
        z: Vector = find_root(excess, bracket, args=(rows,), tolerances={"fatol": 1e-10}).x
        return self.centre + self.scale * (self.margin.undo(z) if self.margin else z)

    def _latent_cdf(self, z: Vector, rows: Indices) -> Vector:
        below = ndtr((z[:, None] - self.means[rows]) / self.sds[rows])
        probabilities: Vector = np.minimum(np.vecdot(self.weights[rows], below), 1.0)
        return probabilities


def _mixture_moments(weights: Matrix, means: Matrix, variances: Matrix) -> tuple[Vector, Vector]:
    """The mean and standard deviation of each row's mixture."""
    mean = np.vecdot(weights, means)
    return mean, np.sqrt(np.vecdot(weights, variances + (means - mean[:, None]) ** 2))


def _undone_moments(margin: Margin, means: Vector, sds: Vector) -> tuple[Vector, Vector]:
    """The mean and variance of inv(T)(z) for each Gaussian z, by Gauss-Legendre on panels split at knots."""
    bends = np.append(margin.heights, margin.apply(np.array(margin.bounds)))
    knots = np.clip((bends - means[:, None]) / sds[:, None], _PANELS[0], _PANELS[-1])
    edges = np.sort(np.column_stack([knots, np.tile(_PANELS, (len(means), 1))]))
    gaussian, panel = np.nonzero(np.diff(edges))
    left, right = edges[gaussian, panel, None], edges[gaussian, panel + 1, None]
    t = (left + right) / 2 + (right - left) / 2 * _NODES
    masses, medians = (right - left) * _WEIGHTS * np.exp(-t * t / 2), margin.undo(means)
    x = margin.undo(means[gaussian, None] + sds[gaussian, None] * t) - medians[gaussian, None]
    total, first, second = (np.bincount(gaussian, np.vecdot(masses, f)) for f in (np.ones_like(x), x, x * x))
    return medians + first / total, np.maximum(second / total - (first / total) ** 2, 0)
