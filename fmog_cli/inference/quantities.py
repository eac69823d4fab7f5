"""The figures that are reported of a density. None depends on how its levels are numbered."""

from typing import Literal, NamedTuple

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.error_moments import error_moments
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Density


class Label(NamedTuple):
    kind: Literal[
        "coefficient", "spread", "average_effect", "intercept", "covariance", "total_effect", "profile"
    ]
    a: str
    b: str = ""

    @property
    def wording(self) -> str:
        moment = f"variance of {self.a}" if self.a == self.b else f"covariance of {self.a} and {self.b}"
        return {
            "coefficient": f"coefficient of {self.b} for {self.a}",
            "spread": f"effect of {self.b} on the spread of {self.a}",
            "average_effect": f"average effect of {self.b} on {self.a}",
            "profile": f"curve of {self.a} on {self.b}",
            "intercept": f"intercept of {self.a}",
            "covariance": moment,
            "total_effect": f"total effect of {self.b} on {self.a}",
        }[self.kind]


class Quantities:
    """A function from densities with one graph and one set of arrows to a vector, which `labels` names.

    A category's latent coordinate has no units, so its error is given the variance 1 and its first
    threshold is put at 0, as in a probit.
    """

    def __init__(self, density: Density) -> None:
        arrows, names, types = density.arrows, density.coordinates, density.types
        terms, owners, is_arrow = arrows.terms, types.owners(density.columns), arrows.term_mask()
        self._is_category = np.array([bool(types[density.columns[at]].categories) for at in owners])
        numbers = [name for name in density.columns if not types[name].categories]
        self._as_terms, self._as_coordinates = list(map(terms.index, numbers)), density.positions(numbers)

        # An effect that passes through a category is no product of coefficients, and is left out.
        feeds = np.equal.outer(np.array(density.columns)[owners], list(types.terms(arrows.inputs).values()))
        steps = feeds @ is_arrow
        reach, is_bent = is_arrow, np.zeros_like(is_arrow)
        for _ in density.columns if steps.any() else ():
            reach, is_bent = reach | reach @ steps, (is_bent | reach & self._is_category) @ steps

        is_edge = types.latent_graph(density.graph).adjacency() & (owners[:, None] != owners)
        self._arrows, self._paths = np.nonzero(is_arrow.T), np.nonzero((reach & ~is_bent).T)
        self._pairs = np.nonzero(np.triu(is_edge) | np.eye(len(names), dtype=np.bool_))
        curves = arrows.curves
        self._spreads = [Label("spread", a, b) for a in names if a in curves for b in curves[a].spread_slopes]
        self.labels = [
            *(Label("coefficient", names[a], terms[b]) for a, b in np.transpose(self._arrows)),
            *self._spreads,
            *(Label("intercept", name) for name in names),
            *(Label("covariance", names[a], names[b]) for a, b in np.transpose(self._pairs)),
            *(Label("total_effect", names[a], terms[b]) for a, b in np.transpose(self._paths)),
        ]

    def __call__(self, density: Density) -> Vector:
        mean, covariance = error_moments(density)
        curves = density.arrows.curves
        mean[density.positions(curves)] += [one.intercept for one in curves.values()]
        units = np.where(self._is_category, np.sqrt(np.diag(covariance)), 1)
        covariance /= np.outer(units, units)
        covariance[self._is_category, self._is_category] = 1
        of_errors = (mean - _first_thresholds(density)) / units, covariance[self._pairs]
        if density.regression is None:
            return np.concatenate(of_errors)
        coefficients = density.regression.coefficients / units
        spreads = [curves[a].spread_slopes[b] for _, a, b in self._spreads]
        totals = self._total_effects(coefficients).T[self._paths]
        return np.concatenate([coefficients.T[self._arrows], spreads, *of_errors, totals])

    def _total_effects(self, coefficients: Matrix) -> Matrix:
        """C (I + B + B^2 + ...), where B has the arrows from the modelled columns of numbers."""
        total = paths = coefficients
        while (paths := paths[:, self._as_coordinates] @ coefficients[self._as_terms]).any():
            total = total + paths
        return total


def _first_thresholds(density: Density) -> Vector:
    """For each coordinate, with 0 for a number."""
    kinds = (density.types[name] for name in density.columns)
    by_column = (kind.thresholds if isinstance(kind, Categorical) else [[0.0]] for kind in kinds)
    return np.array([cuts[0] for thresholds in by_column for cuts in thresholds])
