"""The median heuristic for a Gaussian kernel's width, in memory proportional to the rows."""

import numpy as np

from fmog_cli.arrays import Vector

_RELATIVE_ERROR = 1e-13


def median_distance(column: Vector) -> float:
    """median {|x_i - x_j| : x_i != x_j}, the upper one of an even number; 1 for a constant column.

    Leaving ties out keeps it positive however many there are. It is found by bisection, since the
    pairs within a given distance can be counted on the sorted values without being listed.
    """
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 2:
        return 1.0
    up_to = np.cumsum(counts)
    n_pairs = counts @ (len(column) - up_to)
    low, high = np.diff(values).min(), values[-1] - values[0]
    while high - low > _RELATIVE_ERROR * high:
        middle = (low + high) / 2
        reach = np.searchsorted(values, values + middle, side="right") - 1
        # The answer is a distance that occurs, so each bound moves on to the nearest such distance.
        if 2 * (counts @ (up_to[reach] - up_to)) > n_pairs:
            high = min(middle, (values[reach] - values).max())
        else:
            beyond = reach[reach < len(values) - 1] + 1
            low = max(middle, (values[beyond] - values[: len(beyond)]).min(initial=high))
    return float(high)


def in_median_distances(column: Vector) -> Vector:
    """(x - median x) / median_distance(x): the column freed of its units and its origin."""
    centred: Vector = column - np.median(column)
    return centred / median_distance(centred)
