"""Where a margin's knots go."""

import numpy as np
from scipy.special import ndtr, ndtri

from fmog_cli.arrays import Vector

_PER_ROOT_ROW, _MOST = 2.0, 48
_ROWS_IN_A_TAIL = 3
_TAIL_EMPHASIS = 0.15  # knots are even in quantile plus this much of the normal score
_GRADE = 4  # how many times its neighbour's length a piece may have
_FINEST = 1e-9  # of the column's standard deviation


def place_knots(values: Vector, step: float) -> Vector:
    """Knots near quantiles of the standardised `values`.

    Knots are whole steps apart, so that no margin can be steep at every recorded value and flat between.
    """
    step = max(step, _FINEST)
    reach = -ndtri(min(_ROWS_IN_A_TAIL / len(values), 0.15))
    scores = np.linspace(-reach, reach, 400)
    arc = ndtr(scores) + _TAIL_EMPHASIS * scores
    count = min(round(_PER_ROOT_ROW * np.sqrt(len(values))), _MOST)
    quantiles = np.quantile(values, np.interp(np.linspace(arc[0], arc[-1], count), arc, ndtr(scores)))
    lattice = np.round(quantiles / step)
    return step * _graded(np.union1d(lattice, max(lattice[-1], lattice[0] + 1)))


def _graded(lattice: Vector) -> Vector:
    """Halve the pieces that are far longer than a neighbour, so that a slope can fall at a spike's edge."""
    while True:
        gaps = np.pad(np.diff(lattice), 1, constant_values=np.inf)
        long = np.flatnonzero(gaps[1:-1] > _GRADE * np.minimum(gaps[:-2], gaps[2:]))
        if not len(long) or len(lattice) > 2 * _MOST:
            return lattice
        lattice = np.union1d(lattice, (lattice[long] + lattice[long + 1]) // 2)
