"""A fitted component as the solution of its problem again, with all that a search chose held."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix
from fmog_cli.fitting.base import Attempt, OneLevel, Problem, Start
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.recipes import recipe_for
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.columns.types import Types
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.regression import Regression
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.components import by_coordinate, fitting_steps
from fmog_cli.selection.candidates import Discrete, first_candidate
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import FittedModel

_MOST_STEPS, _MOST_WITH_MARGINS = 60, 30  # after which a warm start only creeps along a boundary or a kink
_LEAST_GAINS = 1e-4, 0.03  # in nats, where half a nat is a standard error


@dataclass(frozen=True)
class Refit:
    """`mixture` and `transforms` solve the `problem`. Of an averaged fit, they are the first member's."""

    fitter: ComponentFitter
    candidate: Candidate
    problem: Problem
    mixture: Mixture
    transforms: Matrix

    @classmethod
    def of(cls, density: Density, fitter: ComponentFitter, candidate: Candidate) -> Self:
        """A density has lost an average's first member and its margins' coordinates. The seed gives them."""
        problem, scale = fitter.problem(candidate), fitter.data.scaling.scale
        mixture = density.components.get(problem.graph.nodes)
        if (
            mixture
            and mixture.pool.layout == problem.layout
            and not problem.encoder.splines
            and np.allclose(density.scaling.scale[density.positions(fitter.data.graph.nodes)], scale, atol=0)
        ):
            found = cls(fitter, candidate, problem, mixture, problem.encoder.origin)
            return replace(found, transforms=found._with_coefficients(density.regression))
        return cls.afresh(fitter, candidate)

    @classmethod
    def afresh(cls, fitter: ComponentFitter, candidate: Candidate) -> Self:
        fit = fitter.fit(candidate)
        return cls(fitter, candidate, fit.problem, fit.solution.mixture, fit.transforms)

    def within(self, density: Density) -> Density:
        """`density` with this component in place of its own."""
        part = self.fitter.data.density(
            self.candidate, self.problem.graph.nodes, self.mixture, self.transforms[self._order]
        )
        own, found = density.positions(part.density.columns), part.density
        centre, scale, regression = density.scaling.centre.copy(), density.scaling.scale.copy(), None
        centre[own], scale[own] = found.scaling.centre, found.scaling.scale
        if density.regression:
            regression = replace(density.regression, coefficients=density.regression.coefficients.copy())
            regression.coefficients[:, own] = part.regression.coefficients[:, own]
        others = {names: rest for names, rest in density.components.items() if names[0] not in found.columns}
        return replace(
            density,
            scaling=Scaling(centre, scale),
            components=others | found.components,
            margins={**density.margins, **found.margins},
            regression=regression,
        )

    def with_thresholds(self, types: Types) -> Self:
        """The same, but that its categories stand for the intervals of these `types`."""
        data, batch = self.fitter.data, self.problem.encoder.batch
        if types is data.arrows.types:
            return self
        own = np.flatnonzero(batch.cells.is_category)
        places = [data.arrows.coordinates.index(self.problem.graph.nodes[at]) for at in own]
        cells = batch.cells.with_columns(
            own, replace(data.arrows, types=types).cells(data.values).columns(places)
        )
        encoder = replace(self.problem.encoder, batch=replace(batch, cells=cells))
        return replace(self, problem=replace(self.problem, encoder=encoder))

    def to_rows(self, rows: Indices, rng: np.random.Generator) -> Self:
        """The solution for these training rows, which may come more than once, climbed to from this one."""
        encoder, transforms = self.problem.encoder, self.transforms.copy()
        problem = replace(
            self.problem,
            encoder=replace(encoder, batch=encoder.batch.take(rows)),
            max_iter=_MOST_WITH_MARGINS if encoder.splines else _MOST_STEPS,
            tol=float(np.clip(self.problem.tol, *np.divide(_LEAST_GAINS, len(rows)))),
        )
        # A fit with particles moves no coefficient. Those that stay where they start must start afresh.
        if held := list(range(len(transforms)) if self.candidate.particles else problem.held_coefficients):
            transforms[held] = self._with_coefficients(self._first_regression(self.fitter.data.part(rows)))[
                held
            ]
        attempt = Attempt(self.candidate, 0, rng, -np.inf, _no_start)
        solution = recipe_for(self.fitter.plan, self.candidate).fit(
            problem, Start(self.mixture, fitted=True, transforms=transforms), attempt
        )
        transforms = transforms if solution.transforms is None else solution.transforms
        return replace(self, problem=problem, mixture=solution.mixture, transforms=transforms)

    @property
    def _order(self) -> list[int]:
        """Where the problem has each of the component's coordinates."""
        return self.problem.graph.positions(self.fitter.data.graph.nodes)

    def _first_regression(self, data: ComponentData, delta: Matrix | None = None) -> Regression:
        """The one that a fit to `data` starts from, moved by the standardised coefficients `delta`."""
        straight, delta = (
            self.candidate.replace(margins="none"),
            data.plain.origin if delta is None else delta,
        )
        return data.density(straight, self.problem.graph.nodes, self.mixture, delta).regression

    def _with_coefficients(self, regression: Regression | None) -> Matrix:
        """The `transforms` with these coefficients, each of which is linear in its standardised one."""
        data, transforms, n_theta = self.fitter.data, self.transforms.copy(), self.problem.encoder.n_theta
        if regression is None:
            return transforms
        own, origin = list(map(data.arrows.coordinates.index, data.graph.nodes)), data.plain.origin
        first = self._first_regression(data).coefficients[:, own]
        for at, unit in enumerate(np.eye(origin.shape[1])):
            rates = self._first_regression(data, origin + unit).coefficients[:, own] - first
            moves = np.divide(
                regression.coefficients[:, own] - first, rates, np.zeros_like(rates), where=rates != 0
            )
            transforms[self._order, n_theta + at] = moves.sum(axis=0)
        return transforms


