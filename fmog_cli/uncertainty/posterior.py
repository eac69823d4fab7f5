"""From the fits of a model's components to draws from its posterior, with a record of how well they mixed.

The components share no parameter and no term of the likelihood, so each is sampled alone. Chains that
disagree have each seen a part of the posterior, in proportions that mean nothing, so they are stacked.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Matrix, Stack, Vector
from fmog_cli.fitting import gradient
from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.component import joined
from fmog_cli.fitting.refit import warm_fits
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.quantities import Quantities
from fmog_cli.model.density import Density
from fmog_cli.model.draws import Draws, evenly, parameters_of
from fmog_cli.model.regression import Regression
from fmog_cli.model.rows import Rows
from fmog_cli.objective.target import Target
from fmog_cli.regression.outcome import Outcome
from fmog_cli.spec.priors import ExpertsPrior
from fmog_cli.spec.record import MOST_R_HAT, FittedModel, PosteriorRecord, Trace
from fmog_cli.uncertainty.nuts import run_chains
from fmog_cli.uncertainty.summaries import r_hat_and_ess
from fmog_cli.uncertainty.unconstrained import Unconstrained

_FEWEST_KEPT, _MOST_KEPT, _MOST_NUMBERS = 400, 1000, 500_000  # draws, and the numbers in them
_SCORED_ROWS, _WATCHED_ROWS = 2000, 25
_STACKING_STEPS = 1000
_N_TRACES, _TRACE_POINTS = 3, 400


def sample_posterior(model: FittedModel, rows: Rows, runtime: Runtime) -> FittedModel:
    """The `model` is the posterior's mode, and gains draws."""
    plan, fits = model.plan, list(warm_fits(model, rows, Runtime()))  # the jobs go to the chains
    n_chains, n_draws = plan.chains or 1, plan.draws or 1
    seed = model.record.seed
    spaces = [
        Unconstrained(gradient.target_of(fit.problem), isinstance(plan.prior, ExpertsPrior)) for fit in fits
    ]
    chains = []
    for at, (fit, space) in enumerate(zip(fits, spaces, strict=True)):
        titled = runtime.part(1, f"component {at + 1} of {len(fits)}" if len(fits) > 1 else "")
        start = space.position(_inside(fit, space.target))
        chains.append(run_chains(space.log_density, start, n_chains, n_draws, (seed, at), titled))
    runtime.show("checking the chains")

    mode, rng = model.density, np.random.default_rng(seed)
    held = zip(mode.positions(mode.arrows.curves), mode.arrows.curves.values(), strict=True)
    noises = {at: Outcome.of(replace(rows, arrows=mode.arrows), at).line_noise(lines) for at, lines in held}

    def parameters(chain: int, draw: int) -> Vector:
        parts = [
            fit.at(space.target, space.point(run.positions[chain, draw])).density()
            for fit, space, run in zip(fits, spaces, chains, strict=True)
        ]
        return parameters_of(_with_drawn_lines(joined(model.density.graph, parts), noises, rng))

    n_kept = np.clip(_MOST_NUMBERS // sum(space.size for space in spaces), _FEWEST_KEPT, _MOST_KEPT)
    kept = evenly(n_draws, int(n_kept) // n_chains).tolist()
    stack = np.array([[parameters(chain, at) for at in kept] for chain in range(n_chains)])
    draws = Draws.of(_with_drawn_lines(mode, {}, rng), stack)
    record = _record(draws, rows, sum(run.divergences for run in chains), len(fits) * n_chains * n_draws)
    density = replace(draws.mode, draws=replace(draws, weights=record.weights))
    return replace(model, density=density).recording(posterior=record)


def _with_drawn_lines(
    density: Density, noises: dict[int, tuple[Matrix, Vector]], rng: np.random.Generator
) -> Density:
    """The lines that the chains held become coefficients, which vary as least squares' do."""
    if not (density.regression and (arrows := density.arrows).curves):
        return density
    coefficients, centre = density.regression.coefficients.copy(), density.scaling.centre.copy()
    centre[density.positions(arrows.curves)] += [lines.intercept for lines in arrows.curves.values()]
    for at, (noise, means) in noises.items():
        moves = rng.standard_normal(len(noise)) @ noise
        coefficients[arrows.term_mask()[:, at], at] += moves
        centre[at] -= moves @ means
    regression = Regression(replace(arrows, curves={}), coefficients)
    return replace(density, regression=regression, scaling=replace(density.scaling, centre=centre))


def _inside(fit: ComponentFit, target: Target) -> Vector:
    """A prior that is no barrier may have its mode on the boundary, where a chain could not start."""
    mode = target.parameters.point(fit.solution.mixture, fit.transforms)
    if target.prior.keeps_definite:
        return mode
    at, _, _ = gradient.ascend(fit.problem, [gradient.behind_barrier(target, gradient.STAGES[0])], mode)
    return at.point


def _record(draws: Draws, rows: Rows, divergences: int, iterations: int) -> PosteriorRecord:
    """What is watched is the rows' mean score, some rows' own, and all that `fmog estimates` reports."""
    quantities, scored = Quantities(draws.mode), evenly(len(rows.values), _SCORED_ROWS)
    watched = evenly(len(scored), _WATCHED_ROWS)
    scores = draws.traces(lambda draw: DensityEngines.of(draw).log_density(rows.values[scored]))
    names = [
        "mean training score",
        *(f"score of training row {row + 1:,}" for row in scored[watched]),
        *(label.wording for label in quantities.labels),
    ]
    traces = np.concatenate([[scores.mean(axis=0)], scores[watched], draws.traces(quantities)])
    r_hat, ess = r_hat_and_ess(traces)
    r_hat[0], ess[0] = np.nan_to_num(r_hat[0], nan=1e6), np.nan_to_num(ess[0], nan=1)  # if nothing moved
    points = evenly(traces.shape[2], _TRACE_POINTS // draws.n_chains)
    worst = 1 + np.argsort(-r_hat[1:])[: min(_N_TRACES - 1, np.count_nonzero(r_hat[1:] > 0))]
    shown = (
        Trace(name=names[at], r_hat=r_hat[at], ess=ess[at], chains=traces[at][:, points].tolist())
        for at in (0, *worst)
    )
    is_stacked = draws.n_chains > 1 and np.nanmax(r_hat) > MOST_R_HAT
    return PosteriorRecord(
        r_hat=np.nanmax(r_hat),
        ess=np.nanmin(ess),
        divergences=divergences,
        iterations=iterations,
        traces=tuple(shown),
        weights=tuple(stacking_weights(scores, rows.weights[scored])) if is_stacked else None,
    )


def stacking_weights(scores: Stack, frequencies: Vector) -> Vector:
    """The w that maximise sum_i log sum_c w_c p_c(row i | the others), with a prior of one row a chain.

    This is Yao, Vehtari and Gelman's (2022) stacking, by EM. `scores` (n_rows, n_chains, n_each) are log
    densities. A row is left out by giving the draws the ratios 1 / p(row), capped as in Ionides (2008).
    """
    log_ratios = np.minimum(-scores, logsumexp(-scores, axis=2, keepdims=True) - np.log(scores.shape[2]) / 2)
    left_out = logsumexp(log_ratios + scores, axis=2) - logsumexp(log_ratios, axis=2)
    counts = np.ones(scores.shape[1])
    for _ in range(_STACKING_STEPS):
        counts = 1 + frequencies @ softmax(left_out + np.log(counts), axis=1)
    return counts / float(counts.sum())
