"""Each equation's coefficients with their intervals, placed along one axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.model.density import Density
from fmog_cli.uncertainty.estimates import Estimates


@dataclass(frozen=True)
class Interval:
    """`values` are the lower end, the estimate and the upper end. `places` are theirs, from 0 to 1."""

    regressor: str
    values: list[float]
    places: list[float]


@dataclass(frozen=True)
class Equation:
    child: str
    zero: float  # its place
    intervals: list[Interval]


def equations(density: Density, values: Matrix, estimates: Estimates) -> Iterator[Equation]:
    """Regressors have unlike units, so each is placed by the effect of its standard deviation in `values`."""
    sds = dict(zip(density.arrows.terms, np.nanstd(density.arrows.design(values), axis=0), strict=True))
    for child, rows in estimates.table.query("kind == 'coefficient'").groupby("a", sort=False):
        ends = rows[["lower", "estimate", "upper"]].to_numpy()
        effects = ends * [[sds[name]] for name in rows.b]
        low, high = effects.min(initial=0), effects.max(initial=0)
        span = (high - low) or 1
        intervals = map(Interval, rows.b, ends.tolist(), ((effects - low) / span).tolist())
        yield Equation(str(child), -low / span, list(intervals))