def refits(model: FittedModel, training: Rows) -> Iterator[Refit]:
    """One for each connected component, for rows in which each known cell has its regressors."""
    for part, candidate in chosen_candidates(model, training):
        yield Refit.of(model.density, fitter_of(model, part, training), candidate)


def fitter_of(model: FittedModel, part: Graph, rows: Rows) -> ComponentFitter:
    """For the component `part`, with the model's own order of categories and thresholds."""
    arrows, units = model.density.arrows, np.arange(len(rows.values))  # which only a search would use
    data = ComponentData(
        part, arrows, rows.values, fitting_steps(rows, model.plan), units, model.density.graph
    )
    return ComponentFitter(data, by_coordinate(model.plan, arrows), model.record.seed, Runtime())


def chosen_candidates(model: FittedModel, training: Rows) -> Iterator[tuple[Graph, Candidate]]:
    """Each connected component, and its model before any averaging or growth."""
    chosen = {search.columns: search.chosen for search in model.record.searches or ()}
    arrows = model.density.arrows  # whose categories were ranked with the blank parents drawn
    plan, discrete = (
        by_coordinate(model.plan, arrows),
        Discrete.of(arrows.coordinates, arrows.cells(training.values)),
    )
    for part in arrows.types.latent_graph(model.density.graph).components():
        first = first_candidate(plan, part, discrete)
        yield part, chosen.get(part.nodes, first).replace(pooled=None, grown=None)


def with_types(density: Density, types: Types) -> Density:
    """For types that differ from its own only in their thresholds."""
    if density.regression is None:
        return replace(density, types=types)
    regression = replace(density.regression, arrows=replace(density.arrows, types=types))
    return replace(density, types=types, regression=regression)


def _no_start() -> OneLevel:
    raise AssertionError("a warm start asks for no other")
