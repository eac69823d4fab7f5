"""Fitting any one candidate to a component's training rows, by the recipe for it."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from fmog_cli.arrays import Indices
from fmog_cli.fitting import gradient
from fmog_cli.fitting.arrangement import Arrangement, arrange
from fmog_cli.fitting.base import Attempt, ComponentFit, OneLevel, Problem, Solution, Start
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.recipes import recipe_for
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.starts import independent, nearby
from fmog_cli.model.graph import Graph
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.priors import ShrinkagePrior

_ROUGH_TOL = 1e-4  # as coefficients move errors past knots, the gradient jumps, and hides any finer gain


@dataclass(frozen=True)
class ComponentFitter:
    data: ComponentData
    plan: Plan
    seed: int
    runtime: Runtime
    sample: Indices | None = None  # the rows that are fitted, if not all that set the scaling and the splines
    _one_level_fits: dict[Hashable, ComponentFit] = field(default_factory=dict, init=False)

    def fit(self, candidate: Candidate, near: ComponentFit | None = None) -> ComponentFit:
        """The best of the plan's starts. Each depends only on the seed, its number and any fit `near`."""
        near = near if near and nearby.is_near(near.candidate, candidate) else None
        if not near and not candidate.k and not candidate.is_the_papers and self.plan.algorithm == "direct":
            return replace(self._one_level_fit(candidate), candidate=candidate)
        problem, recipe = self.problem(candidate), recipe_for(self.plan, candidate)
        start = partial(nearby.start, near) if near else recipe.start
        one_level, solutions = partial(self.one_level, candidate, problem), list[Solution]()
        for number in range(self.plan.starts):
            to_beat = max((solution.objective for solution in solutions), default=-np.inf)
            attempt = Attempt(
                candidate, number, np.random.default_rng([self.seed, number]), to_beat, one_level
            )
            solutions.append(recipe.fit(problem, start(problem, attempt), attempt))
            solutions = [max(solutions, key=lambda solution: solution.objective)]
            if self.runtime.tick():
                break
        (best,) = solutions
        return ComponentFit(self.data, candidate, problem, best)

    def problem(self, candidate: Candidate, arranged: Arrangement | None = None) -> Problem:
        plan, encoder = self.plan, self.data.encoder(candidate)
        arranged = arranged or arrange(self.data.graph, candidate).nested(self.data.arrows.types)
        if self.sample is not None:
            encoder = replace(encoder, batch=encoder.batch.take(self.sample))
        order = self.data.graph.positions(arranged.graph.nodes)
        shrinkage = candidate.strength and ShrinkagePrior(strength=candidate.strength, ridge=candidate.ridge)
        is_gaussian = not candidate.k and not encoder.splines
        return Problem(
            graph=Graph(arranged.graph.nodes, ())
            if recipe_for(plan, candidate).is_diagonal
            else arranged.graph,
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
        key = candidate.margins, candidate.straight, candidate.ridge
        if key not in self._one_level_fits:
            single = candidate.replace(k={}, members=None, particles=None)
            problem = self.problem(single)
            solution = gradient.fit(problem, Start(independent.gaussian(problem)))
            self._one_level_fits[key] = ComponentFit(self.data, single, problem, solution)
        return self._one_level_fits[key]
