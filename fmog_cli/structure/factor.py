"""A few features whose inner products reproduce a column's Gaussian kernel."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from fmog_cli.arrays import Indices, Matrix, Vector

TOLERANCE = 1e-10


def gaussian_kernel(x: Vector, y: Vector) -> Matrix:
    """K_ij = exp(-(x_i - y_j)^2 / 2), of shape (len(x), len(y))."""
    kernel: Matrix = np.subtract.outer(x, y)
    kernel *= kernel
    kernel *= -0.5
    return np.exp(kernel, out=kernel)


@dataclass(frozen=True)
class KernelFactor:
    """g(x) = inv(L) k(pivots, x) - mean, so that g(x_i) . g(x_j) is the centred kernel (H K H)_ij."""

    pivots: Vector  # (rank,)
    whitener: Matrix  # (rank, rank): inv(L), where L L' is the kernel among the pivots
    mean: Vector  # (rank,)

    def features(self, x: Vector) -> Matrix:
        """g(x), of shape (rank, len(x))."""
        features = self.whitener @ gaussian_kernel(self.pivots, x)
        features -= self.mean[:, None]
        return features


def factorise(values: Vector, counts: Indices) -> KernelFactor:
    """K = G'G + E with every |E_ij| <= TOLERANCE, by pivoted incomplete Cholesky.

    `values` are a column's distinct values and `counts` how often each occurs. Each step adds the
    row of G for the value that is so far reproduced worst, so the rank grows with the column's
    range and not with its length.
    """
    rows: list[Vector] = []
    pivots: list[int] = []
    residual = np.ones_like(values)
    while residual[pivot := int(residual.argmax())] > TOLERANCE:
        row = gaussian_kernel(values[[pivot]], values)[0]
        for earlier in rows:
            row -= earlier[pivot] * earlier
        row /= np.sqrt(residual[pivot])
        residual -= row**2
        rows.append(row)
        pivots.append(pivot)
    lower = np.column_stack([row[pivots] for row in rows])
    whitener = np.asarray(solve_triangular(lower, np.eye(len(rows)), lower=True), dtype=np.float64)
    mean = np.array([row @ counts for row in rows]) / counts.sum()
    return KernelFactor(values[pivots], whitener, mean)
