"""The distributions of blank cells, given the known cells of their rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from fmog_cli.arrays import Indices, Mask, Matrix
from fmog_cli.inference.base import Engine, Marginals
from fmog_cli.inference.classes import Classes
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.missing_parents.audit import record
from fmog_cli.inference.missing_parents.distributions import Blend, Draws, Weighted
from fmog_cli.inference.missing_parents.routes import Route, routes
from fmog_cli.inference.missing_parents.weighting import Completions, Weighting
from fmog_cli.inference.predictive import Predictive
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.base import ColumnType
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Continuous

Distribution = Predictive | Classes | Weighted
Task = Callable[[Indices, int, Distribution], None]

N_DRAWS = 4096

_NEGLIGIBLE = 1e-14  # a posterior weight that is not worth its integrals


def visit_conditionals(solver: DensityEngines, values: Matrix, wanted: Mask, task: Task) -> Mask:
    """Hand `task` some rows, a column and its distribution in them, for the `wanted` (n_rows, n_columns).

    Returns those of the cells whose distributions come from draws.
    """
    is_chained, is_simulated = wanted & _feels_blank_parents(solver, values), np.zeros_like(wanted)
    Conditionals.of(solver, values, task).visit(wanted & ~is_chained)
    for column in np.flatnonzero(is_chained.any(axis=0)).tolist():
        chained, is_own = np.flatnonzero(is_chained[:, column]), np.arange(wanted.shape[1]) == column
        for at, route in routes(solver, values[chained], is_own):
            rows = chained[at]
            if isinstance(route, Weighting):
                route = _including(route, column)
                is_simulated[rows, column] = not route.is_exact
            for some, distribution in _along(route, values[rows], column):
                task(rows[some], column, distribution)
    return is_simulated


def _including(route: Weighting, column: int) -> Weighting:
    """With the column drawn too, unless it is a number beside categories that can be summed exactly."""
    density = route.solver.density
    is_blended = route.is_exact and not density.types[density.columns[column]].categories
    return route if is_blended else replace(route, columns=np.union1d(route.columns, [column]))


def _along(route: Route, values: Matrix, column: int) -> Iterable[tuple[Indices, Distribution]]:
    return (
        _weighted(route, values, column) if isinstance(route, Weighting) else _direct(route, values, column)
    )


def _feels_blank_parents(solver: DensityEngines, values: Matrix) -> Mask:
    """(n_rows, n_columns), where a cell has one, or is in a component that a known cell's bears on."""
    arrows, n_columns = solver.density.arrows, len(solver.density.columns)
    if not arrows.parents:
        return np.zeros((len(values), n_columns), dtype=np.bool_)
    has_one, owners = np.isnan(values) @ arrows.mask(), arrows.types.owners(arrows.columns)
    touched = arrows.needed(values)[:, :n_columns] | (has_one & arrows.observed(values))
    for own, _ in solver.engines:
        has_one[:, owners[own]] |= touched[:, owners[own]].any(axis=1, keepdims=True)
    return has_one


def _direct(solver: DensityEngines, values: Matrix, column: int) -> list[tuple[Indices, Distribution]]:
    found: list[tuple[Indices, Distribution]] = []
    wanted = np.tile(np.arange(len(solver.density.columns)) == column, (len(values), 1))
    Conditionals.of(solver, values, lambda rows, _, own: found.append((rows, own))).visit(wanted)
    return found


def _weighted(route: Weighting, values: Matrix, column: int) -> Iterator[tuple[Indices, Distribution]]:
    solver, density = route.solver, route.solver.density
    kind = density.types[density.columns[column]]
    if route.is_exact and isinstance(kind, Continuous):
        yield from ((found.rows, _blend(solver, found, column, kind)) for found in route.completions(values))
        return
    is_forward = ~density.arrows.needed(values).any(axis=1) & (not route.is_exact)
    for row in np.flatnonzero(is_forward)[:, None]:  # plain draws need no weights. Each row has the same seed
        drawn = solver.sample(values[row], N_DRAWS, np.random.default_rng(0))[None, :, column]
        record(np.full(1, N_DRAWS, dtype=np.float64))
        yield row, _empirical(kind, np.full(drawn.shape, 1 / N_DRAWS), drawn)
    rest = np.flatnonzero(~is_forward)
    for found in route.completions(values[rest]):
        yield rest[found.rows], _empirical(kind, found.weights, found.values[..., column])


