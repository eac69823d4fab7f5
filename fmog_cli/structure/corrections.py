"""Adjusting p-values for the number of pairs tested."""

import numpy as np
from scipy.stats import false_discovery_control

from fmog_cli.arrays import Vector
from fmog_cli.structure.settings import Correction


def adjust(p_values: Vector, correction: Correction) -> Vector:
    """Adjusted p-values, in the order given, to be compared with the level as raw ones would be."""
    match correction:
        case "none":
            return p_values
        case "holm":
            return _holm(p_values)
        case "bh":
            return np.asarray(false_discovery_control(p_values, method="bh"), dtype=np.float64)


def _holm(p_values: Vector) -> Vector:
    """q_(i) = min(1, max over j <= i of (m - j + 1) p_(j)), with the m p-values in rising order."""
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1.0)
