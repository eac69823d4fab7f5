"""Exact scoring of 2,000 rows of 13 columns under 8,192 components."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture

from benchmarks.problems import problem, two_levels
from benchmarks.results import Figure
from benchmarks.timing import best_seconds, cpu_seconds, peak_megabytes
from fmog_cli.arrays import Vector
from fmog_cli.inference.base import Gradient
from fmog_cli.inference.tree import engine as tree

N_VARS, N_ROWS = 13, 2000
N_TERMS = N_ROWS * 2**N_VARS


def ours(n_vars: int = N_VARS, n_rows: int = N_ROWS, threads: int = 1) -> Callable[[], Vector]:
    return partial(tree.log_density, *problem(two_levels(n_vars), n_rows), threads)


def gradient(n_rows: int = N_ROWS, threads: int = 1) -> Callable[[], Gradient]:
    return partial(tree.log_likelihood, *problem(two_levels(N_VARS), n_rows), threads)


def peer() -> Callable[[], Vector]:
    """The same density, with its factorisations made beforehand and left out of its time."""
    pool, log_prior, rows = problem(two_levels(N_VARS), N_ROWS)
    mixture = GaussianMixture(len(log_prior))
    mixture.means_, covariances = pool.gaussians(pool.layout.all_levels())
    mixture.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(covariances)).transpose(0, 2, 1).copy()
    mixture.weights_ = np.exp(log_prior)
    return partial(mixture.score_samples, rows)


def exponentials() -> None:
    """One for each row and component, in the first-level cache."""
    terms, found = np.linspace(-20, 0, 2048), np.empty(2048)
    for _ in range(N_TERMS // len(terms)):
        np.exp(terms, out=found)


def memory() -> Iterator[Figure]:
    gradient()()
    small = peak_megabytes()
    gradient(20 * N_ROWS)()
    yield Figure("Peak memory at 40,000 rows, over 2,000", peak_megabytes() / small, most=1.25)


def speed() -> Iterator[Figure]:
    *scores, theirs = cpu_seconds(*[ours()] * 5, peer(), rounds=8)  # the peer leaves the caches cold
    score = min(scores)
    yield Figure("Nanoseconds for each row and component", score / N_TERMS * 1e9)
    yield Figure("scikit-learn's time, over fmog's", theirs / score, least=100)
    yield Figure("Largest difference from its scores", np.abs(ours()() - peer()()).max(), most=1e-10)
    score, both, bare = cpu_seconds(ours(), gradient(), exponentials, rounds=40)
    yield Figure("Time, over that of `np.exp` on as many numbers", score / bare, most=3)
    yield Figure("Scores and gradient, over scores", both / score, most=3)
    score, wide = cpu_seconds(ours(), ours(20), rounds=3)
    yield Figure("Cost of a row and component at 20 columns, over 13", wide / score / 2**7, most=1.5)


def threads() -> Iterator[Figure]:
    one, two = best_seconds(ours(), ours(threads=2), rounds=100)
    yield Figure("Speed of two threads, over one", one / two, least=1.7)
    one, two = (np.append(ours(threads=count)(), gradient(threads=count)().covariance) for count in (1, 2))
    yield Figure("Scores and derivatives that two threads change", np.count_nonzero(one != two), most=0)


def measure() -> Iterator[Figure]:
    yield from memory()
    yield from speed()
    yield from threads()
