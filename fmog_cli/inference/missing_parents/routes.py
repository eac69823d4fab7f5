"""The choice of how each row is answered: directly, by its reduced form, or by weighing completions."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.distributions import Conditional
from fmog_cli.inference.error_moments import error_moments
from fmog_cli.inference.missing_parents.reduced_form import reduced_form
from fmog_cli.inference.missing_parents.weighting import Audit, Weighting
from fmog_cli.model.density import Density
from fmog_cli.parallel import by_pattern


class Router:
    """Answers as `DensityEngines` does, but any parent may be blank. `economy` is a `Weighting`'s."""

    def __init__(self, density: Density, threads: int, audit: Audit | None = None, economy: int = 1) -> None:
        self.engines, self._arrows = DensityEngines.of(density, threads), density.arrows
        moments = cache(partial(error_moments, density))
        self._weighting = partial(Weighting, self.engines, moments, [] if audit is None else audit, economy)

    def log_density(self, values: Matrix) -> Vector:
        scores = np.empty(len(values))
        for rows, route in self._routes(values):
            scores[rows] = route.log_density(values[rows])
        return scores

    def sample(self, values: Matrix, n_each: int, rng: np.random.Generator) -> Stack:
        """(n_rows, n_each, n_inputs)."""
        drawn = np.empty((len(values), n_each, values.shape[1]))
        for rows, route in self._routes(values):
            drawn[rows] = route.sample(values[rows], n_each, rng).reshape(len(rows), *drawn.shape[1:])
        return drawn

    def conditionals(self, values: Matrix, wanted: Mask) -> Iterator[Conditional]:
        is_chained = wanted & self._feels_blank_parents(values)
        yield from self.engines.conditionals(values, wanted & ~is_chained)
        for column in np.flatnonzero(is_chained.any(axis=0)):
            chained, is_target = np.flatnonzero(is_chained[:, column]), np.arange(wanted.shape[1]) == column
            for at, route in self._routes(values[chained], is_target):
                for part in route.conditionals(values[chained[at]], np.tile(is_target, (len(at), 1))):
                    yield part._replace(rows=chained[at[part.rows]])

    def _feels_blank_parents(self, values: Matrix) -> Mask | bool:
        """(n_rows, n_columns), where a cell has one, or is in a component that a known cell's bears on."""
        arrows, owners = self._arrows, self.engines.owners
        if not arrows.parents:
            return False
        feels: Mask = np.isnan(values) @ arrows.mask()
        touched = arrows.needed(values)[:, : len(arrows.columns)] | (feels & arrows.observed(values))
        for at, _ in self.engines.engines:
            feels[:, owners[at]] |= touched[:, owners[at]].any(axis=1, keepdims=True)
        return feels

    def _routes(
        self, values: Matrix, wanted: Mask | None = None
    ) -> Iterator[tuple[Indices, DensityEngines | Weighting]]:
        """Groups of rows, and what answers for their known cells and for the `wanted` (n_columns,) blanks."""
        arrows, n_columns = self._arrows, len(self._arrows.columns)
        if not arrows.parents:
            yield np.arange(len(values)), self.engines
            return
        needed = arrows.needed(values, wanted)[:, :n_columns]
        matters = arrows.observed(values) | needed | (False if wanted is None else wanted)
        for pattern, rows in by_pattern(np.hstack([needed, matters & (needed @ arrows.mask()[:n_columns])])):
            parents, children = np.split(pattern, 2)
            if not parents.any():
                yield rows, self.engines
                continue
            is_exact: Mask = np.zeros(len(rows), dtype=np.bool_)
            if reduced := reduced_form(self.engines, parents, children):
                is_exact |= ~arrows.cells(values[rows]).is_interval[:, reduced.engines[-1][0]].any(axis=1)
                if is_exact.any():
                    yield rows[is_exact], reduced
            if len(rest := rows[~is_exact]):
                yield rest, self._weighting(np.flatnonzero(parents))
