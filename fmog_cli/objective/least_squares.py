"""The ordinary regression of each column of a mixed graph on its covariates and parents."""

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.model.regression import Arrows, Regression

_COLLINEAR = 1e-7  # the least singular value of standardised columns, relative to the largest


def least_squares(arrows: Arrows, values: Matrix) -> Regression:
    """From the rows of `values` (n_rows, n_inputs) where the column, and so each regressor, is known."""
    mask = arrows.mask()
    coefficients = np.zeros(mask.shape)
    for column in np.flatnonzero(mask.any(axis=0)):
        own = np.flatnonzero(mask[:, column])
        table = values[~np.isnan(values[:, column])][:, [*own, column]]
        spread = table.std(axis=0)
        table = (table - table.mean(axis=0)) / np.where(spread > 0, spread, 1)
        if np.linalg.matrix_rank(table, rtol=_COLLINEAR) <= len(own):
            regressors = listing(arrows.inputs[at] for at in own)
            raise InputError(
                f"{arrows.columns[column]!r} and its regressors {regressors} are "
                f"linearly dependent in its {len(table)} rows. Remove a covariate or a parent."
            )
        coefficients[own, column] = np.linalg.lstsq(table[:, :-1], table[:, -1])[0] * spread[-1] / spread[:-1]
    return Regression(arrows, coefficients)
