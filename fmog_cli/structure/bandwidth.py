"""The median heuristic for a Gaussian kernel's width, in memory proportional to the rows."""

import numpy as np

from fmog_cli.arrays import Vector

_RELATIVE_ERROR = 1e-13


def median_distance(column: Vector) -> float:
    """median {|x_i - x_j| : x_i != x_j}, the upper one of an even number; 1 for a constant column.

    Leaving ties out keeps it positive however many there are. It is found by false position, since
    the pairs within a given distance can be counted on the sorted values without being listed.
    """
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 2:
        return 1.0
    up_to = np.cumsum(counts)
    n_pairs = counts @ (len(column) - up_to)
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


def in_median_distances(column: Vector) -> Vector:
    """(x - median x) / median_distance(x): the column freed of its units and its origin."""
    centred: Vector = column - np.median(column)
    return centred / median_distance(centred)
