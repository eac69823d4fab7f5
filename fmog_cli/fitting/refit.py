"""Fitting a model again, to other weights or other rows, by a short climb from its own parameters.

The graph, the levels, the priors, the order of categories and the margins' knots are held. So the copies
that a resample makes reach no independence test and no held-out fold, which would take them for evidence.
An ensemble is too dear to fit again, so one fresh member stands for it, or else its first fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.fitting import full_information
from fmog_cli.fitting.arrangement import Arrangement
from fmog_cli.fitting.base import Attempt, ComponentFit, Solution, Start, model_of
from fmog_cli.fitting.candidates import Discrete, by_coordinate, first_candidate
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.recipes import recipe_for
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import refitted_arrows
from fmog_cli.inference.queries import draw_blank_parents
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.regression import Regression
from fmog_cli.model.rows import Rows, resampled
from fmog_cli.objective.encoding import Encoder
from fmog_cli.objective.floor import recording_step
from fmog_cli.objective.least_squares import two_stage
from fmog_cli.objective.splines.pilot import Spline, fit_spline
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FittedModel

_MOST_STEPS, _MOST_WITH_MARGINS = 60, 30  # after which a warm start only creeps along a boundary or a kink
_LEAST_GAINS = 1e-4, 0.03  # in nats, where half a nat is a standard error
_ROUNDS, _PATIENCE = 4, 3  # of stochastic EM. Each leaves the missing share of the information to be made up.
_MEMBER_LEVELS = 3  # at least
_WORTH_A_ROUND = 0.5  # nats, over all the rows


def refit(
    model: FittedModel,
    rows: Rows,
    rng: np.random.Generator,
    runtime: Runtime | None = None,
    *,
    as_member: bool = False,
) -> FittedModel:
    """For rows that are coded by the model's types. A resample keeps every row, some with no weight.

    A fit `as_member` varies as freely as an ensemble's members do. The first fit varies less.
    """
    density, plan, runtime = model.density, model.plan, runtime or Runtime()
    rows = replace(rows, arrows=density.arrows)
    if not rows.blank_parents.any():
        averaged = {name for one in model.record.searches or () if one.chosen.members for name in one.columns}
        moved = replace(model, density=density.with_arrows(refitted_arrows(rows)))
        fits = [
            _again(fit, plan, rng, as_member=as_member and {*fit.data.graph.nodes} <= averaged)
            for fit in warm_fits(moved, rows, runtime)
        ]
        fresh = model_of(fits, density.graph, plan, model.record.seed)
        density, status, trace = fresh.density, fresh.record.status, fresh.record.trace
    elif full_information.is_exact(plan, density.arrows):
        density, status, trace = full_information.maximise(density, rows, plan.tol, plan.max_iter, runtime)
    else:
        return stochastic_em(model, rows, _ROUNDS, rng, runtime)[0]
    searches = [
        search.model_copy(update={"chosen": search.chosen.replace(members=None)})
        for search in model.record.searches or ()
    ]
    return replace(model, density=density).recording(
        status=status, trace=trace, searches=tuple(searches) or None
    )


def stochastic_em(
    model: FittedModel, rows: Rows, most_rounds: int, rng: np.random.Generator, runtime: Runtime
) -> tuple[FittedModel, Rows]:
    """Draw the blank parents, refit, and repeat while the known cells grow likelier.

    This is Celeux and Diebolt's (1985) method. Each row is completed once in a round, so priors see the true
    number of rows. The best round's model is returned, with the rows that it was fitted to.
    """
    stage = runtime.stage("blanks", "drawing blank parents, round {}")
    drawn, best, highest, n_idle = completed(rows, model.density, rng, runtime)[0], None, -np.inf, 0
    for _ in range(most_rounds):
        model = refit(model, drawn, rng, runtime)
        latest = model, drawn
        drawn, score = completed(rows, model.density, rng, runtime)
        n_idle = 0 if score > highest + _WORTH_A_ROUND else n_idle + 1
        if score > highest:
            best, highest = latest, score
        if n_idle == _PATIENCE or stage.step():
            break
    return best or latest


def completed(rows: Rows, density: Density, rng: np.random.Generator, runtime: Runtime) -> tuple[Rows, float]:
    """The rows with their blank parents drawn, and the log-likelihood of their known cells.

    They keep the steps of the known cells, since draws fall between those and would take away the floor.
    """
    drawn, scores = draw_blank_parents(density, rows.values, rng, runtime.threads)
    numbers = {
        name: cells
        for name, cells in zip(rows.columns, rows.values.T, strict=False)
        if not rows.arrows.types[name].categories
    }
    steps = {name: recording_step(cells[~np.isnan(cells)]) for name, cells in numbers.items()}
    rows = replace(rows, arrows=density.arrows) if density.arrows.curves else rows
    return replace(rows, values=drawn, steps=steps | rows.steps), float(scores @ rows.weights)


def warm_fits(model: FittedModel, rows: Rows, runtime: Runtime) -> Iterator[ComponentFit]:
    """Each component's problem for these rows, with the model's own parameters as its solution."""
    density, plan = model.density, by_coordinate(model.plan, model.density.arrows)
    rows, latent = replace(rows, arrows=density.arrows), density.types.latent_graph(density.graph)
    chosen = {frozenset(search.columns): search.chosen for search in model.record.searches or ()}
    for names, mixture in density.components.items():
        graph = latent.subgraph(names)
        data = _WarmData(graph, rows, density.graph, density)
        candidate = chosen.get(frozenset(names)) or first_candidate(
            plan, graph, Discrete.of(names, data.cells)
        )
        if candidate.members:
            mixture = _first_levels(mixture, candidate.levels(*names[: mixture.pool.layout.sizes[0]]))
        candidate = candidate.replace(members=None)
        coupled = tuple(sorted(one.blocks for one in mixture.indicators.couplings if len(one.log_shares) > 1))
        fitter = ComponentFitter(data, plan, model.record.seed, runtime)
        problem = fitter.problem(
            candidate,
            Arrangement(Graph.complete(names) if candidate.sources else graph, mixture.pool.layout, coupled),
        )
        transforms = problem.encoder.origin
        transforms[:, problem.encoder.n_theta :] = data.first_delta()
        yield ComponentFit(
            data, candidate, problem, Solution(mixture, 0.0, "converged", (0.0,), transforms=transforms)
        )


def _first_levels(mixture: Mixture, k: int) -> Mixture:
    """An ensemble's first member, whose levels lead those of the rest."""
    leading, *others = mixture.indicators.log_weights
    indicators = Indicators.independent([leading[:k] - np.logaddexp.reduce(leading[:k]), *others])
    return Mixture(mixture.pool.of_levels(slice(k)), indicators)


