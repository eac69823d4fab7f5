"""From the fits of a model's components to draws from its posterior, with a record of how well they mixed.

The components share no parameter and no term of the likelihood, so each is sampled alone.
"""

from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.base import Problem
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.sampling.component import sample_component
from fmog_cli.fitting.sampling.convergence import r_hat_and_ess
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.quantities import Quantities
from fmog_cli.model.density import Density
from fmog_cli.model.draws import Draws, evenly, parameters_of
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.components import JointFit, fit_components, joined
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.posterior import PosteriorRecord, Trace

_FEWEST_KEPT, _MOST_KEPT, _MOST_NUMBERS = 400, 1000, 500_000  # draws, and the numbers in them
_SCORED_ROWS, _WATCHED_ROWS = 200, 25
_N_TRACES, _TRACE_POINTS = 3, 400


def check_sampled(observations: Rows) -> None:
    if n_rows := np.count_nonzero(observations.blank_parents.any(axis=1)):
        raise InputError(
            f"estimator: bayes needs an exact likelihood, and {n_rows:,} rows have a blank parent of a known "
            "cell. Leave those rows out, or join such columns by edges in place of arrows, or remove "
            "estimator."
        )


def sample_posterior(
    observations: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime
) -> tuple[JointFit, PosteriorRecord]:
    """The fit of the posterior's mode, whose density also has draws."""
    fit = fit_components(observations, graph, plan, seed, runtime)
    mode, parts, n_parts = fit.density, [], len(fit.finals)
    for at, final in enumerate(fit.finals):
        titled = runtime.part(1, f"component {at + 1} of {n_parts}" * (n_parts > 1))
        parts.append(sample_component(final.fitter, final.fit, (seed, at), titled))
    runtime.show("checking the chains")
    n_chains, n_draws, _ = parts[0].chains.positions.shape
    n_kept = np.clip(_MOST_NUMBERS // sum(part.chart.size for part in parts), _FEWEST_KEPT, _MOST_KEPT)

    def parameters(chain: int, draw: int) -> Vector:
        return parameters_of(joined(mode.graph, mode.arrows, [part.density(chain, draw) for part in parts]))

    kept = evenly(n_draws, int(n_kept) // n_chains).tolist()
    draws = Draws.of(mode, np.array([[parameters(chain, at) for at in kept] for chain in range(n_chains)]))
    divergences = sum(part.chains.divergences for part in parts)
    record = _record(draws, observations.values, divergences, n_parts * n_chains * n_draws)
    warnings = (*fit.warnings, *_assumption_warnings([part.fit.problem for part in parts], observations))
    return replace(fit, density=replace(mode, draws=draws), warnings=warnings), record


def _record(draws: Draws, values: Matrix, divergences: int, iterations: int) -> PosteriorRecord:
    """What is watched is the rows' mean score, some rows' own, and all that `fmog estimates` reports."""
    quantities, scored = Quantities(draws.mode), evenly(len(values), _SCORED_ROWS)
    watched = evenly(len(scored), _WATCHED_ROWS)

    def measures(draw: Density) -> Vector:
        scores = DensityEngines.of(draw).log_density(values[scored])
        return np.concatenate([[scores.mean()], scores[watched], quantities(draw)])

    names = [
        "mean training score",
        *(f"score of training row {row + 1:,}" for row in scored[watched]),
        *(label.wording for label in quantities.labels),
    ]
    traces = draws.traces(measures)
    r_hat, ess = r_hat_and_ess(traces)
    r_hat[0], ess[0] = np.nan_to_num(r_hat[0], nan=1e6), np.nan_to_num(ess[0], nan=1)  # if nothing moved
    points = evenly(traces.shape[2], _TRACE_POINTS // draws.n_chains)
    worst = 1 + np.argsort(-r_hat[1:])[: min(_N_TRACES - 1, np.count_nonzero(r_hat[1:] > 0))]
    shown = (
        Trace(name=names[at], r_hat=r_hat[at], ess=ess[at], chains=traces[at][:, points].tolist())
        for at in (0, *worst)
    )
    return PosteriorRecord(
        r_hat=np.nanmax(r_hat),
        ess=np.nanmin(ess),
        divergences=divergences,
        iterations=iterations,
        traces=tuple(shown),
    )


def _assumption_warnings(problems: list[Problem], observations: Rows) -> list[str]:
    tied = [
        problem.graph.nodes[at]
        for problem in problems
        for at in problem.held_coefficients
        if problem.encoder.batch.regressors[:, at].any()
    ]
    of_ties = (
        f"{listing(tied)} has many ties, which line up only if its coefficients are zero, so the posterior "
        "may draw them there. If it is a count or has a bound, say so with --types, or use kind: gaussian."
    )
    of_groups = (
        "The posterior takes the rows to be independent, and those of a group are not, so its intervals may "
        "be too narrow. For intervals that allow for groups, remove estimator and use fmog estimates."
    )
    return [of_ties] * bool(tied) + [of_groups] * (observations.groups is not None)
