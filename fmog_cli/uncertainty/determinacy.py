"""Coefficients that some rows do not settle: those that change no row's mean, and those with no best value.

A fit gives each a number all the same, as it must for a fold or a resample that lacks a category.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.inference.quantities import Quantities
from fmog_cli.model.cells import Cells
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.rows import Rows

_SINGULAR = 1e-9  # a singular value of the standardised regressors, relative to the largest
_ZERO = 1e-6  # a part of a direction whose parts are about 1


@dataclass(frozen=True)
class Equations:
    """A density's regressions, with the standardised `design` (n_rows, n_terms + 1), whose last term is 1."""

    density: Density
    cells: Cells
    design: Matrix
    units: Scaling

    @classmethod
    def of(cls, density: Density, training: Rows) -> Self:
        values = training.guessed().values  # a blank parent's descendants tell of its equation
        design = density.arrows.design(values)
        units = Scaling.of_design(design)
        design = np.column_stack([units.apply(design), np.ones(len(design))])
        return cls(density, density.arrows.cells(values), design, units)

    def undetermined(self, quantities: Quantities, rows: Indices) -> Mask:
        """The quantities that move when the coefficients do, in a way that changes none of these rows."""
        density, moves = self.density, np.zeros((self.design.shape[1], len(self.density.coordinates)))
        anywhere, is_known = np.random.default_rng(0).normal(size=len(moves)), ~self.cells.is_blank[rows]
        for coordinate, terms in self._terms().items():
            root = np.linalg.qr(self.design[np.ix_(rows[is_known[:, coordinate]], terms)], mode="r")
            free = null_space(np.vstack([root, np.zeros(len(terms))]), _SINGULAR)
            moves[terms, coordinate] = free @ free.T @ anywhere[terms]
        if not (density.regression and moves.any()):
            return np.zeros(len(quantities.labels), dtype=np.bool_)
        moves = np.where(np.abs(moves) > _ZERO, moves, 0) * density.scaling.scale
        slopes = moves[:-1] / self.units.scale[:, None]
        moved = replace(
            density,
            regression=replace(density.regression, coefficients=density.regression.coefficients + slopes),
            scaling=replace(
                density.scaling, centre=density.scaling.centre + moves[-1] - self.units.centre @ slopes
            ),
        )
        before, after = quantities(density), quantities(moved)
        return ~np.isclose(after, before, rtol=_SINGULAR, atol=0)

    def separated(self) -> dict[str, list[str]]:
        """The coordinates whose likelihood rises for ever along some regressors, and those regressors."""
        found, arrows, cells = {}, self.density.arrows, self.cells
        for coordinate, terms in self._terms().items():
            has_lower, has_upper = np.isfinite([cells.lower[:, coordinate], cells.upper[:, coordinate]])
            if (has_lower != has_upper).any():
                direction = _endless_direction(self.design[:, terms], has_lower, has_upper)
                if names := [arrows.terms[at] for at in terms[:-1][np.abs(direction[:-1]) > _ZERO]]:
                    found[arrows.coordinates[coordinate]] = names
        return found

    def later_coordinates(self) -> dict[str, bool]:
        """Those of nominal columns after the first, and whether each has regressors.

        Each is seen only in the rows that the earlier ones leave, and its error may correlate with theirs.
        As in a selection model with no instrument, that correlation can stand in for its intercept.
        """
        density, regressed = self.density, self._terms()
        later = [at for name in density.columns for at in density.coordinates_of(name)[1:]]
        return {density.coordinates[at]: at in regressed for at in later}

    def _terms(self) -> dict[int, Indices]:
        """For each coordinate that has regressors, their columns of the design, and the intercept's."""
        masks = enumerate(self.density.arrows.term_mask().T)
        return {at: np.flatnonzero(np.append(own, True)) for at, own in masks if own.any()}


def _endless_direction(design: Matrix, has_lower: Mask, has_upper: Mask) -> Vector:
    """One that takes no row's mean towards a finite end of its cell, and some away. It is 0 if there is none.

    That is a linear programme: maximise the sum of those moves, with each at least 0.
    """
    away = np.unique(np.vstack([design[has_lower], -design[has_upper]]), axis=0)
    best = linprog(-away.sum(axis=0), -away, np.zeros(len(away)), bounds=(-1, 1))
    if best.x is None or (away @ best.x).max() < _ZERO:
        return np.zeros(design.shape[1])
    return np.asarray(np.linalg.lstsq(away, away @ best.x, _SINGULAR)[0], np.float64)  # less any idle part
