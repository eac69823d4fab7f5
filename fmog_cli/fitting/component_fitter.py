"""Fitting any one candidate to a component's training rows, by the recipe for it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fmog_cli.arrays import Indices
from fmog_cli.fitting import gradient
from fmog_cli.fitting.arrangement import Arrangement, arrange
from fmog_cli.fitting.base import Attempt, ComponentFit, OneLevel, Problem, Solution, Start
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.cost import EFFORT_LIMITS, EffortLimits, work
from fmog_cli.fitting.em.chain import Clique
from fmog_cli.fitting.recipes import recipe_for
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.starts import independent, nearby
from fmog_cli.inference.tree.engine import MAX_CONFIGS
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture, Sourced
from fmog_cli.model.pool import Pool
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.priors import ShrinkagePrior

_ITERATIONS, _PART_LEVELS = 30, 3  # of a sketch
_CLIMBING_WORK = 2e8  # for one iteration of the exact fit that an ensemble follows
_FEWEST_CLIMBED = 1000  # rows, under which a sketch of all the rows is better than the exact fit of a sample
_ROUGH_TOL = 1e-4  # as coefficients move errors past knots, the gradient jumps, and hides any finer gain


@dataclass(frozen=True)
class ComponentFitter:
    data: ComponentData
    plan: Plan
    seed: int
    runtime: Runtime
    sample: Indices | None = None  # the rows that are fitted, if not all that set the scaling and the splines
    _one_level_fits: dict[Hashable, ComponentFit] = field(default_factory=dict, init=False)

    @property
    def limits(self) -> EffortLimits:
        return EFFORT_LIMITS[self.plan.effort or "normal"]

    def fit(self, candidate: Candidate, near: ComponentFit | None = None) -> ComponentFit:
        """The best of the plan's starts. Each depends only on the seed, its number and any fit `near`."""
        near = near if near and nearby.is_near(near.candidate, candidate) else None
        is_one_level = not (candidate.k or candidate.leading or candidate.is_the_papers)
        if not near and is_one_level and self.plan.algorithm == "direct":
            return replace(self._one_level_fit(candidate), candidate=candidate)
        problem, recipe = self.problem(candidate), recipe_for(self.plan, candidate)
        start = partial(nearby.start, near) if near else recipe.start
        one_level, solutions = partial(self.one_level, candidate, problem), list[Solution]()
        for number in range(self.plan.starts):
            to_beat = max((solution.objective for solution in solutions), default=-np.inf)
            rng = np.random.default_rng([self.seed, number])
            attempt = Attempt(candidate, number, rng, to_beat, one_level)
            solutions.append(recipe.fit(problem, start(problem, attempt), attempt))
            solutions = [max(solutions, key=lambda solution: solution.objective)]
            if self.runtime.tick():
                break
        (best,) = solutions
        return ComponentFit(self.data, candidate, problem, best)

    def resumed(self, other: ComponentFit) -> ComponentFit:
        """The fit by particles that goes on from one to most of these rows, whose z are nearly the same."""
        candidate, mixture, rng = other.candidate, other.solution.mixture, np.random.default_rng(self.seed)
        problem = self.problem(candidate)
        one_level = partial(self.one_level, candidate, problem)
        mixture = replace(mixture, pool=mixture.pool.plus_diagonal(problem.floor - other.problem.floor))
        start = Start(mixture, fitted=True, transforms=one_level().transforms)
        attempt = Attempt(candidate, 0, rng, -np.inf, one_level)
        solution = recipe_for(self.plan, candidate).fit(problem, start, attempt)
        return ComponentFit(self.data, candidate, problem, solution)

    def sketch(self, candidate: Candidate, n_iterations: int = _ITERATIONS) -> ComponentFit:
        """A quick fit by stochastic EM, with shared indicators.

        If the exact fit with one level is affordable, that gives the margins and the cliques with one level.
        """
        problem, rng, transforms, rest = self.problem(candidate), np.random.default_rng(self.seed), None, None
        layout = problem.layout
        if self.rows_to_climb(candidate.replace(k={})) >= len(problem.rows):
            mean, covariance, transforms, _ = self.one_level(candidate, problem)
            n_sketched = len(np.trim_zeros(np.subtract(layout.levels, 1), "b"))
            if kept := np.flatnonzero(layout.block >= n_sketched).tolist():
                single = replace(layout, levels=(1,) * len(layout.levels))
                rest = Mixture(Pool(single, mean, covariance), Indicators.even(single.levels)).marginal(kept)
        rows = Clique.encoded(self.data, problem, problem.encoder, transforms)
        mixture = rows.sketch(layout, candidate.ridge or 0, n_iterations, rng, rest)
        layout = mixture.pool.layout
        for name, block in zip(problem.graph.nodes, layout.block, strict=True):
            candidate = candidate.with_levels([name], layout.levels[block])
        solution = Solution(mixture, 0.0, "converged", (0.0,), transforms=transforms)
        return ComponentFit(self.data, candidate, replace(problem, layout=layout), solution)

    def with_sources(
        self, fit: ComponentFit, improved: Callable[[Mixture, Clique], Mixture] = lambda first, _: first
    ) -> ComponentFit:
        """With a sketch of each independent part of any sources that the candidate has, then `improved`."""
        if not (sources := fit.candidate.sources):
            return fit
        rows, rng, parts = replace(Clique.of(fit), tick=bool), np.random.default_rng(self.seed), []
        for part in self.data.graph.subgraph(sources).components():
            candidate = fit.candidate.replace(sources=None, k={}, leading=part.partition[0])
            arranged = arrange(part, candidate.with_levels(part.partition[0], _PART_LEVELS)).nested(
                self.data.arrows.types
            )
            at = fit.problem.graph.positions(arranged.graph.nodes)
            clique = replace(rows.columns(at), adjacency=arranged.graph.adjacency())
            parts.append(
                (at, improved(clique.sketch(arranged.layout, candidate.ridge or 0, _ITERATIONS, rng), clique))
            )
        mixture = replace(fit.solution.mixture, inference=Sourced(tuple(parts)))
        return replace(fit, solution=replace(fit.solution, mixture=mixture))

    def rows_to_climb(self, candidate: Candidate) -> int:
        """How many rows an exact fit may have if an ensemble follows, at any effort, or 0 if too few."""
        arranged, has_intervals = arrange(self.data.graph, candidate), self.data.cells.has_intervals
        of_a_row = work(arranged, 1, has_intervals) - work(arranged, 0, has_intervals)
        most = (_CLIMBING_WORK - work(arranged, 0)) / of_a_row
        is_enough = most >= min(_FEWEST_CLIMBED, len(self.data.rows.values))
        return int(most) if is_enough and arranged.is_within(MAX_CONFIGS) else 0

    def problem(self, candidate: Candidate, arranged: Arrangement | None = None) -> Problem:
        plan, encoder = self.plan, self.data.encoder(candidate)
        arranged = arranged or arrange(self.data.graph, candidate).nested(self.data.arrows.types)
        if self.sample is not None:
            encoder = replace(encoder, batch=encoder.batch.take(self.sample))
        order = self.data.graph.positions(arranged.graph.nodes)
        shrinkage = candidate.strength and ShrinkagePrior(strength=candidate.strength, ridge=candidate.ridge)
        is_diagonal = recipe_for(plan, candidate).is_diagonal
        is_gaussian = not candidate.k and not encoder.splines
        return Problem(
            graph=Graph(arranged.graph.nodes, ()) if is_diagonal else arranged.graph,
            layout=arranged.layout,
            encoder=encoder.reordered(order),
            floor=self.data.floor(encoder)[order],
            prior=shrinkage or plan.prior,
            max_iter=plan.max_iter,
            tol=max(plan.tol, _ROUGH_TOL) if encoder.splines and encoder.batch.regressors.size else plan.tol,
            runtime=self.runtime,
            n_kept=plan.budget if plan.inference == "budgeted" else None,
            coupled=arranged.coupled,
            n_classes=candidate.classes or 1,
            held_coefficients=() if is_gaussian else tuple(np.flatnonzero(self.data.is_held[order]).tolist()),
        )

    def one_level(self, candidate: Candidate, problem: Problem) -> OneLevel:
        fit = self._one_level_fit(candidate)
        order, pool = fit.problem.graph.positions(problem.graph.nodes), fit.solution.mixture.pool
        transforms, covariance = fit.transforms[order], pool.covariance[np.ix_(order, order)]
        return OneLevel(pool.mean[order], covariance, transforms, problem.encoder.at(transforms).rows)

    def _one_level_fit(self, candidate: Candidate) -> ComponentFit:
        key = candidate.margins, candidate.straight, candidate.ridge, candidate.sources
        if key not in self._one_level_fits:
            single = candidate.replace(k={}, members=None, particles=None, leading=None)
            problem = self.problem(single)
            solution = gradient.fit(problem, Start(independent.gaussian(problem)))
            self._one_level_fits[key] = ComponentFit(self.data, single, problem, solution)
        return self._one_level_fits[key]
