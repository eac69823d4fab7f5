"""A typical point of each interval, for what needs plain numbers: scaling, starts and pilot margins."""

import numpy as np
from scipy.special import ndtri

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.inference.truncated import log_mass
from fmog_cli.model.cells import Cells

_NEAR_THE_BOUND = 0.2  # the share of the other rows whose spacing is carried on beyond it


def representative_points(cells: Cells) -> Matrix:
    """(n_rows, n_vars). A category's is the mean of a standard normal within its thresholds."""
    if not cells.has_intervals:
        return cells.lower
    ends = zip(cells.is_category, cells.lower.T, cells.upper.T, strict=True)
    return np.column_stack(
        [(_mean_within if is_category else _uncensored)(*own) for is_category, *own in ends]
    )


def _mean_within(lower: Vector, upper: Vector) -> Vector:
    if np.isnan(lower).all():  # a fold can lack all the rare categories that the coordinate tells apart
        return np.random.default_rng(0).normal(size=len(lower))
    heights = np.exp(-(lower**2) / 2) - np.exp(-(upper**2) / 2)
    means: Vector = heights / np.sqrt(2 * np.pi) / np.exp(log_mass(lower, upper))
    return means


def _uncensored(lower: Vector, upper: Vector) -> Vector:
    """Midpoints, with the cells at a bound spread beyond it at random, as a normal tail would have them."""
    points = (np.where(np.isinf(lower), upper, lower) + np.where(np.isinf(upper), lower, upper)) / 2
    return -_spread_below(-_spread_below(points, np.isinf(lower)), np.isinf(upper))


def _spread_below(points: Vector, is_censored: Mask) -> Vector:
    others, n_censored = np.sort(points[~is_censored & ~np.isnan(points)]), int(is_censored.sum())
    if not (n_censored and len(others)):
        return points
    n_known, n_near = n_censored + len(others), int(_NEAR_THE_BOUND * len(others))
    bound, (at_bound, near) = (
        points[is_censored][0],
        ndtri(np.array([n_censored, n_censored + n_near + 0.5]) / n_known),
    )
    scores = ndtri((np.random.default_rng(0).permutation(n_censored) + 0.5) / n_known)
    spread = points.copy()
    spread[is_censored] = bound + (scores - at_bound) * (others[n_near] - bound) / (near - at_bound)
    return spread
