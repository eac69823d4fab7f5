"""Draws of one component's parameters, from chains that start at its fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fmog_cli.arrays import Vector
from fmog_cli.fitting import gradient
from fmog_cli.fitting.base import ComponentFit, Problem
from fmog_cli.fitting.component import ComponentDensity
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.sampling.chart import Chart
from fmog_cli.fitting.sampling.nuts import Chains, run_chains
from fmog_cli.spec.priors import ExpertsPrior


@dataclass(frozen=True)
class ComponentPosterior:
    fitter: ComponentFitter
    fit: ComponentFit
    chart: Chart
    chains: Chains

    def density(self, chain: int, draw: int) -> ComponentDensity:
        point, parameters = self.chart.point(self.chains.positions[chain, draw]), self.chart.target.parameters
        solution = replace(
            self.fit.solution, mixture=parameters.mixture(point), transforms=parameters.transforms_of(point)
        )
        return self.fitter.density(replace(self.fit, solution=solution))


def sample_component(
    fitter: ComponentFitter, fit: ComponentFit, seed: Sequence[int], runtime: Runtime
) -> ComponentPosterior:
    plan, problem = fitter.plan, replace(fit.problem, runtime=Runtime())  # the jobs go to the chains
    assert plan.chains
    assert plan.draws
    chart = Chart(gradient.target_of(problem), isinstance(problem.prior, ExpertsPrior))
    start = _inside(problem, chart, chart.target.parameters.point(fit.solution.mixture, fit.transforms))
    chains = run_chains(chart.log_density, chart.position(start), plan.chains, plan.draws, seed, runtime)
    return ComponentPosterior(fitter, fit, chart, chains)


def _inside(problem: Problem, chart: Chart, mode: Vector) -> Vector:
    """A prior that is no barrier may have its mode on the boundary, where a chain could not start."""
    if chart.target.prior.keeps_definite:
        return mode
    return gradient.ascend(problem, [gradient.behind_barrier(chart.target, gradient.STAGES[0])], mode)[
        0
    ].point
