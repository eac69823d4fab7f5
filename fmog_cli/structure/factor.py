"""A few features whose inner products reproduce a column's kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from fmog_cli.arrays import Matrix, Vector

TOLERANCE = 1e-10

_LEAST_VARIANCE = 1e-9  # an axis adds about its variance to a null statistic, whose mean is near 0.3


def gaussian_kernel(x: Vector, y: Vector) -> Matrix:
    """K_ij = exp(-(x_i - y_j)^2 / 2), of shape (len(x), len(y))."""
    kernel: Matrix = np.subtract.outer(x, y)
    kernel *= kernel
    kernel *= -0.5
    return np.exp(kernel, out=kernel)


@dataclass(frozen=True)
class KernelFactor:
    """g(x) = W k(pivots, x) - mean, so that g(x_i) . g(x_j) is the centred kernel (H K H)_ij."""

    pivots: Vector  # (n_pivots,)
    whitener: Matrix  # (rank, n_pivots) W
    mean: Vector  # (rank,)

    def features(self, x: Vector) -> Matrix:
        """g(x), of shape (rank, len(x))."""
        features = self.whitener @ gaussian_kernel(self.pivots, x)
        features -= self.mean[:, None]
        return features


@dataclass(frozen=True)
class LinearFactor:
    """g(x) = x - mean, for a column that is given as its features (n_rows, rank)."""

    mean: Vector  # (rank,)

    def features(self, x: Matrix) -> Matrix:
        """g(x), of shape (rank, len(x))."""
        return (x - self.mean).T


def factorise(points: Vector, weights: Vector) -> KernelFactor:
    """The factor for a column that has these `points`, each as often as its weight says.

    Of the principal axes of the Cholesky features, it keeps those that are not negligible. Their
    number hardly grows with the column's length.
    """
    rows, pivots = _incomplete_cholesky(points)
    shares = weights / weights.sum()
    mean = rows @ shares
    centred = rows - mean[:, None]
    variances, axes = np.linalg.eigh((centred * shares) @ centred.T)
    axes = axes[:, variances >= min(_LEAST_VARIANCE, variances[-1])]
    whitener = np.asarray(solve_triangular(rows[:, pivots], axes), dtype=np.float64).T
    return KernelFactor(points[pivots], whitener, mean @ axes)


def _incomplete_cholesky(points: Vector) -> tuple[Matrix, list[int]]:
    """G (n_pivots, n_points), with K = G'G + E and every |E_ij| <= TOLERANCE, and its pivots.

    Each step adds the row of G for the point that is so far reproduced worst.
    """
    rows, pivots, residual = np.empty((0, len(points))), [], np.ones_like(points)
    while residual[pivot := int(residual.argmax())] > TOLERANCE:
        row = gaussian_kernel(points[[pivot]], points) - rows[:, pivot] @ rows
        row /= np.sqrt(residual[pivot])
        residual -= row[0] ** 2
        rows = np.concatenate([rows, row])
        pivots.append(pivot)
    return rows, pivots
