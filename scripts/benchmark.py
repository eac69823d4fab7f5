"""Exact scoring beside scikit-learn's scoring of the same components, on one thread.

Run it on an idle machine, with the Python of an environment that has fmog.
"""

import multiprocessing
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from time import perf_counter

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_info, threadpool_limits

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference import exact
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool

N_VARS, N_ROWS = 13, 2000
LEAST_SPEED_UP = 50


def problem(n_rows: int) -> tuple[Pool, Vector, Matrix]:
    """A random pool on the complete graph with two levels a column, a random log Pi, and rows."""
    rng, layout = np.random.default_rng(0), Layout.factorial(*[2] * N_VARS)
    loadings = rng.normal(0, 0.2, (layout.n_entries, layout.n_entries))
    pool = Pool(layout, rng.normal(size=layout.n_entries), loadings @ loadings.T + np.eye(layout.n_entries))
    return pool, np.log(rng.dirichlet(np.ones(layout.n_configs))), rng.normal(size=(n_rows, N_VARS))


def peer(pool: Pool, log_prior: Vector) -> GaussianMixture:
    """The same density, with its factorisations made beforehand and left out of its time."""
    layout = pool.layout
    mixture = GaussianMixture(layout.n_configs)
    mixture.means_, covariances = pool.gaussians(layout.config_levels(np.arange(layout.n_configs)))
    mixture.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1).copy()
    mixture.weights_ = np.exp(log_prior)
    return mixture


def best_seconds(*tasks: Callable[[], object]) -> list[float]:
    """Each task's shortest time over five rounds, in which they take turns."""
    seconds = np.empty((5, len(tasks)))
    for turn, index in np.ndindex(*seconds.shape):
        began = perf_counter()
        tasks[index]()
        seconds[turn, index] = perf_counter() - began
    return list(seconds.min(axis=0))


def peak_megabytes(who: str, n_rows: int) -> float:
    """The peak resident memory of a process that scores `n_rows`. fmog takes the gradient as well."""
    pool, log_prior, rows = problem(n_rows)
    if who == "fmog":
        exact.log_likelihood(pool, log_prior, rows)
    else:
        peer(pool, log_prior).score_samples(rows)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def compare_memory() -> bool:
    """It runs first, since a child's peak starts from its parent's."""
    runs = [
        ("fmog", 1),
        ("fmog", N_ROWS),
        ("fmog", 20 * N_ROWS),
        ("scikit-learn", N_ROWS),
    ]  # the first compiles
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor:
        _, small, large, theirs = (executor.submit(peak_megabytes, *run).result() for run in runs)
    print(
        f"peak memory     {small:.0f} MB; with 20 times the rows {large:.0f} MB; scikit-learn {theirs:.0f} MB"
    )
    return large < 1.25 * small


def compare_speed() -> bool:
    pool, log_prior, rows = problem(N_ROWS)
    mixture = peer(pool, log_prior)
    error = np.abs(exact.log_density(pool, log_prior, rows) - mixture.score_samples(rows)).max()
    ours, gradient, theirs = best_seconds(
        lambda: exact.log_density(pool, log_prior, rows),
        lambda: exact.log_likelihood(pool, log_prior, rows),
        lambda: mixture.score_samples(rows),
    )
    print(
        f"scores          {ours:.3f} s, or {ours / N_ROWS / len(log_prior) * 1e9:.1f} ns a row and component"
    )
    print(f"with gradient   {gradient:.3f} s, or {gradient / ours:.1f} scores")
    print(f"scikit-learn    {theirs:.3f} s, or {theirs / ours:.0f} times as long; equal to {error:.0e}")
    return bool(theirs / ours >= LEAST_SPEED_UP and error < 1e-10)


def main() -> None:
    kernels = {found["architecture"] for found in threadpool_info() if "architecture" in found}
    print(f"{N_VARS} columns, {2**N_VARS} components, {N_ROWS} rows; BLAS kernel {', '.join(kernels)}")
    with threadpool_limits(1):
        passed = [compare_memory(), compare_speed()]
    if not all(passed):
        sys.exit(f"Missed a target: {LEAST_SPEED_UP} times scikit-learn's speed, in memory that stays level.")


if __name__ == "__main__":
    main()
