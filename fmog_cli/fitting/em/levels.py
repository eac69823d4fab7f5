"""Many small levels of the leading clique y, given regressors x, and the M-step that fits them.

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
_FEWEST_ROWS = 0.5  # that keep a level alive
_ABOVE_FLOOR = 1.1  # the least variance, over the floor's
_SEED_VARIANCE = 0.1


class Moments(NamedTuple):
    """What the E-step adds up over the rows v = (y, x, 1), given each one's posterior q."""

    mass: Matrix  # (n_scales, n_levels), sum q
    products: Stack  # (n_levels, len(v), len(v)), sum q v v' / scale


@dataclass(frozen=True)
class Levels:
    weights: Matrix  # (n_scales, n_levels)
    means: Matrix  # (n_levels, size)
    slopes: Stack  # (n_levels, size, n_regressors)
    covariances: Stack  # (n_levels, size, size)

    @classmethod
    def seeded(cls, means: Matrix, slopes: Matrix) -> Self:
        """Round levels of equal weight, which have the same `slopes`."""
        n_levels, size = means.shape
        weights = np.tile(_SCALE_ROWS / _SCALE_ROWS.sum() / n_levels, n_levels)
        covariance = _SEED_VARIANCE * np.eye(size)
        return cls(weights, means, *(np.tile(each, (n_levels, 1, 1)) for each in (slopes, covariance)))

    def quadratics(self) -> tuple[Matrix, Stack]:
        """h and A, for which log p(y, s, k | x) = h[s, k] - v' A[k] v / (2 SCALES[s]) at v = (y, x, 1)."""
        inverse = np.linalg.inv(np.linalg.cholesky(self.covariances))
        whiten = np.concatenate([inverse, -inverse @ self.slopes, -inverse @ self.means[:, :, None]], axis=2)
        log_norms = np.log(np.einsum("kii->ki", inverse)).sum(axis=1)
        widths = self.means.shape[1] / 2 * np.log(2 * np.pi * np.array(SCALES))
        return np.log(self.weights) + log_norms - widths[:, None], whiten.mT @ whiten


def maximise(
    old: Levels, moments: Moments, strength: float, ridge: float, joined: Mask, floor: Vector
) -> Levels:
    """The M-step, with a prior worth `strength` rows. Slopes are zero where they are not `joined`.

    The rows' correlations lose the share `ridge`.
    """
    alive, size = moments.mass.sum(axis=0) > _FEWEST_ROWS, len(floor)
    mass, products, slopes = moments.mass[:, alive], moments.products[alive], old.slopes[alive]
    precisions, n_rows = np.linalg.inv(old.covariances[alive]), mass.sum(axis=0)
    centres = products[:, :-1, -1] / products[:, -1:, -1]
    scatters = products[:, :-1, :-1] - centres[:, :, None] * products[:, None, -1, :-1]

    scatters *= 1 - ridge * (1 - np.eye(scatters.shape[1]))
    shares = n_rows / n_rows.sum()
    of_x = np.vstack([np.tensordot(shares, slopes, 1), np.eye(slopes.shape[2])])
    typical = of_x @ of_x.T
    typical[:size, :size] += np.linalg.inv(np.tensordot(shares, precisions, 1))
    joint = (scatters + strength * typical) / (n_rows + strength)[:, None, None]

    slopes = _swept(slopes, joint, precisions, joined)
    to_errors = np.concatenate([np.broadcast_to(np.eye(size), precisions.shape), -slopes], axis=2)
    weights = (n_rows + 1) * (mass + _SCALE_ROWS) / (n_rows + _SCALE_ROWS.sum())
    means = np.einsum("kij,kj->ki", to_errors, centres)
    return Levels(weights / weights.sum(), means, slopes, _above(to_errors @ joint @ to_errors.mT, floor))


def _swept(slopes: Stack, joint: Stack, precisions: Stack, joined: Mask) -> Stack:
    """Generalised least squares for one regressor after another, given the covariances of (y, x)."""
    slopes, size = slopes.copy(), len(joined)
    for j in np.flatnonzero(joined.any(axis=0)):
        free, with_x = np.flatnonzero(joined[:, j]), joint[:, :, [size + j]]
        pull = precisions[:, free] @ (with_x[:, :size] - slopes @ with_x[:, size:])
        curvature = precisions[:, free[:, None], free] * with_x[:, [size + j]]
        slopes[:, free, j] += np.linalg.solve(curvature, pull)[:, :, 0]
    return slopes


def _above(covariances: Stack, floor: Vector) -> Stack:
    """The likeliest covariances that exceed the floor in every direction."""
    unit = np.sqrt(np.outer(floor, floor))
    variances, directions = np.linalg.eigh(covariances / unit)
    raised: Stack = directions * np.maximum(variances, _ABOVE_FLOOR)[:, None, :] @ directions.mT * unit
    return raised
