"""Fitting any one choice of model to a component's training rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.fitting import clusters, gmm, lvm, pooling, starts
from fmog_cli.fitting.algorithms import direct, gaussian, icf, relaxed, sequential, stochastic
from fmog_cli.fitting.choice import Choice, arrange
from fmog_cli.fitting.plan import DEFAULT_MAX_ITER, Plan
from fmog_cli.fitting.priors import ShrinkagePrior
from fmog_cli.fitting.problem import Algorithm, Problem, Runtime, Solution, Start
from fmog_cli.fitting.settings import AlgorithmName
from fmog_cli.fitting.training import Piece, Training

_ALGORITHMS: dict[AlgorithmName, Algorithm] = {
    "direct": direct.fit,
    "icf": icf.fit,
    "relaxed": relaxed.fit,
    "sequential": sequential.fit,
}

_ROUGH_TOL = 1e-4  # as coefficients move errors past knots, the gradient jumps, and hides any finer gain


@dataclass(frozen=True)
class Fit:
    choice: Choice
    problem: Problem
    solution: Solution

    @property
    def shape(self) -> Matrix:
        return self.problem.warp.origin if self.solution.shape is None else self.solution.shape


@dataclass(frozen=True)
class Solver:
    training: Training
    plan: Plan
    seed: int
    runtime: Runtime
    _gaussians: dict[Hashable, Fit] = field(default_factory=dict, init=False)

    def fit(self, choice: Choice) -> Fit:
        """The best of the plan's starts. Each depends on the seed and its number alone."""
        problem = self._problem(choice)
        if not choice.k and self.plan.algorithm and not self._is_plain(choice):
            return replace(self._gaussian(choice), choice=choice)
        solution = self._attempt(choice, problem, 0, -np.inf)
        for number in range(1, self.plan.starts):
            rival = self._attempt(choice, problem, number, solution.objective)
            solution = max(solution, rival, key=lambda own: own.objective)
        if choice.pooled:
            solution = pooling.pooled(problem, solution, choice.pooled, np.random.default_rng(self.seed))
        return Fit(choice, problem, solution)

    def piece(self, fit: Fit) -> Piece:
        shape = fit.shape[fit.problem.graph.positions(self.training.graph.nodes)]
        return self.training.piece(fit.choice, fit.problem.graph.nodes, fit.solution.mixture, shape)

    def _problem(self, choice: Choice) -> Problem:
        plan, training = self.plan, self.training
        arrangement = arrange(training.graph, choice)
        order = training.graph.positions(arrangement.graph.nodes)
        warp = training.warp(choice)
        shrinks = isinstance(plan.prior, ShrinkagePrior)
        return Problem(
            graph=arrangement.graph,
            layout=arrangement.layout,
            warp=warp.reordered(order),
            floor=training.floor(warp)[order],
            prior=ShrinkagePrior(strength=choice.strength, ridge=choice.ridge) if shrinks else plan.prior,
            max_iter=plan.max_iter,
            tol=max(plan.tol, _ROUGH_TOL) if warp.splines and warp.regressors.size else plan.tol,
            runtime=self.runtime,
            budget=plan.budget if plan.inference == "budgeted" else None,
            coupled=arrangement.coupled,
            n_classes=choice.classes or 1,
        )

    def _attempt(self, choice: Choice, problem: Problem, number: int, to_beat: float) -> Solution:
        """One start. With `init: lvm` it continues the very fit that `kind: lvm` makes from it."""
        plan, rng = self.plan, np.random.default_rng([self.seed, number])
        if plan.algorithm is None:
            return gmm.fit(problem, rng)
        if choice.particles or not self._is_plain(choice):
            base = self._gaussian(choice)
            order = base.problem.graph.positions(problem.graph.nodes)
            pool, shape = base.solution.mixture.pool, base.shape[order]
            moments = pool.mean[order], pool.covariance[np.ix_(order, order)]
            begin = stochastic.start if choice.particles else clusters.start
            mixture = begin(problem, problem.warp.at(shape).rows, *moments, number, rng)
            if choice.particles:
                return stochastic.fit(problem, mixture, shape, choice.particles, to_beat, rng)
            return direct.fit(problem, Start(mixture, shape=shape))

        start = Start(starts.start(problem, number, rng))
        if "lvm" in (plan.kind, plan.init):
            max_iter = plan.max_iter if plan.algorithm == "direct" else DEFAULT_MAX_ITER  # EM counts sweeps
            latent = lvm.fit(replace(problem, prior=None, max_iter=max_iter), start.mixture, rng)
            if plan.kind == "lvm":
                return latent
            start = Start(latent.mixture, fitted=True, shape=latent.shape)
        if (plan.kind, plan.algorithm) == ("gaussian", "icf"):
            return gaussian.fit(problem, start)
        return _ALGORITHMS[plan.algorithm](problem, start)

    def _is_plain(self, choice: Choice) -> bool:
        """Whether it is the paper's own model, which starts from independent columns."""
        return (choice.indicators, choice.margins, choice.strength) == ("independent", "none", None)

    def _gaussian(self, choice: Choice) -> Fit:
        """The same choice with one level, from which its starts take their shape and correlations."""
        key = choice.margins, choice.straight, choice.ridge
        if key not in self._gaussians:
            single = choice.but(k={}, pooled=None, particles=None)
            problem = self._problem(single)
            self._gaussians[key] = Fit(single, problem, direct.fit(problem, Start(starts.gaussian(problem))))
        return self._gaussians[key]
