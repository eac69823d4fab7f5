"""A column's Gaussian kernel: its bandwidth, and a few features whose inner products reproduce it.

A column comes as its distinct `values`, in rising order, and their `counts`. Nothing holds an n x n matrix.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.polynomial import polyvander
from scipy.linalg import solve_triangular

from fmog_cli.arrays import Matrix, Vector

_RELATIVE_ERROR = 1e-13  # of the bandwidth
_TOLERANCE = 1e-10  # of the kernel's entries
_LEAST_VARIANCE = 1e-9  # an axis adds about its variance to a null statistic, whose mean is near 0.3
_CELL, _POINTS = 0.25, 9  # in a cell of so many bandwidths, products of features are polynomials to 1e-11

_NODES = np.cos(np.linspace(np.pi, 0, _POINTS))
_FROM_MOMENTS = np.linalg.inv(polyvander(_NODES, _POINTS - 1))


def in_median_distances(values: Vector, counts: Vector) -> Vector:
    """(x - median x) / median_distance(x): the values freed of their units and their origin."""
    up_to = np.cumsum(counts)
    low, high = (values[np.searchsorted(up_to, up_to[-1] / 2, side)] for side in ("left", "right"))
    centred: Vector = values - (low + high) / 2
    return centred / median_distance(centred, counts)


def median_distance(values: Vector, counts: Vector) -> float:
    """median {|x_i - x_j| : x_i != x_j}, the upper one of an even number; 1 for a constant column.

    Leaving ties out keeps it positive however many there are. It is found by false position, since
    the pairs within a given distance can be counted on the sorted values without being listed.
    """
    if len(values) < 2:
        return 1.0
    up_to = np.cumsum(counts)
    n_pairs = counts @ (up_to[-1] - up_to)
    low, high = np.diff(values).min(), values[-1] - values[0]
    short, over, was_over = n_pairs / 2, n_pairs / 2, True  # how far from half the pairs each bound is
    while high - low > _RELATIVE_ERROR * high:
        middle = low + (high - low) * min(max(short / (short + over), 0.001), 0.999)
        reach = np.searchsorted(values, values + middle, side="right") - 1
        excess = counts @ (up_to[reach] - up_to) - n_pairs // 2 - 0.5
        # The answer is a distance that occurs, so each bound moves on to the nearest such distance. A bound
        # that stays twice has its weight halved (the Illinois rule), lest the other creep.
        if excess > 0:
            high = min(middle, (values[reach] - values).max())
            short, over, was_over = short / (2 if was_over else 1), excess, True
        else:
            beyond = reach[reach < len(values) - 1] + 1
            low = max(middle, (values[beyond] - values[: len(beyond)]).min(initial=high))
            short, over, was_over = -excess, over / (1 if was_over else 2), False
    return float(high)


def condense(values: Vector, counts: Vector) -> tuple[Vector, Vector]:
    """Points x_j and weights w_j with sum w_j f(x_j) = sum counts_i f(values_i) for every smooth f.

    In each cell that is crowded, the values give way to Chebyshev nodes over their range, weighted to have
    the same first moments. So a few hundred points stand for any column. Weights can be negative.
    """
    _, first, sizes = np.unique(np.floor(values / _CELL), return_index=True, return_counts=True)
    is_crowded = sizes > _POINTS
    low, high, sizes = values[first[is_crowded]], values[(first + sizes - 1)[is_crowded]], sizes[is_crowded]
    crowded = np.repeat(is_crowded, np.diff(first, append=len(values)))
    middle, radius = (low + high) / 2, (high - low) / 2

    within = (values[crowded] - np.repeat(middle, sizes)) / np.repeat(radius, sizes)
    powers, moments = counts[crowded].astype(float), np.empty((len(sizes), _POINTS))
    for degree in range(_POINTS):
        moments[:, degree] = np.add.reduceat(powers, np.cumsum(sizes) - sizes)
        powers *= within
    nodes = middle[:, None] + radius[:, None] * _NODES
    return np.append(values[~crowded], nodes), np.append(counts[~crowded], moments @ _FROM_MOMENTS)


def gaussian_kernel(x: Vector, y: Vector) -> Matrix:
    """K_ij = exp(-(x_i - y_j)^2 / 2), of shape (len(x), len(y))."""
    kernel: Matrix = np.subtract.outer(x, y)
    kernel *= kernel
    kernel *= -0.5
    return np.exp(kernel, out=kernel)


def factorise(points: Vector, weights: Vector) -> Callable[[Vector], Matrix]:
    """g(x) = W k(pivots, x) - mean, of shape (rank, len(x)), such that g(x_i) . g(x_j) = (H K H)_ij.

    The column has these `points`, each as often as its weight says. W keeps the principal axes of the
    Cholesky features that are not negligible, whose number hardly grows with the column's length.
    """
    rows, pivots = _incomplete_cholesky(points)
    shares = weights / weights.sum()
    mean = rows @ shares
    centred = rows - mean[:, None]
    variances, axes = np.linalg.eigh((centred * shares) @ centred.T)
    axes = axes[:, variances >= min(_LEAST_VARIANCE, variances[-1])]
    whitener, offset = solve_triangular(rows[:, pivots], axes).T, (mean @ axes)[:, None]
    return lambda x: whitener @ gaussian_kernel(points[pivots], x) - offset


def _incomplete_cholesky(points: Vector) -> tuple[Matrix, list[int]]:
    """G (n_pivots, n_points), with K = G'G + E and every |E_ij| <= _TOLERANCE, and its pivots.

    Each step adds the row of G for the point that is so far reproduced worst.
    """
    rows, pivots, residual = np.empty((0, len(points))), [], np.ones_like(points)
    while residual[pivot := int(residual.argmax())] > _TOLERANCE:
        row = gaussian_kernel(points[[pivot]], points) - rows[:, pivot] @ rows
        row /= np.sqrt(residual[pivot])
        residual -= row[0] ** 2
        rows = np.concatenate([rows, row])
        pivots.append(pivot)
    return rows, pivots
