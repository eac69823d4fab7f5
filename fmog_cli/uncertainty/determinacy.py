"""Coefficients that the rows do not settle: with no bearing on any row, no best value, or very few rows.

A fit gives each a number all the same, as it must for a fold or a resample that lacks a category.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import linprog
from scipy.sparse import csr_array

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.inference.quantities import Label, Quantities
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
        moves = np.zeros((self.design.shape[1], len(self.density.coordinates)))
        anywhere, is_known = np.random.default_rng(0).normal(size=len(moves)), ~self.cells.is_blank[rows]
        for coordinate, terms in self._terms().items():
            root = np.linalg.qr(self.design[np.ix_(rows[is_known[:, coordinate]], terms)], mode="r")
            free = null_space(np.vstack([root, np.zeros(len(terms))]), _SINGULAR)
            moves[terms, coordinate] = free @ free.T @ anywhere[terms]
        return self.moved_by(moves, quantities)

    def moved_by(self, moves: Matrix, quantities: Quantities) -> Mask:
        """Which quantities change with these `moves` (n_terms + 1, n_coordinates) in the design's units."""
        density = self.density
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

    def endless_moves(self) -> Matrix:
        """Moves along which the likelihood rises for ever, as where a regressor separates a category."""
        moves, cells = np.zeros((self.design.shape[1], len(self.density.coordinates))), self.cells
        for coordinate, terms in self._terms().items():
            has_lower, has_upper = np.isfinite([cells.lower[:, coordinate], cells.upper[:, coordinate]])
            if (has_lower != has_upper).any():
                direction = _endless_direction(self.design[:, terms], has_lower, has_upper)
                moves[terms, coordinate] = direction * (np.abs(direction[:-1]).max() > _ZERO)
        return moves * (np.abs(moves) > _ZERO)

    def support(self, labels: Sequence[Label], rows: Rows, groups: Indices) -> Matrix:
        """(2, n_labels): how many groups bear on each, and what share of its variance their residuals show.

        Least squares gives a coefficient as sum_g a_g' y_g. With v_g the variance of each term, if half of an
        error is its group's, they are (sum v_g)^2 / sum v_g^2 (Carter, Schnepel and Steigerwald, 2017), and
        1 - sum a_g' H_gg a_g / a' a for the hat matrix H. A total effect is its regressor's weakest.
        """
        sizes, names = np.bincount(groups, rows.weight_sds**2), self.density.arrows.terms
        individuals = (
            np.bincount(groups, rows.weights**2) / sizes
        )  # over 1 for a frequency that is not spelt out
        members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        overall = sizes.sum() ** 2 / np.sum(sizes**2 / individuals)
        support: dict[tuple[str, str] | None, tuple[float, float]] = {}
        for coordinate, terms in self._terms().items():
            design = np.where(self.cells.is_blank[:, [coordinate]], 0, self.design[:, terms])
            inverse = np.linalg.pinv(design.T * rows.weights @ design, _SINGULAR, hermitian=True)
            contrasts = np.eye(len(terms))
            contrasts[-1, :-1] = -(self.units.centre / self.units.scale)[terms[:-1]]
            for name, effects in zip(
                [*(names[at] for at in terms[:-1]), ""], contrasts @ inverse @ design.T, strict=True
            ):
                spreads = rows.weight_sds * effects
                shares = members @ spreads**2 + (members @ spreads) ** 2 + np.finfo(float).tiny
                shares /= shares.sum()
                pulls = members @ (design * (rows.weights * effects)[:, None])
                hidden = np.sum(pulls @ inverse * pulls / individuals[:, None]) / max(
                    rows.weights @ effects**2, np.finfo(float).tiny
                )
                pair = 1 / np.sum(shares**2 / individuals), 1 - hidden
                support[self.density.coordinates[coordinate], name] = pair
                support["", name] = min(support.get(("", name), pair), pair)
        keys = [
            {"intercept": (a, ""), "total_effect": ("", b), "covariance": None}.get(kind, (a, b))
            for kind, a, b in labels
        ]
        return np.array([support.get(key, (overall, 1 - 1 / overall)) for key in keys]).T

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
        masks = enumerate(self.density.arrows.kept_mask().T)
        return {at: np.flatnonzero(np.append(mask, True)) for at, mask in masks if mask.any()}


def _endless_direction(design: Matrix, has_lower: Mask, has_upper: Mask) -> Vector:
    """One that takes no row's mean towards a finite end of its cell, and some away. It is 0 if there is none.

    That is a linear programme: maximise the sum of those moves, with each at least 0.
    """
    away = np.unique(np.vstack([design[has_lower], -design[has_upper]]), axis=0)
    best = linprog(-away.sum(axis=0), -away, np.zeros(len(away)), bounds=(-1, 1))
    if best.x is None or (away @ best.x).max() < _ZERO:
        return np.zeros(design.shape[1])
    return np.asarray(np.linalg.lstsq(away, away @ best.x, _SINGULAR)[0], np.float64)  # less any idle part
