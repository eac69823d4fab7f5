"""Columns with a pile of equal values, on which a mixture would put a narrow level.

Such a column's ties line up only if its coefficients are zero, so a joint fit would pull them there.
"""

import numpy as np

from fmog_cli.arrays import Mask, Vector
from fmog_cli.model.cells import Cells
from fmog_cli.objective.floor import variance_floor

_FEWEST_TIES, _GAIN = 6, 0.02  # the gain is in nats a row
_SURE = 4  # standard errors


def is_tied(cells: Cells, steps: Vector) -> Mask:
    """(n_vars,), for columns that are recorded in these `steps` of their standard deviations."""
    columns = zip(cells.lower.T, cells.upper.T, np.sqrt(variance_floor(steps)), strict=True)
    found = [_has_tie(lower, upper, width) or _has_heap(lower, upper) for lower, upper, width in columns]
    return np.logical_and(found, ~cells.is_category)


def _has_tie(lower: Vector, upper: Vector, width: float) -> bool:
    """Whether a level of that `width` on the commonest point would gain more than chance gives."""
    count = np.unique(lower[lower == upper], return_counts=True)[1].max(initial=1)
    share = count / np.count_nonzero(~np.isnan(lower))
    return bool(count >= _FEWEST_TIES and share * np.log(share / width) > _GAIN)


def _has_heap(lower: Vector, upper: Vector) -> bool:
    """Whether the commonest whole number inside the bounds is surely over twice as common as the next."""
    ends, counts = np.unique(lower[(lower < upper) & np.isfinite(upper - lower)], return_counts=True)
    if not len(ends):
        return False
    low, count = ends[counts.argmax()], counts.max()
    nearby = max(np.count_nonzero(upper == low), np.count_nonzero(lower == upper[lower == low][0]))
    return bool(count > 2 * nearby and count - nearby > _SURE * np.sqrt(count + nearby))
