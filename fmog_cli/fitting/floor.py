"""The variance floor D, which keeps the likelihood of rounded and tied columns bounded."""

from collections.abc import Mapping, Sequence

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.model.density import Density

_LEAST = 1e-6  # of the column's variance
_BINDS = 1.1  # times the floor


def variance_floor(
    values: Matrix, columns: Sequence[str], steps: Mapping[str, float], scale: Vector
) -> Vector:
    """D_ii = max(step_i^2 / 12, 1e-6 var_i), in units of var_i = `scale`^2.

    The recording step is the user's, or else the median gap between the column's distinct `values`.
    """
    step = [
        steps[name] if name in steps else np.median(np.diff(np.unique(column)))
        for name, column in zip(columns, values.T, strict=True)
    ]
    of_rounding: Vector = (np.array(step) / scale) ** 2 / 12
    return np.maximum(of_rounding, _LEAST)


def floor_warnings(density: Density, rows: Matrix) -> list[str]:
    """Name the columns that the floor holds up. `rows` are the standardised training rows."""
    warnings = []
    if held := _held_columns(density):
        warnings.append(
            f"The variance floor binds on {listing(held)}: a level has settled on one value, "
            "such as a tie or an outlier."
        )
    if dependent := _dependent_columns(density, rows):
        warnings.append(
            f"The columns {listing(dependent)} are linearly dependent, to within their rounding, so the "
            "variance floor may decide the score. Consider leaving one out."
        )
    return warnings


def _held_columns(density: Density) -> list[str]:
    floor = dict(zip(density.columns, density.floor, strict=True))
    held = {
        names[column]
        for names, mixture in density.components.items()
        for column, variance in zip(mixture.pool.layout.column, np.diag(mixture.pool.covariance), strict=True)
        if variance < _BINDS * floor[names[column]]
    }
    return [name for name in density.columns if name in held]


def _dependent_columns(density: Density, rows: Matrix) -> list[str]:
    """Those with a part in a combination of two or more columns whose variance is under the floor's."""
    root = np.sqrt(density.floor)
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows) / np.outer(root, root))
    weights = np.abs(directions[:, variances < 1]) / root[:, None]
    involved = weights > 0.05 * weights.max(axis=0)
    dependent = involved[:, involved.sum(axis=0) > 1].any(axis=1)
    return [name for name, found in zip(density.columns, dependent, strict=True) if found]
