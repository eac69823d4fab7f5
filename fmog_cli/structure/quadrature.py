"""A few hundred weighted points that stand for a column of any length in sums of its kernel's features."""

import numpy as np
from numpy.polynomial.polynomial import polyvander

from fmog_cli.arrays import Indices, Vector

_CELL = 0.25  # in bandwidths: narrow enough that products of features are polynomials to 1e-11
_POINTS = 9

_NODES = np.cos(np.linspace(np.pi, 0, _POINTS))
_FROM_MOMENTS = np.linalg.inv(polyvander(_NODES, _POINTS - 1))


def condense(values: Vector, counts: Indices) -> tuple[Vector, Vector]:
    """Points x_j and weights w_j with sum w_j f(x_j) = sum counts_i f(values_i) for every smooth f.

    `values` are distinct and rising. In each cell that is crowded, they give way to Chebyshev nodes over
    their range, weighted to have the same first moments. Weights can be negative.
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