def _blend(solver: DensityEngines, found: Completions, column: int, kind: Continuous) -> Blend:
    parts = _direct(solver, found.values.reshape(-1, found.values.shape[2]), column)
    return Blend(kind, found.weights, [(at, part) for at, part in parts if isinstance(part, Predictive)])


def _empirical(kind: ColumnType, weights: Matrix, drawn: Matrix) -> Classes | Draws:
    if isinstance(kind, Categorical):
        return Classes(
            np.column_stack([np.vecdot(weights, drawn == c) for c in range(len(kind.categories))]), kind
        )
    assert isinstance(kind, Continuous)
    return Draws(kind, weights, drawn)


@dataclass(frozen=True)
class Conditionals:
    """Hands `task` some rows, a column, and its distribution given the `latent` cells and the `offsets`."""

    solver: DensityEngines
    latent: Cells
    offsets: Matrix
    task: Task

    @classmethod
    def of(cls, solver: DensityEngines, values: Matrix, task: Task) -> Self:
        return cls(solver, solver.latent(values)[0], solver.density.offsets(values), task)

    def visit(self, wanted: Mask) -> None:
        """For the `wanted` (n_rows, n_columns) of the blank cells."""
        owners = self.solver.density.types.owners(self.solver.density.columns)
        for own, engine in self.solver.engines:
            self._numbers(engine, own, owners[own], wanted[:, owners[own]] & ~self.latent.is_category[own])
            for column in np.unique(owners[own][self.latent.is_category[own]]).tolist():
                if len(rows := np.flatnonzero(wanted[:, column])):
                    self.task(rows, column, self._classes(engine, own, column, rows))

    def _numbers(self, engine: Engine, own: list[int], columns: Indices, wanted: Mask) -> None:
        density, asked = self.solver.density, np.flatnonzero(wanted.any(axis=1))
        cells = self.latent[asked].columns(own)

        def split(at: Indices, marginals: Marginals) -> None:
            slots = np.cumsum(cells[at].is_blank, axis=1) - 1
            for place in np.flatnonzero(wanted[asked[at]].any(axis=0)):
                rows, name = np.flatnonzero(wanted[asked[at], place]), density.columns[columns[place]]
                weights, means, sds = (part[:, rows, slots[rows, place]].T for part in marginals)
                weights[weights < _NEGLIGIBLE] = 0.0
                rows, kind, scaling = asked[at][rows], density.types[name], density.scaling
                assert isinstance(kind, Continuous)
                units = self.offsets[rows, own[place]] + scaling.centre[own[place]], scaling.scale[own[place]]
                self.task(
                    rows,
                    int(columns[place]),
                    Predictive(weights, means, sds, density.margins.get(name), *units, kind),
                )

        engine.conditionals(cells, split, self.solver.threads)

    def _classes(self, engine: Engine, own: list[int], column: int, rows: Indices) -> Classes:
        """In proportion to the scores of the rows with each category in turn."""
        name = self.solver.density.columns[column]
        kind, alone, at = (
            self.solver.density.types[name],
            self.solver.density.marginal([name]),
            self.solver.density.coordinates_of(name),
        )
        assert isinstance(kind, Categorical)
        scores, offsets = np.full((len(rows), len(kind.categories)), -np.inf), self.offsets[rows][:, at]
        for code in kind.seen:
            answer = alone.to_latent(
                kind.encode(np.full(len(rows), float(code))).map(lambda ends: ends - offsets)
            )[0]
            scores[:, code] = engine.log_density(
                self.latent[rows].with_columns(at, answer).columns(own), self.solver.threads
            )
        return Classes(softmax(scores, axis=1), kind)
