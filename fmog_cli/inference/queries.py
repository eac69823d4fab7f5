"""What a fitted density answers, in the table's own units."""

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference import budgeted, exact
from fmog_cli.model.density import Density, Mixture

_FARTHEST = 1e100  # its square must not overflow
_CELLS_AT_ONCE = 2**22  # bounds the stack of covariances that sampling factorises


def log_density(density: Density, values: Matrix, threads: int = 1) -> Vector:
    """log p(y) for each row of `values` (n_rows, n_inputs), whose columns are `density.inputs`."""
    with np.errstate(over="ignore", divide="ignore"):
        rows, scores = density.to_latent(values)
    for row, column in np.argwhere(np.abs(rows) > _FARTHEST)[:1]:
        raise InputError(
            f"The value {values[row, column]:g} in column {density.columns[column]!r} is over {_FARTHEST:g} "
            "standard deviations out, too far to score. Correct the cell, or delete its row."
        )
    for names, mixture in density.components.items():
        own = density.graph.positions(names)
        if mixture.kept is None:
            scores += exact.log_density(mixture.pool, mixture.indicators.log_prior(), rows[:, own], threads)
        else:
            scores += budgeted.log_density(mixture, density.floor[own], rows[:, own])
    return scores


def sample(density: Density, n_rows: int, rng: np.random.Generator) -> Matrix:
    """Independent draws, (n_rows, n_vars)."""
    rows = np.empty((n_rows, len(density.columns)))
    for names, mixture in density.components.items():
        own = density.graph.positions(names)
        batch = max(_CELLS_AT_ONCE // len(names) ** 2, 1)
        for first in range(0, n_rows, batch):
            drawn = _draw(mixture, density.floor[own], min(batch, n_rows - first), rng)
            rows[first : first + batch, own] = drawn
    return density.to_errors(rows)


def _draw(mixture: Mixture, floor: Vector, n_rows: int, rng: np.random.Generator) -> Matrix:
    """c ~ Pi, then mu^c + chol(Sigma^c) e with e standard normal."""
    levels, config = np.unique(mixture.indicators.sample(n_rows, rng), axis=0, return_inverse=True)
    means, covariances = mixture.pool.gaussians(levels)
    if mixture.kept is not None:
        covariances = budgeted.project(covariances, floor)
    noise = rng.standard_normal((n_rows, mixture.pool.layout.n_vars))
    spread: Matrix = np.einsum("rij,rj->ri", np.linalg.cholesky(covariances)[config], noise)
    return means[config] + spread
