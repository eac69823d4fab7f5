"""A component's model from first to last: the search, the winner's fit, and further fits to average."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fmog_cli.fitting.averaging import average_refits
from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.em.ensemble import Split, grow, split
from fmog_cli.selection.cost import EFFORT_LIMITS
from fmog_cli.selection.search import Chosen, choose
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import Trial

_SEARCH, _FIT_BEFORE_MORE, _LAST = 0.5, 0.4, 0.85  # shares of the time that is left
_LOOSER = 100  # times the tolerance, since closer convergence is lost among further fits
_LONG = 2500  # rows, from which many small levels can pay
_SAMPLE = 8000  # rows


class Final(NamedTuple):
    """The `fitter` has the rows of the `fit`. They are a fold's if time ran out before a better fit."""

    fitter: ComponentFitter
    fit: ComponentFit
    trials: tuple[Trial, ...]


def final_fit(fitter: ComponentFitter, given: Candidate | None = None) -> Final:
    """With a `given` candidate there is no search.

    On a long table the starts compete on a sample. Their winner goes on with all the rows, unless many small
    levels take its place.
    """
    chosen, n_rows = Chosen(given) if given else choose(fitter, _SEARCH), len(fitter.data.values)
    plain, may_grow = chosen.candidate.replace(pooled=None), chosen.may_average and n_rows >= _LONG
    more_follow = may_grow or bool(chosen.candidate.pooled)
    share = _FIT_BEFORE_MORE if more_follow else _LAST
    is_sampled = may_grow or (n_rows > 2 * _SAMPLE and bool(chosen.trials) and not plain.particles)
    rng = np.random.default_rng(fitter.seed)
    parted = split(fitter.data.units, rng)
    rows = np.sort(rng.permutation(parted.training)[:_SAMPLE]) if is_sampled else None

    has_coefficients = bool(fitter.data.plain.batch.regressors.size)  # which further fits would hold
    if more_follow and not has_coefficients:
        fitter = _planned(fitter, tol=_LOOSER * fitter.plan.tol)
    fit, is_cut = _fitted(replace(fitter, rows=rows), plain, None, share)
    if is_cut:
        fitter, fit = _better_of(fitter, fit, chosen)
    single, is_unfinished = _planned(fitter, starts=1), is_sampled and not is_cut
    if is_unfinished and has_coefficients:
        fit, is_unfinished = _fitted(single, plain, fit, share)[0], False
    if may_grow and len(fitter.data.values) == n_rows and (grown := _grown(fitter, fit, parted)):
        return Final(fitter, grown, chosen.trials)
    if is_unfinished:
        fit = _fitted(single, plain, fit, share)[0]
    if chosen.candidate.pooled:
        fit = _averaged(fitter, fit, chosen.candidate.pooled)
    return Final(fitter, fit, chosen.trials)


def _planned(fitter: ComponentFitter, **changes: float) -> ComponentFitter:
    return replace(fitter, plan=fitter.plan.model_copy(update=changes))


def _better_of(
    fitter: ComponentFitter, fit: ComponentFit, chosen: Chosen
) -> tuple[ComponentFitter, ComponentFit]:
    """A fit that was cut short, or else the search's fit to a fold, by some of the training rows."""
    rivals = [
        (fitter, fit),
        *((replace(own, runtime=fitter.runtime), fit) for own, fit in chosen.fold_fits[:1]),
    ]
    rows = fitter.data.values[:: -(-len(fitter.data.values) // _LONG)]
    return max(rivals, key=lambda own: own[0].density(own[1]).log_density(rows).sum())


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
    stage = fitter.runtime.stage("grow", f"many small levels, fit {{}} of {n_members}", _LAST)
    rng = np.random.default_rng(fitter.seed)
    grown = grow(fitter.problem(fit.candidate), fit.solution, rows, n_members, rng, stage)
    if not grown.gain:
        return None
    n_levels = grown.solution.mixture.pool.layout.levels[0]
    return replace(
        fit, candidate=fit.candidate.replace(pooled=grown.n_kept, grown=n_levels), solution=grown.solution
    )


def _averaged(fitter: ComponentFitter, fit: ComponentFit, n_members: int) -> ComponentFit:
    stage = fitter.runtime.stage("average", f"averaging, fit {{}} of {n_members}", _LAST)
    solution = average_refits(fit.problem, fit.solution, n_members, np.random.default_rng(fitter.seed), stage)
    return replace(fit, candidate=fit.candidate.replace(pooled=stage.n_steps or None), solution=solution)
