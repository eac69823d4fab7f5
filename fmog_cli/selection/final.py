"""A component's model from first to last: the search, the winner's fit, and further fits to average."""

from dataclasses import replace

import numpy as np

from fmog_cli.fitting.averaging import average_refits
from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.em.ensemble import Split, grow, split
from fmog_cli.selection.cost import EFFORT_LIMITS
from fmog_cli.selection.search import choose
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import Trial

_SEARCH, _FIT_BEFORE_MORE, _LAST = 0.5, 0.4, 0.85  # shares of the time that is left
_LOOSER = 100  # times the tolerance, since closer convergence is lost among further fits
_LONG = 2500  # rows, from which many small levels can pay
_SAMPLE = 8000  # rows


def final_fit(fitter: ComponentFitter) -> tuple[ComponentFit, tuple[Trial, ...]]:
    """With a `given` candidate there is no search.

    On a long table the starts compete on a sample. Their winner goes on with all the rows, unless many small
    levels take its place.
    """
    chosen, n_rows = choose(fitter, _SEARCH), len(fitter.data.rows.values)
    plain, may_grow = chosen.candidate.replace(pooled=None), chosen.may_average and n_rows >= _LONG
    more_follow = may_grow or bool(chosen.candidate.pooled)
    share = _FIT_BEFORE_MORE if more_follow else _LAST
    is_sampled = may_grow or (n_rows > 2 * _SAMPLE and bool(chosen.trials) and not plain.particles)
    rng = np.random.default_rng(fitter.seed)
    parted = split(fitter.data.rows.units, rng)
    rows = np.sort(rng.permutation(parted.training)[:_SAMPLE]) if is_sampled else None

    has_coefficients = bool(fitter.data.plain.batch.regressors.size)  # which further fits would hold
    if more_follow and not has_coefficients:
        fitter = _planned(fitter, tol=_LOOSER * fitter.plan.tol)
    fit, is_cut = _fitted(replace(fitter, sample=rows), plain, None, share)
    if is_cut:
        fit = max(
            [fit, *chosen.fold_fits[:1]],
            key=lambda one: one.density().log_density(fitter.data.rows.values[:: -(-n_rows // _LONG)]).sum(),
        )
        fitter = replace(fitter, data=fit.data)
    single, is_unfinished = _planned(fitter, starts=1), is_sampled and not is_cut
    if is_unfinished and has_coefficients:
        fit, is_unfinished = _fitted(single, plain, fit, share)[0], False
    if may_grow and len(fitter.data.rows.values) == n_rows and (grown := _grown(fitter, fit, parted)):
        return (grown, chosen.trials)
    if is_unfinished:
        fit = _fitted(single, plain, fit, share)[0]
    if chosen.candidate.pooled:
        fit = _averaged(fitter, fit, chosen.candidate.pooled)
    return (fit, chosen.trials)


def _planned(fitter: ComponentFitter, **changes: float) -> ComponentFitter:
    return replace(fitter, plan=fitter.plan.model_copy(update=changes))


def _fitted(
    fitter: ComponentFitter, candidate: Candidate, near: ComponentFit | None, share: float
) -> tuple[ComponentFit, bool]:
    """The fit, and whether time ran out."""
    stage = fitter.runtime.stage("fit", "fitting the chosen model, iteration {}", share)
    return replace(fitter, runtime=replace(fitter.runtime, tick=stage.step)).fit(
        candidate, near
    ), stage.is_over


def _grown(fitter: ComponentFitter, fit: ComponentFit, rows: Split) -> ComponentFit | None:
    n_members = EFFORT_LIMITS[fitter.plan.effort or "normal"].small_levels
    stage = fitter.runtime.stage("ensemble", f"many small levels, fit {{}} of {n_members}", _LAST)
    rng = np.random.default_rng(fitter.seed)
    grown = grow(fitter.problem(fit.candidate), fit.solution, rows, n_members, rng, stage)
    if not grown.gain:
        return None
    n_levels = grown.solution.mixture.pool.layout.levels[0]
    return replace(
        fit, candidate=fit.candidate.replace(pooled=grown.n_kept, grown=n_levels), solution=grown.solution
    )


def _averaged(fitter: ComponentFitter, fit: ComponentFit, n_members: int) -> ComponentFit:
    stage = fitter.runtime.stage("ensemble", f"averaging, fit {{}} of {n_members}", _LAST)
    solution = average_refits(fit.problem, fit.solution, n_members, np.random.default_rng(fitter.seed), stage)
    return replace(fit, candidate=fit.candidate.replace(pooled=stage.n_steps or None), solution=solution)