def _again(fit: ComponentFit, plan: Plan, rng: np.random.Generator, *, as_member: bool) -> ComponentFit:
    """Only a candidate that was sketched in its search has a `leading` clique, and can be sketched again."""
    candidate, rough = fit.candidate, plan.replace(tol=1e-3, max_iter=_MOST_WITH_MARGINS)
    fitter = ComponentFitter(fit.data, rough, int(rng.integers(2**31)), fit.problem.runtime)
    if (
        candidate.leading
        and not fit.data.has_regressors
        and (as_member or not fitter.rows_to_climb(candidate))
    ):
        k = max(candidate.levels(*candidate.leading), _MEMBER_LEVELS)
        return fitter.with_sources(fitter.sketch(candidate.with_levels(candidate.leading, k)))
    return fitter.with_sources(_climbed(fit, replace(fitter, plan=plan), rng))


def _climbed(fit: ComponentFit, fitter: ComponentFitter, rng: np.random.Generator) -> ComponentFit:
    recipe, encoder = recipe_for(fitter.plan, fit.candidate), fit.problem.encoder
    if "weights" not in recipe.takes:
        repeated = encoder.batch.take(resampled(encoder.batch.weights))
        encoder = replace(encoder, batch=replace(repeated, weights=np.ones(len(repeated.rows))))
    problem = replace(
        fit.problem,
        encoder=encoder,
        max_iter=_MOST_WITH_MARGINS if encoder.splines else _MOST_STEPS,
        tol=float(np.clip(fit.problem.tol, *np.divide(_LEAST_GAINS, fit.problem.size))),
    )
    one_level = partial(fitter.one_level, fit.candidate, problem)
    transforms = one_level().transforms if fit.candidate.particles else fit.transforms  # which particles hold
    start = Start(fit.solution.mixture, fitted=True, transforms=transforms)
    solution = recipe.fit(problem, start, Attempt(fit.candidate, 0, rng, -np.inf, one_level))
    return replace(fit, solution=solution)


