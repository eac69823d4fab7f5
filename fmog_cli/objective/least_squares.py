"""The ordinary regression of each column of a mixed graph on its covariates and parents."""

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.model.regression import Arrows, Regression

_COLLINEAR = 1e-7  # the least singular value of standardised columns, relative to the largest


def least_squares(arrows: Arrows, values: Matrix) -> Regression:
    """From the rows of `values` (n_rows, n_inputs) where the column, and so each regressor, is known.

    A category's coordinates are left at zero, and so is the indicator of a category that those rows lack.
    """
    mask, design, terms = arrows.term_mask(), arrows.design(values), arrows.terms
    coefficients, is_indicator = np.zeros(mask.shape), np.isin(terms, arrows.inputs, invert=True)
    for coordinate, column in enumerate(arrows.types.owners(arrows.columns)):
        if not mask[:, coordinate].any() or arrows.types[arrows.columns[column]].categories:
            continue
        table = np.column_stack([design, values[:, column]])[~np.isnan(values[:, column])]
        own = np.flatnonzero(mask[:, coordinate])
        own = own[~is_indicator[own] | (np.ptp(table[:, own], axis=0) > 0)]
        table = table[:, [*own, -1]]
        spread = table.std(axis=0)
        table = (table - table.mean(axis=0)) / np.where(spread > 0, spread, 1)
        if np.linalg.matrix_rank(table, rtol=_COLLINEAR) <= len(own):
            raise InputError(
                f"{arrows.columns[column]!r} and its regressors {listing(terms[at] for at in own)} are "
                f"linearly dependent in its {len(table)} rows. Remove a covariate or a parent."
            )
        slopes = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
        coefficients[own, coordinate] = slopes * spread[-1] / spread[:-1]
    return Regression(arrows, coefficients)
