"""Starts with independent columns, whose levels differ from one start to the next."""

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.base import Attempt, Problem, Start
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool


def start(problem: Problem, attempt: Attempt) -> Start:
    return Start(by_column(problem, problem.rows, attempt.number, attempt.rng))


def by_column(problem: Problem, rows: Matrix, number: int, rng: np.random.Generator) -> Mixture:
    """Even numbers leave it to the data to part the levels. Odd numbers part them from the outset."""
    levels_of = _parted if number % 2 else _together
    columns = [
        levels_of(values[~np.isnan(values)], k, rng)
        for values, k in zip(rows.T, problem.layout.levels, strict=True)
    ]
    _, mean, variance = np.concatenate(columns, axis=1)
    pool = Pool(problem.layout, mean, np.diag(variance + problem.floor[problem.layout.column]))
    return Mixture(pool, Indicators.independent(np.log(weights) for weights, _, _ in columns))


def gaussian(problem: Problem) -> Mixture:
    """For one level: the sample covariance with zeros off the edges, and a diagonal that clears the floor."""
    rows = np.nan_to_num(problem.encoder.at(None).rows)
    excess = rows.T @ rows / len(rows) * problem.graph.support()
    is_category = problem.encoder.batch.cells.is_category
    excess += np.diag(is_category * (1 - np.diag(excess)))  # the spread within cells
    excess += (max(-1.5 * np.linalg.eigvalsh(excess)[0], 0) + 1e-3) * np.eye(len(excess))
    pool = Pool(problem.layout, rows.mean(axis=0), excess).plus_diagonal(problem.floor)
    return Mixture(pool, Indicators.even(problem.layout.levels))


def _together(values: Vector, k: int, rng: np.random.Generator) -> Matrix:
    """Weights, means and variances (3, k) of levels that are all close to the column's own Gaussian."""
    return np.array([np.full(k, 1 / k), rng.normal(values.mean(), 0.2, k), np.full(k, values.var())])


def _parted(values: Vector, k: int, rng: np.random.Generator) -> Matrix:
    """Weights, means and variances (3, k) of the sorted values, cut at random into runs of like length."""
    lengths = 1 + rng.multinomial(len(values) - k, rng.dirichlet(np.full(k, 8.0)))
    runs = np.split(np.sort(values), np.cumsum(lengths)[:-1])
    return np.array([[len(run) / len(values), run.mean(), run.var() + 0.1] for run in runs]).T
