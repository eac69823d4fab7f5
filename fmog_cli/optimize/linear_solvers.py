"""Multiplying by the inverse of a positive definite curvature."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fmog_cli.arrays import Matrix, Stack, Vector

Preconditioner = Callable[[Vector], Vector]

_MOST_STEPS = 30
_LEFT = 0.003  # of the gain so far, which further steps may still promise


def times(matrices: Stack, vectors: Matrix) -> Matrix:
    """Each matrix times its own vector."""
    return (matrices @ vectors[:, :, None])[:, :, 0]


def damped_root(curvature: Matrix) -> Matrix:
    """The Cholesky factor of a lower triangle. Damping changes the path to a maximum and not where it is."""
    for damping in (1e-13, 1e-10, 1e-7, 1e-4):
        damped = curvature.copy()
        damped.reshape(-1)[:: len(damped) + 1] *= 1 + damping
        upper, failed = dpotrf(damped.T, overwrite_a=True)
        if not failed:
            return np.asarray(upper.T)
    return np.diag(np.sqrt(np.abs(curvature.diagonal())))


def dense_solver(curvature: Matrix) -> Preconditioner:
    if not len(curvature):
        return np.copy
    upper = damped_root(curvature).T
    return lambda gradient: dpotrs(upper, gradient)[0]


def conjugate_gradients(product: Callable[[Vector], Vector], guess: Preconditioner) -> Preconditioner:
    """From the curvature's `product` with a vector, and a `guess` at its inverse. Any such step rises."""

    def solve(gradient: Vector) -> Vector:
        step, direction, gain, before = np.zeros(len(gradient)), np.zeros(len(gradient)), 0.0, np.inf
        for _ in range(_MOST_STEPS):
            guessed = guess(gradient)
            if not (promise := float(gradient @ guessed)) > _LEFT * gain:
                break
            direction = guessed + promise / before * direction
            bent = product(direction)
            length = promise / float(direction @ bent)
            step, gradient = step + length * direction, gradient - length * bent
            gain, before = gain + length * promise, promise
        return step

    return solve
