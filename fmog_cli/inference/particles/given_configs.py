"""The likelihood of rows whose configurations are known, and its gradient.

Each row has a covariance of its diagonal to factorise. Both the factors and the part of the inverse that the
gradient needs (by Takahashi's recurrence) lie within the band of the graph.
"""

import math

import numpy as np

from fmog_cli._numba.jit import inlined, kernel
from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.pool import Pool
from fmog_cli.parallel import consecutive, in_order

_SHARE_ROWS = 64


def reach(linked: Mask) -> Indices:
    """For each row of a square matrix, one past the last column that it or an earlier row is linked to."""
    return np.maximum.accumulate(len(linked) - np.argmax(linked[:, ::-1], axis=1))


def log_likelihood(
    pool: Pool, ends: Indices, rows: Matrix, picked: Indices, threads: int = 1
) -> tuple[float, Vector, Matrix]:
    """f = sum log N(y; mu^c, Sigma^c), and its gradient: df = d_mean . d mu + tr(d_covariance dM).

    `picked` has the entry of each cell of `rows`, and -1 at a blank. `ends` is the `reach` of the graph,
    and the gradient is left at zero beyond it.
    """
    mean, covariance, n_vars = pool.mean, np.ascontiguousarray(pool.covariance), rows.shape[1]
    rows, picked = np.ascontiguousarray(rows), np.ascontiguousarray(picked)

    def differentiate(at: slice) -> tuple[float, Vector, Matrix]:
        gradient = np.zeros_like(mean), np.zeros_like(covariance)
        scratch = np.empty((n_vars, n_vars)), np.empty((n_vars, n_vars)), np.empty(n_vars)
        return _add_rows(mean, covariance, ends, rows[at], picked[at], *scratch, *gradient), *gradient

    value, d_mean, half = 0.0, np.zeros_like(mean), np.zeros_like(covariance)
    for more in in_order(differentiate, consecutive(len(rows), _SHARE_ROWS), threads):
        value, d_mean, half = value + more[0], d_mean + more[1], half + more[2]
    return value, d_mean, half + half.T - np.diag(np.diag(half))


@kernel
def _add_rows(
    mean: Vector,
    covariance: Matrix,
    ends: Indices,
    rows: Matrix,
    picked: Indices,
    factors: Matrix,
    precision: Matrix,
    pull: Vector,
    d_mean: Vector,
    d_covariance: Matrix,
) -> float:
    """With K = inv(Sigma^c) and a = K (y - mu^c), add a to `d_mean`, and one triangle of (a a' - K) / 2."""
    value = 0.0
    for row in range(len(rows)):
        entries = picked[row]
        for j, a in enumerate(entries):
            pull[j] = 0.0 if a < 0 else rows[row, j] - mean[a]
            for i in range(j, ends[j]):  # a blank stands apart, with a density of 1
                b = entries[i]
                factors[j, i] = covariance[a, b] if min(a, b) >= 0 else (i == j) / (2 * math.pi)
        value += _eliminate(ends, factors, pull)
        _invert(ends, factors, precision, pull)
        for j, a in enumerate(entries):
            if a >= 0:
                d_mean[a] += pull[j]
                for i in range(j, ends[j]):
                    if entries[i] >= 0:
                        d_covariance[a, entries[i]] += (pull[j] * pull[i] - precision[j, i]) / 2
    return value


@inlined
def _eliminate(ends: Indices, factors: Matrix, residual: Vector) -> float:
    """Leave each pivot d on the diagonal, with d g to its right, and give the log density."""
    value = 0.0
    for j in range(len(ends)):
        d, e = factors[j, j], residual[j]
        value -= (math.log(2 * math.pi * d) + e * e / d) / 2
        for i in range(j + 1, ends[j]):
            gain, source, target = factors[j, i] / d, factors[j, i : ends[j]], factors[i, i : ends[j]]
            residual[i] -= gain * e
            for at in range(len(source)):
                target[at] -= gain * source[at]
    return value


@inlined
def _invert(ends: Indices, factors: Matrix, precision: Matrix, pull: Vector) -> None:
    """Backwards: K[j, rest] = -K[rest, rest] g, K[j, j] = 1 / d - g . K[j, rest], a[j] = e / d - g . a."""
    for j in range(len(ends) - 1, -1, -1):
        d, cross, diagonal = factors[j, j], factors[j, j + 1 : ends[j]], 1.0
        for i in range(j + 1, ends[j]):
            line, total = precision[i, j + 1 : ends[j]], 0.0
            for at in range(len(cross)):
                total -= line[at] * cross[at]
            precision[j, i] = precision[i, j] = total / d
            diagonal -= factors[j, i] * total / d
            pull[j] -= factors[j, i] * pull[i]
        precision[j, j], pull[j] = diagonal / d, pull[j] / d
