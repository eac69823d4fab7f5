"""The sites that are points in every row. The rows share their factorisation, so only means need lanes.

Shared site k is coordinate k. Each step has its reverse, which takes the gradients `d` in what it found.
"""

import math

from fmog_cli._numba.jit import inlined
from fmog_cli._numba.simd import Lanes, across, full, load, store
from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.inference.dense.sites import LOW


@inlined
def eliminate(column: Indices, n_shared: int, covariance: Matrix, factor: Matrix) -> float:
    """The log density of the shared sites at their means.

    Row k of `factor` gets coordinate k's covariances with itself and those after it, given those before it.
    The block beyond the shared sites gets the others' covariances, given them all.
    """
    n_vars, log_height = len(column), 0.0
    for i in range(n_vars):
        for j in range(n_vars):
            factor[i, j] = covariance[column[i], column[j]]
    for k in range(n_shared):
        log_height -= math.log(2 * math.pi * factor[k, k]) / 2
        for i in range(k + 1, n_vars):
            gain = factor[k, i] / factor[k, k]
            for j in range(k + 1, n_vars):
                factor[i, j] -= gain * factor[k, j]
    return log_height


@inlined
def eliminate_back(column: Indices, n_shared: int, factor: Matrix, d: Matrix, d_covariance: Matrix) -> None:
    """It leaves `d` zero."""
    n_vars = len(column)
    for k in range(n_shared - 1, -1, -1):
        for i in range(k + 1, n_vars):
            pull = 0.0
            for j in range(k + 1, n_vars):
                pull += (d[i, j] + d[j, i]) * factor[k, j]
            d[k, i] -= pull / factor[k, k]
            d[k, k] += pull * factor[k, i] / (2 * factor[k, k] ** 2)
    for i in range(n_vars):
        for j in range(n_vars):
            d_covariance[column[i], column[j]] += d[i, j]
            d[i, j] = 0.0


@inlined
def condition(
    column: Indices, n_shared: int, mean: Vector, factor: Matrix, ends: Stack, means: Matrix
) -> Lanes:
    """Minus half the squared distance. `means` gets v at the shared sites, and the others' means."""
    total = full(0.0)
    for i in range(len(column)):
        m = full(mean[column[i]])
        for k in range(min(i, n_shared)):
            m += factor[k, i] * load(means, k)
        if i < n_shared:
            residual = load(ends, 3 * i + LOW) - m
            m = residual * (1 / factor[i, i])
            total -= 0.5 * residual * m
        store(means, i, m)
    return total


@inlined
def condition_back(
    n_shared: int, weight: Lanes, factor: Matrix, means: Matrix, d_factor: Matrix, d_means: Matrix
) -> None:
    """`d_means` has the gradients in the others' means, and gets those in the shared sites' means."""
    for k in range(n_shared - 1, -1, -1):
        v, u, d_v = load(means, k), 1 / factor[k, k], full(0.0)
        for i in range(k + 1, len(factor)):
            d_v += factor[k, i] * load(d_means, i)
            d_factor[k, i] += across(load(d_means, i) * v)
        d_factor[k, k] += across(0.5 * weight * (v * v - u) - u * d_v * v)
        store(d_means, k, weight * v - u * d_v)
