"""A component's model from first to last: the search, the winner's fit, and the ensemble."""

from dataclasses import replace

import numpy as np

from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.selection.cost import EFFORT_LIMITS
from fmog_cli.selection.ensemble import ensemble
from fmog_cli.selection.search import Chosen, choose
from fmog_cli.spec.record import Trial

_SEARCH, _FIT_BEFORE_MORE, _LAST = 0.5, 0.4, 0.85  # shares of the time that is left
_LOOSER = 100  # times the tolerance, since closer convergence is lost in an ensemble
_SAMPLE, _SCORED = 8000, 2500  # rows


def final_fit(fitter: ComponentFitter) -> tuple[ComponentFit, tuple[Trial, ...]]:
    """The fit is to a fold's rows if time ran out before a better one."""
    chosen = choose(fitter, _SEARCH)
    fit = _first_fit(fitter, chosen)
    if n_members := chosen.candidate.members:
        stage = fitter.runtime.stage("ensemble", f"the ensemble, fit {{}} of at most {n_members}", _LAST)
        fit = ensemble(fit, EFFORT_LIMITS[fitter.plan.effort or "normal"], fitter.seed, fitter.runtime, stage)
        is_of_sample = len(fit.problem.rows) < len(fit.data.rows.values)
        if is_of_sample and not (fit.candidate.members or stage.is_over):
            fit = _first_fit(fitter, chosen._replace(candidate=fit.candidate))
    return fit, chosen.trials


def _first_fit(fitter: ComponentFitter, chosen: Chosen) -> ComponentFit:
    """On a long table the starts compete on a sample. Their winner goes on with all the rows.

    It need not, nor converge closely, if an ensemble follows and there are no coefficients for that to hold.
    """
    candidate, values = chosen.candidate.replace(members=None), fitter.data.rows.values
    is_rough = bool(chosen.candidate.members) and not fitter.data.plain.batch.regressors.size
    plan = fitter.plan.model_copy(update={"tol": fitter.plan.tol * (_LOOSER if is_rough else 1)})
    n_distinct = fitter.data.plain.batch.patterns.max() + 1
    is_long = n_distinct > (1 if is_rough else 2) * _SAMPLE and chosen.trials and not candidate.particles
    sample = (
        np.sort(np.random.default_rng(fitter.seed).permutation(len(values))[:_SAMPLE]) if is_long else None
    )

    share = _FIT_BEFORE_MORE if chosen.candidate.members else _LAST
    stage = fitter.runtime.stage("fit", "fitting the chosen model, iteration {}", share)
    fitter = replace(fitter, plan=plan, runtime=replace(fitter.runtime, tick=stage.step))
    fit = replace(fitter, sample=sample).fit(candidate)
    if is_long and not (is_rough or stage.is_over):
        fit = replace(fitter, plan=plan.model_copy(update={"starts": 1})).fit(candidate, fit)
    if not stage.is_over:
        return fit
    some = values[:: -(-len(values) // _SCORED)]
    return max([fit, *chosen.fold_fits[:1]], key=lambda rival: rival.density().log_density(some).sum())
