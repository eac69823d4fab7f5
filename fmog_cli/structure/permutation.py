"""The null distribution of T = tr(A B) when the rows of one column are shuffled, without shuffling.

A and B are two columns' centred kernels. The first three moments of T over all n! orders have a
closed form, to which a Pearson III curve is fitted (Kazi-Aoual, Hitier, Sabatier and Lebreton, 1995).
They are computed here from three parts of a kernel that no shuffle mixes,

    A = tr(A) / (n - 1) H  +  n / (n - 2) H diag(d) H  +  O,

where H centres, d is A's diagonal less its mean, and O has a zero diagonal and zero row sums. Then

    T = tr(A) tr(B) / (n - 1)  +  n / (n - 2) X  +  Y,    X = d_A . d_B,    Y = tr(O_A O_B),

and X and Y have mean zero, so central moments come directly and not as differences of large numbers.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.stats import pearson3

from fmog_cli.arrays import Matrix, Vector

_NEGLIGIBLE_SPREAD = 1e-7  # a standard deviation below this share of the mean is rounding error

# Y^3 sums products of three entries of O. For each way in which three pairs of rows can overlap: the
# number of such ways, the distinct rows, and the products' sum as multiples of (sum O_ij^3, tr O^3).
_OVERLAPS = (
    (4, 2, (1, 0)),  # ij ij ij
    (24, 3, (-1, 0)),  # ij ij ik
    (8, 3, (0, 1)),  # ij jk ki
    (6, 4, (2, 0)),  # ij ij kl
    (8, 4, (2, 0)),  # ij ik il
    (24, 4, (1, -1)),  # ij jk kl
    (12, 5, (-4, 2)),  # ij jk lm
    (1, 6, (16, -8)),  # ij kl mn
)


class KernelSums(NamedTuple):
    """All that the moments need to know of one kernel."""

    trace: float  # tr A
    dd: float  # sum d_i^2
    oo: float  # sum O_ij^2
    ddd: float  # sum d_i^3
    ddo: float  # sum d_i d_j O_ij
    doo: float  # sum d_i O_ij^2
    ooo: float  # sum O_ij^3
    triangles: float  # tr O^3


class Moments(NamedTuple):
    """The mean and the central moments of T for every pair of columns, each (n_vars, n_vars)."""

    mean: Matrix
    variance: Matrix
    third: Matrix


def kernel_sums(features: Matrix, weights: Vector) -> KernelSums:
    """The sums for A = G'G, where each column of `features` (rank, n_points) has its weight in G.

    Off its diagonal O equals F_ij = g_i . g_j + h_i + h_j, with h = tr(A) / (2 n (n - 1)) + d / (n - 2).
    F = V' V[swap] for V = [G; h; 1], so each sum is one over F's few features, less its diagonal f.
    """
    n, rank = round(weights.sum(), 6), len(features)
    diagonal = np.einsum("ai,ai->i", features, features)
    trace = weights @ diagonal
    d = diagonal - trace / n
    h = trace / (2 * n * (n - 1)) + d / (n - 2)
    f = diagonal + 2 * h
    v = np.vstack([features, h, np.ones_like(h)])
    swap = np.array([*range(rank), rank + 1, rank])

    cubes = np.array([(row * v) @ v.T for row in weights * v])  # sum_i weights_i V_ai V_bi V_ci
    squares = cubes[-1]  # the last feature is 1
    core = squares[swap]  # has the non-zero eigenvalues of F
    row_squares = np.einsum("ai,ai->i", core[:, swap] @ v, v)  # sum_j F_ij^2
    along_d = v @ (weights * d)
    return KernelSums(
        trace=trace,
        dd=weights @ d**2,
        oo=weights @ (row_squares - f**2),
        ddd=weights @ (d**2 * d),
        ddo=along_d @ along_d[swap] - weights @ (f * d**2),
        doo=weights @ (d * (row_squares - f**2)),
        ooo=np.sum(cubes * cubes[np.ix_(swap, swap, swap)]) - weights @ (f**2 * f),
        triangles=np.trace(core @ core @ core) - weights @ (f * (3 * row_squares - 2 * f**2)),
    )


def permutation_moments(sums: Sequence[KernelSums], n_rows: float) -> Moments:
    """E T, E (c X + Y)^2 and E (c X + Y)^3, with c = n / (n - 2), for every pair of the kernels."""
    n, c = n_rows, n_rows / (n_rows - 2)
    trace, dd, oo, ddd, ddo, doo, ooo, triangles = np.array(sums).T

    def paired(each: Vector) -> Matrix:
        return np.outer(each, each)

    orders = [prod(n - row for row in range(rows)) for rows in range(7)]  # n! / (n - rows)!
    xx = paired(dd) / (n - 1)
    yy = paired(oo) * 2 / (n * (n - 3))
    xxx = paired(ddd) * n / ((n - 1) * (n - 2))
    xxy = paired(ddo) * 2 / (n * (n - 3))
    xyy = paired(doo) * (4 / orders[2] + 20 / orders[3] + 52 / orders[4] + 64 / orders[5])
    yyy = sum(paired(a * ooo + b * triangles) * (ways / orders[rows]) for ways, rows, (a, b) in _OVERLAPS)
    return Moments(
        mean=paired(trace) / (n - 1),
        variance=c**2 * xx + yy,
        third=c**3 * xxx + 3 * c**2 * xxy + 3 * c * xyy + yyy,
    )


def upper_tail(observed: Matrix, null: Moments) -> Matrix:
    """P(T >= observed) under the Pearson III curve with the moments `null`; 1 where no shuffle changes T.

    A negative skew would give the curve an upper end, and p = 0 beyond it, so it is raised to zero.
    """
    varies = null.variance > (_NEGLIGIBLE_SPREAD * null.mean) ** 2
    deviation = np.sqrt(np.where(varies, null.variance, 1.0))
    skew = np.maximum(null.third / deviation**3, 0.0)
    return np.where(varies, pearson3.sf((observed - null.mean) / deviation, skew), 1.0)
