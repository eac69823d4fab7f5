"""Linear maps under which a posterior is nearer a standard normal, so that a sampler takes long steps."""

from collections.abc import Callable, Sequence

import numpy as np

from fmog_cli.arrays import Matrix, Vector

LogDensity = Callable[[Vector], tuple[float, Vector]]

_STEP = 1e-6
_LEAST_CURVATURE = 1.0  # so no direction starts out wider than the priors are
_HELD_DRAWS = 10.0  # the weight of the map so far, against new draws


def from_curvature(log_density: LogDensity, position: Vector) -> Matrix:
    """L, where inv(L L') is minus the Hessian, by differences of the gradient."""
    gradient, hessian = log_density(position)[1], np.zeros((len(position),) * 2)
    for row, step in zip(hessian, _STEP * np.eye(len(position)), strict=True):
        value, moved = log_density(position + step)
        row[:] = (moved - gradient) / _STEP if value > -np.inf else -step / _STEP**3
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / -2)
    root: Matrix = directions / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
    return root


def from_draws(root: Matrix, positions: Sequence[Matrix], gradients: Sequence[Matrix]) -> Matrix:
    """A better `root`, given each chain's positions and gradients (n_draws, size).

    A Gaussian's covariance S has S cov(gradients) S = cov(positions). Solving that for S needs far fewer
    draws than their covariance alone does.
    """
    spread = _scatter([np.asarray(np.linalg.solve(root, own.T).T, np.float64) for own in positions])
    half = _power(_scatter([own @ root for own in gradients]), 0.5)
    return root @ np.linalg.solve(half, _power(half @ spread @ half, 0.25))


def _scatter(chains: Sequence[Matrix]) -> Matrix:
    """Around each chain's own mean, since chains may number their levels differently."""
    centred = np.vstack([own - own.mean(axis=0) for own in chains])
    scatter: Matrix = centred.T @ centred + _HELD_DRAWS * np.eye(centred.shape[1])
    return scatter


def _power(matrix: Matrix, exponent: float) -> Matrix:
    values, vectors = np.linalg.eigh(matrix)
    power: Matrix = vectors * np.maximum(values, 1e-14 * values[-1]) ** exponent @ vectors.T
    return power