@dataclass(frozen=True)
class _WarmData(ComponentData):
    """Rows in the units of the density `start`."""

    start: Density

    @cached_property
    def scaling(self) -> Scaling:
        centre = self.start.scaling.centre[self._coordinates]
        scale = self.start.scaling.scale[self._coordinates]
        for column, (at, of_regressors) in enumerate(self._regressor_scalings):
            centre[column] += self._departures[at, column] @ of_regressors.centre
        return Scaling(centre, scale)

    @cached_property
    def is_held(self) -> Mask:
        """Files of formats 1 and 2 have least squares coefficients for a column with many ties."""
        is_held = self.is_instrumented
        if self.start.keeps_slivers and self.start.regression:
            first = two_stage(self.arrows, self.rows.values, self.whole)[0].coefficients
            is_same = np.isclose(first, self._coefficients, rtol=1e-9, atol=0).all(axis=0) & first.any(axis=0)
            is_held = is_held | np.take(is_same, self._coordinates)
        return is_held

    def floor(self, encoder: Encoder) -> Vector:
        return self.start.floor[self._coordinates]

    def first_delta(self) -> Matrix:
        """The standardised coefficients to start from. Only those of categories are not zero."""
        delta = self.plain.origin
        for column, (at, of_regressors) in enumerate(self._regressor_scalings):
            if self.cells.is_category[column]:
                delta[column, : len(at)] = self._departures[at, column] * of_regressors.scale
        return delta / self.scaling.scale[:, None]

    @cached_property
    def _first_regression(self) -> Regression:
        """The model's, but a category's prior is centred on zero, and what a fit holds must start afresh."""
        coefficients = self._coefficients.copy()
        coefficients[:, np.array(self._coordinates)[self.cells.is_category]] = 0
        has_levels = self.start.components[self.graph.nodes].pool.layout.n_configs > 1
        is_held = self.is_held & (has_levels or not self.start.margins.keys().isdisjoint(self.graph.nodes))
        if (held := np.array(self._coordinates)[is_held]).size and self.start.regression:
            afresh = two_stage(self.arrows, self.rows.values, self.whole, self.rows.weights)[0]
            coefficients[:, held] = afresh.coefficients[:, held]
        return Regression(self.arrows, coefficients)

    @property
    def _coefficients(self) -> Matrix:
        regression = self.start.regression
        return regression.coefficients if regression else np.zeros(self.arrows.term_mask().shape)

    @cached_property
    def _departures(self) -> Matrix:
        """(n_terms, n_vars), of the model's coefficients from the first regression's."""
        return (self._coefficients - self._first_regression.coefficients)[:, self._coordinates]

    @cached_property
    def _steps(self) -> Vector:
        return self._recorded_steps / self.start.scaling.scale[self._coordinates]

    def _spline(self, name: str, x: Vector, step: float) -> Spline | None:
        """It takes no weights, so that every resample has the same family of margins."""
        if (margin := self.start.margins.get(name)) is None:
            return None
        x = x[~np.isnan(x)]
        return fit_spline(x, np.ones(len(x)), step, self._n_directions, margin.knots).through(margin)
