"""Where a table's cells fall in a model's distributions. A true model makes these ranks uniform.

They are taken on the latent coordinates, where they are the same and no margin has to be integrated. A cell
that stands for an interval, as a category, a whole number or a tied value does, has its rank drawn between
those of its ends. Each coordinate of a nominal column is ranked given the earlier ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.base import Marginals
from fmog_cli.inference.queries import engines_of
from fmog_cli.model.density import Density
from fmog_cli.objective.floor import recording_step

_MOST_WORK = 4e7  # of conditioning: a few seconds
_MOST_COORDINATES = 6  # of a column


class Ranks:
    """Of the `chosen` rows of a table's `values` (n_rows, n_inputs)."""

    def __init__(self, density: Density, values: Matrix, chosen: Indices) -> None:
        self._types, self._of_errors = density.types, density.of_errors()
        errors = density.errors(values[chosen])
        steps = np.column_stack([_steps_of_ties(values[:, at])[chosen] for at in range(len(density.columns))])
        reach = errors.is_point * steps[:, density.types.owners(density.columns)] / 2
        self._cells = density.to_latent(errors)[0]
        self._spread = density.to_latent(
            replace(errors, lower=errors.lower - reach, upper=errors.upper + reach)
        )[0]
        self._places = np.random.default_rng(0).random(reach.shape)

    def alone(self, names: Sequence[str]) -> list[Vector]:
        """For each column, the ranks of its known cells."""
        return [self._of_column(self._of_errors.marginal(self._ranked(name)), name) for name in names]

    def given_the_rest(self, names: Sequence[str]) -> list[Vector] | None:
        """The same given each row's other cells, or None if that would take long."""
        sizes = {
            name: mixture.pool.layout.n_configs * len(own)
            for own, mixture in self._of_errors.components.items()
            for name in own
        }
        if sum(sizes[own] for name in names for own in self._ranked(name)) * len(self._cells) > _MOST_WORK:
            return None
        return [self._of_column(self._of_errors, name) for name in names]

    def _ranked(self, name: str) -> tuple[str, ...]:
        return self._types.coordinates([name])[:_MOST_COORDINATES]

    def _of_column(self, density: Density, name: str) -> Vector:
        own = self._types.coordinates([name])
        return np.concatenate([self._of_first(density, own[at:]) for at in range(len(self._ranked(name)))])

    def _of_first(self, density: Density, hidden: Sequence[str]) -> Vector:
        """The ranks of the first of the `hidden` coordinates, given all that the density has beside them."""
        parts = zip(density.components, engines_of(density), strict=True)
        names, engine = next((names, engine) for names, (_, engine) in parts if hidden[0] in names)
        target = self._of_errors.coordinates.index(hidden[0])
        rows = np.flatnonzero(~self._cells.is_blank[:, target])
        cells = self._cells[rows].columns(self._of_errors.positions(names)).without(np.isin(names, hidden))
        slots, ranks = cells.is_blank[:, : names.index(hidden[0])].sum(axis=1), np.empty(len(rows))

        def rank(at: Indices, marginals: Marginals) -> None:
            weights, means, sds = (part[:, np.arange(len(at)), slots[at]] for part in marginals)
            low, high = (
                np.sum(weights * ndtr((ends[rows[at], target] - means) / sds), axis=0)
                for ends in (self._spread.lower, self._spread.upper)
            )
            ranks[at] = low + self._places[rows[at], target] * (high - low)

        if len(rows):
            engine.conditionals(cells, rank)
        return ranks


def _steps_of_ties(column: Vector) -> Vector:
    """(n_rows,): the column's recording step where a cell's value comes again, and else 0."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    step = recording_step(distinct) if len(distinct) > 1 else 0.0
    return np.where(np.isin(column, distinct[counts > 1]), step, 0.0)
