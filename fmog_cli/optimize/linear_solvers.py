"""Multiplying by the inverse of a positive definite curvature."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from fmog_cli.arrays import Indices, Mask, Matrix, Vector

Preconditioner = Callable[[Vector], Vector]


def dense_solver(curvature: Matrix) -> Preconditioner:
    """Damping changes the path to a maximum and not where it is."""
    for damping in (1e-13, 1e-10, 1e-7, 1e-4):
        damped = curvature.copy()
        np.fill_diagonal(damped, np.diag(curvature) + damping * np.diag(curvature))
        try:
            factor = cho_factor(damped.T, overwrite_a=True, check_finite=False)
        except LinAlgError:
            continue
        return partial(cho_solve, factor, check_finite=False)
    return lambda gradient: (gradient.T / np.abs(np.diag(curvature))).T


def arrow_solver(parts: Iterable[tuple[Indices, Matrix]], common: Indices, trainable: Mask) -> Preconditioner:
    """For a sum of matrices, each over coordinates of its own followed by the `common` ones.

    Eliminating each part's own coordinates costs as much as that part alone. The common ones get no step
    unless all of them are `trainable`.
    """
    common = common if trainable[common].all() else common[:0]
    eliminated, schur = [], np.zeros((len(common), len(common)))
    for own, matrix in parts:
        n_own = len(own)
        matrix = matrix[: n_own + len(common), : n_own + len(common)]
        solve = dense_solver(matrix[:n_own, :n_own])
        gains = solve(matrix[:n_own, n_own:])
        schur += matrix[n_own:, n_own:] - matrix[n_own:, :n_own] @ gains
        eliminated.append((own, solve, gains))
    solve_common = dense_solver(schur)

    def solve_all(gradient: Vector) -> Vector:
        step = np.zeros_like(gradient)
        step[common] = solve_common(
            gradient[common] - sum(gradient[own] @ gains for own, _, gains in eliminated)
        )
        for own, solve, gains in eliminated:
            step[own] = solve(gradient[own]) - gains @ step[common]
        return step

    return solve_all
