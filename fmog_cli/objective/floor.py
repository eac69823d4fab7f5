"""The variance floor D, which keeps the likelihood of rounded and tied columns bounded."""

from collections.abc import Sequence

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.model.cells import Cells
from fmog_cli.model.density import Density

WIDEST_BIN = 2.0  # that a margin may make a recording step: it then holds two thirds of a standard normal

CATEGORY_STEP = 0.2  # gives a category's coordinate a floor, which keeps its correlations under 0.997

_LEAST = 1e-6  # of the column's variance
_SLIGHT = 1e-3  # a weight, such as that of one among thousands of levels
_BINDS = 1.1  # times the floor


def variance_floor(steps: Vector) -> Vector:
    """D_ii = max(step_i^2 / 12, 1e-6), for a column whose variance is about 1."""
    return np.maximum(steps**2 / 12, _LEAST)


def recording_step(known: Vector) -> float:
    """The median gap between distinct values. Those that differ only by the noise of arithmetic are one."""
    distinct = np.unique(known)
    low, high = np.quantile(distinct, [0.25, 0.75])
    gaps, noise = np.diff(distinct), max(1e-5 * (high - low), 1e-13 * np.abs(distinct[[0, -1]]).max())
    return float(np.median(gaps[gaps >= min(noise, gaps.max())]))


def floor_warnings(density: Density, cells: Cells, floor: Vector) -> list[str]:
    """Name the columns whose points the floor holds up. `cells` and their `floor` are only standardised."""
    steps = dict(zip(density.columns, np.sqrt(12 * floor), strict=True))
    warnings, has_points = [], np.flatnonzero(cells.is_point.any(axis=0))
    columns = [density.columns[at] for at in has_points]
    rows, floor = np.where(cells.is_point, cells.lower, np.nan)[:, has_points], floor[has_points]
    if held := [name for name in _held_columns(density, steps) if name in columns]:
        warnings.append(
            f"The fit has a spike on a single value of {listing(held)}, such as a common tie or an outlier. "
            "Rows there get scores that depend on how finely the column is recorded, and draws fall near "
            "that value and not on it. If the column is a count or has a bound, say so with --types; if the "
            "value is a code for a blank, use --missing."
        )
    if dependent := _dependent_columns(columns, rows, floor):
        warnings.append(
            f"The columns {listing(dependent)} are linearly dependent, to within their rounding, so scores "
            "depend mostly on that rounding. Leave one of them out, with --exclude."
        )
    return warnings


def _held_columns(density: Density, steps: dict[str, float]) -> list[str]:
    """Those with a level at the floor, or with a margin that is nearly as steep as their step allows."""
    floor = dict(zip(density.columns, density.floor, strict=True))
    held = set()
    for names, mixture in density.components.items():
        layout, variances = mixture.pool.layout, np.diag(mixture.pool.covariance)
        for column, name in enumerate(names):
            is_heavy = np.exp(mixture.indicators.log_weights[layout.block[column]]) > _SLIGHT
            if np.any(is_heavy & (variances[layout.entries_of(column)] < _BINDS * floor[name])):
                held.add(name)
    held |= {name for name, own in density.margins.items() if own.slopes.max() * steps[name] > WIDEST_BIN / 2}
    return [name for name in density.columns if name in held]


def _dependent_columns(columns: Sequence[str], rows: Matrix, floor: Vector) -> list[str]:
    """Those with a part in a combination of two or more columns whose variance is under the floor's."""
    complete = rows[~np.isnan(rows).any(axis=1)]
    if not columns or len(complete) < min(len(rows), 2 * len(columns)):
        return []
    root = np.sqrt(floor)
    variances, directions = np.linalg.eigh(np.cov(complete.T, bias=True) / np.outer(root, root))
    weights = np.abs(directions[:, variances < 1]) / root[:, None]
    involved = weights > 0.05 * weights.max(axis=0)
    dependent = involved[:, involved.sum(axis=0) > 1].any(axis=1)
    return [name for name, is_dependent in zip(columns, dependent, strict=True) if is_dependent]
