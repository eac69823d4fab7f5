"""A component's model from first to last: the search, the winner's fit, and the ensemble."""

from dataclasses import replace

import numpy as np

from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.em.chain import Clique
from fmog_cli.selection.ensemble import Ensemble
from fmog_cli.selection.search import Chosen, choose
from fmog_cli.spec.record import Trial

_SEARCH, _FIT_BEFORE_MORE, _LAST = 0.4, 0.4, 0.85  # shares of the time that is left
_ROUGH_TOL, _ROUGH_STEPS = 5e-4, 60  # closer convergence is lost in an ensemble
_SAMPLE, _SCORED = 8000, 2500  # rows


def final_fit(fitter: ComponentFitter) -> tuple[ComponentFit, tuple[Trial, ...]]:
    """The fit is to a fold's rows if time ran out before a better one."""
    chosen = choose(fitter, _SEARCH)
    fit = _first_fit(fitter, chosen)
    return _averaged(fit, fitter) if chosen.candidate.members else fit, chosen.trials


def _first_fit(fitter: ComponentFitter, chosen: Chosen) -> ComponentFit:
    """On a long table the starts compete on a sample. Their winner goes on with all the rows.

    It need not, nor converge closely, if an ensemble follows and there are no coefficients for that to hold.
    """
    candidate, values = chosen.candidate.replace(members=None), fitter.data.rows.values
    is_rough = bool(chosen.candidate.members) and not fitter.data.has_regressors
    n_distinct = fitter.data.plain.batch.patterns.max() + 1
    n_sampled = min(fitter.rows_to_climb(candidate), _SAMPLE) if is_rough else _SAMPLE
    is_long = (
        0 < n_sampled < n_distinct / (1 if is_rough else 2) and chosen.trials and not candidate.particles
    )
    sample = (
        np.sort(np.random.default_rng(fitter.seed).permutation(len(values))[:n_sampled]) if is_long else None
    )

    share = _FIT_BEFORE_MORE if chosen.candidate.members else _LAST
    stage = fitter.runtime.stage("fit", "fitting the chosen model, iteration {}", share)
    plan = fitter.plan
    if is_rough:  # the members stand for a second start
        plan = plan.replace(
            starts=max(plan.starts - 1, 1), tol=_ROUGH_TOL, max_iter=min(plan.max_iter, _ROUGH_STEPS)
        )
    fitter = replace(fitter, plan=plan, runtime=replace(fitter.runtime, tick=stage.step))
    if candidate.particles and chosen.fold_fits and plan.k == "auto":
        fit = fitter.resumed(chosen.fold_fits[0])
    else:
        fit = replace(fitter, sample=sample).fit(candidate) if n_sampled else fitter.sketch(candidate)
    if is_long and not (is_rough or stage.is_over):
        fit = replace(fitter, plan=plan.replace(starts=1)).fit(candidate, fit)
    if is_rough and not stage.is_over:  # as close as the ensemble needs
        fit = replace(fit, solution=replace(fit.solution, status="converged"))
    if not stage.is_over:
        return fit
    some = values[:: -(-len(values) // _SCORED)]
    return max([fit, *chosen.fold_fits[:1]], key=lambda rival: rival.density().log_density(some).sum())


def _averaged(fit: ComponentFit, fitter: ComponentFitter) -> ComponentFit:
    """The `fit` with its ensemble, to all of its data's rows."""
    data, limits, runtime = fit.data, fitter.limits, fitter.runtime
    stage = runtime.stage("ensemble", "the ensemble, fit {}", _LAST)
    ridge = fit.candidate.ridge or 0.0
    ensemble = Ensemble(fitter.plan, limits, data.rows.units, ridge, fitter.seed, runtime.threads, stage)
    mixture, n_members = ensemble.around(fit.solution.mixture, Clique.of(fit))
    candidate = fit.candidate.replace(members=n_members or None)
    fit = replace(fit, candidate=candidate, solution=replace(fit.solution, mixture=mixture))
    of_sources = replace(ensemble, limits=replace(limits, members=limits.members // 3))
    return fitter.with_sources(fit, lambda first, rows: of_sources.around(first, rows)[0])
