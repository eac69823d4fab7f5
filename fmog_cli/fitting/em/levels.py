"""The levels of a clique y, given regressors x, and the M-step that fits them.

    p(y | x) = sum_k sum_s weights[s, k] N(y; means[k] + slopes[k] x, SCALES[s] covariances[k])

The second scale gives each level heavy tails. The prior adds some rows to each level, with the levels' mean
slopes and the harmonic mean of their covariances, which the narrowest levels rule.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Stack, Vector

SCALES = 1.0, 3.0

_SCALE_ROWS = np.array([[7.5], [2.5]])  # that the prior adds to each scale of a level
_FEWEST_ROWS = 1.5  # that keep a level alive, so that none describes one row
_CENTRAL_ROWS = 0.1  # that hold a category's mean, which would drift off in a level that has no other
_ABOVE_FLOOR = 1.1  # the least variance, over the floor's
_SEED_VARIANCE = 0.5
_SLOPE_STEPS = 4


class Moments(NamedTuple):
    """What the E-step adds up over the rows v = (y, x, 1), given each one's posterior q."""

    mass: Matrix  # (n_scales, n_levels), sum q
    products: Stack  # (n_levels, len(v), len(v)), sum q v v' / scale
    counts: Matrix  # (n_levels, n_flags), sum q flags


class Size(NamedTuple):
    """How many levels a fit starts with, and its prior.

    That is worth `strength` rows to each level. The ridges are rows in all, which have no correlations.
    """

    n_levels: int
    strength: float
    ridge: float
    category_ridge: float
    has_tails: bool = True
    tallies: bool = False  # whether columns with many categories get `Tallies`, which rule out tails


class Shape(NamedTuple):
    """What the levels must obey."""

    joined: Mask  # (size, n_regressors), where a slope may be other than zero
    floor: Vector  # (size,)
    is_category: Mask  # (size,)


@dataclass(frozen=True)
class Levels:
    weights: Matrix  # (n_scales, n_levels)
    means: Matrix  # (n_levels, size)
    slopes: Stack  # (n_levels, size, n_regressors)
    covariances: Stack  # (n_levels, size, size)
    counts: Matrix  # as in `Moments`

    @classmethod
    def seeded(cls, means: Matrix, slopes: Matrix, counts: Matrix, *, has_tails: bool) -> Self:
        """Round levels of equal weight, which have the same `slopes`."""
        n_levels, size = means.shape
        weights = np.tile(_SCALE_ROWS * [[1], [has_tails]], n_levels)
        alike = (np.tile(each, (n_levels, 1, 1)) for each in (slopes, _SEED_VARIANCE * np.eye(size)))
        return cls(weights / weights.sum(), means, next(alike), next(alike), counts)

    def quadratics(self) -> tuple[Matrix, Stack]:
        """h and A, for which log p(y, s, k | x) = h[s, k] - v' A[k] v / (2 SCALES[s]) at v = (y, x, 1)."""
        inverse = np.linalg.inv(np.linalg.cholesky(self.covariances))
        whiten = np.concatenate([inverse, -inverse @ self.slopes, -inverse @ self.means[:, :, None]], axis=2)
        log_norms = np.log(np.einsum("kii->ki", inverse)).sum(axis=1)
        widths = self.means.shape[1] / 2 * np.log(2 * np.pi * np.array(SCALES))
        with np.errstate(divide="ignore"):
            return np.log(self.weights) + log_norms - widths[:, None], whiten.mT @ whiten

    def predictive(self, floor: Vector, n_rows: float, n_fitted: int) -> Stack:
        """The covariances of new rows, (n_scales, n_levels, size, size). The `floor` is never scaled.

        They allow for the error in each level's mean, and in `n_fitted` slopes that the levels share.
        """
        error = 2 / np.maximum(n_rows * self.weights.sum(axis=0), 4) + n_fitted / (n_rows + n_fitted)
        scales: Stack = np.outer(SCALES, 1 + error)[:, :, None, None]
        return np.diag(floor) + scales * (self.covariances - np.diag(floor))


