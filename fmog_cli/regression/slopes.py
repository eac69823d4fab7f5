"""The average slopes of curves, which are what their coefficients report."""

from collections.abc import Iterator

import numpy as np

from fmog_cli.arrays import Vector
from fmog_cli.model.curves import MEAN, Curves, Regressors
from fmog_cli.model.regression import Arrows

_MOST_AVERAGED = 20_000  # rows


def with_slopes(curves: Curves, arrows: Arrows, regressors: Regressors, weights: Vector) -> Curves:
    """With their intercept and slopes over these rows, in which the spread gets a mean square of 1."""
    every = slice(None, None, len(weights) // _MOST_AVERAGED + 1)
    regressors = {name: values[every] for name, values in regressors.items()}
    shares, spread = weights[every] / weights[every].sum(), curves.spread
    shift = float(np.log(shares @ curves.spreads(regressors) ** 2)) / 2
    limits = spread.limits[0] - shift, spread.limits[1] - shift
    spread = spread.replace(constant=spread.constant - shift, limits=limits)
    moving = spread.terms | (curves.mean.terms if MEAN in spread.terms else set())
    slopes, spread_slopes = {}, {}
    for name, low, high, gap in contrasts(arrows, regressors, curves.terms):
        slopes[name] = float(shares @ (curves.means(high) - curves.means(low)) / gap)
        if name in moving:
            spread_slopes[name] = float(shares @ np.log(curves.spreads(high) / curves.spreads(low)) / gap)
    line = sum(slope * regressors[name] for name, slope in slopes.items())
    intercept = float(shares @ (curves.means(regressors) - line))
    return curves.replace(spread=spread, intercept=intercept, slopes=slopes, spread_slopes=spread_slopes)


def contrasts(
    arrows: Arrows, regressors: Regressors, names: set[str]
) -> Iterator[tuple[str, Regressors, Regressors, float]]:
    """For each named term, the regressors before and after a change of it, and the size of that change.

    A category is set against the first, and of two values one against the other. Other terms move a little.
    """
    sources = arrows.types.terms(arrows.inputs)
    for name in filter(names.__contains__, regressors):
        values, others = regressors[name], dict(regressors)
        low, high = (np.full(len(values), end) for end in (values.min(), values.max()))
        if sources[name] != name:
            low, high = np.zeros(len(values)), np.ones(len(values))
            others |= {other: low for other in regressors if sources[other] == sources[name]}
        elif not np.ptp(values) or np.any((low < values) & (values < high)):
            low, high = (values + side * (values.std() or 1) / 20 for side in (-1, 1))
        yield name, others | {name: low}, others | {name: high}, float(np.mean(high - low))