def maximise(old: Levels, quadratics: Stack, moments: Moments, prior: Size, shape: Shape) -> Levels:
    """The M-step, from the `old` levels and their `quadratics`."""
    n_rows, size = moments.mass.sum(axis=0), len(shape.floor)
    alive = n_rows >= min(_FEWEST_ROWS, n_rows.max())
    mass, products, n_rows = moments.mass[:, alive], moments.products[alive], n_rows[alive]
    slopes, precisions = old.slopes[alive], quadratics[alive, :size, :size]
    centres = products[:, :-1, -1] / products[:, -1:, -1]
    scatters = products[:, :-1, :-1] - centres[:, :, None] * products[:, None, -1, :-1]
    total, shares = n_rows.sum(), n_rows / n_rows.sum()

    ridge = np.where(shape.is_category, prior.category_ridge, prior.ridge)
    kept, y = np.append(total / (total + ridge), np.ones(slopes.shape[2])), np.arange(size)
    variances = np.where(shape.is_category, n_rows[:, None], scatters[:, y, y])  # a category's is held near 1
    scatters *= np.sqrt(np.outer(kept, kept))
    scatters[:, y, y] += (1 - kept[:size]) * variances

    of_x = np.vstack([np.einsum("k,kij->ij", shares, slopes), np.eye(slopes.shape[2])])
    typical = of_x @ (scatters[:, size:, size:].sum(axis=0) / total + 1e-6 * of_x[size:]) @ of_x.T
    typical[:size, :size] += np.linalg.inv(np.einsum("k,kij->ij", shares, precisions))
    strength = prior.strength if len(shares) > 1 else 1e-3
    joint = (scatters + strength * typical) / (n_rows + strength)[:, None, None]

    if slopes.size:
        slopes = _improved(slopes, joint, precisions, old.covariances[alive], shape.joined)
    to_errors = np.concatenate([np.broadcast_to(np.eye(size), precisions.shape), -slopes], axis=2)
    means = np.einsum("kij,kj->ki", to_errors, centres)
    means *= 1 - shape.is_category * (_CENTRAL_ROWS / (n_rows + _CENTRAL_ROWS))[:, None]
    scale_rows = _SCALE_ROWS * (old.weights[:, :1] > 0)
    weights = (n_rows + 1) * (mass + scale_rows) / (n_rows + scale_rows.sum())
    covariances = _above(to_errors @ joint @ to_errors.mT, _ABOVE_FLOOR * shape.floor)
    return Levels(weights / weights.sum(), means, slopes, covariances, moments.counts[alive])


def _improved(slopes: Stack, joint: Stack, precisions: Stack, covariances: Stack, joined: Mask) -> Stack:
    """By conjugate gradients towards generalised least squares, given the `joint` covariances of (y, x)."""
    size = len(joined)
    of_x = joint[:, size:, size:]
    inverse, residual = np.linalg.inv(of_x), joined * (precisions @ (joint[:, :size, size:] - slopes @ of_x))
    direction, before = np.zeros(slopes.shape), np.full(1, np.inf)
    for _ in range(1 if joined.all() else _SLOPE_STEPS):
        step = joined * (covariances @ residual @ inverse)
        left = np.einsum("kij,kij->k", residual, step)[:, None, None] + 1e-200
        direction, before = step + left / before * direction, left
        change = joined * (precisions @ direction @ of_x)
        length = left / (np.einsum("kij,kij->k", direction, change)[:, None, None] + 1e-100)
        slopes, residual = slopes + length * direction, residual - length * change
    return slopes


def _above(covariances: Stack, floor: Vector) -> Stack:
    """The likeliest covariances that exceed the floor in every direction."""
    try:
        np.linalg.cholesky(covariances - np.diag(floor))  # which is far quicker
    except np.linalg.LinAlgError:
        unit = np.sqrt(np.outer(floor, floor))
        variances, directions = np.linalg.eigh(covariances / unit)
        covariances = directions * np.maximum(variances, 1)[:, None, :] @ directions.mT * unit
    return covariances
