"""Choosing and fitting a model for each connected component, and joining them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fmog_cli.errors import listing
from fmog_cli.fitting import full_information
from fmog_cli.fitting.base import ComponentFit, model_of
from fmog_cli.fitting.candidates import by_coordinate
from fmog_cli.fitting.combinations import features_of, reductions
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.component_fitter import ComponentFitter
from fmog_cli.fitting.planning import for_table, needs_of, resolve
from fmog_cli.fitting.refit import completed, refit, stochastic_em
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.objective.floor import floor_warnings
from fmog_cli.selection.final import final_fit
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FittedModel, Search, Trial
from fmog_cli.spec.settings import ModelSettings

_NO_STEP = 1e-120  # under the range of any column
_ENOUGH_TO_SEARCH, _LONG = 50, 2500  # rows
_MOST_ROUNDS = 40
_START, _SEARCH, _ROUNDS, _LAST = 0.15, 0.2, 0.3, 0.8  # shares of the time that is left


def fit_components(rows: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    """For rows in which each known cell has its regressors."""
    rows = replace(rows, arrows=fitted_arrows(rows))
    if plan.kind == "gaussian" and rows.is_mixed:  # it cannot put a spike on a tie, so it needs no floor
        rows = replace(rows, steps=dict.fromkeys(rows.columns, _NO_STEP) | rows.steps)
    parts = rows.arrows.types.latent_graph(plan.graph_of(graph)).components()
    latent_plan = by_coordinate(plan, rows.arrows)
    fits, searches, warnings, reduced = [], [], list[str](), list[str]()
    for at, part in enumerate(parts):
        share = len(part.nodes) ** 2 / sum(len(later.nodes) ** 2 for later in parts[at:])
        title = f"component {at + 1} of {len(parts)}" if len(parts) > 1 else ""
        fitter = ComponentFitter(
            ComponentData(part, rows, graph), latent_plan, seed, runtime.part(share, title)
        )
        fit, trials = final_fit(fitter)
        fits.append(fit)
        if trials:
            searches.append(Search(columns=part.nodes, chosen=fit.candidate, trials=trials))
        warnings += _warnings(fit, trials, len(rows.values))
        reduced += _reductions(fit, plan)
    model = model_of(fits, plan.graph_of(graph), plan, seed)
    return model.recording(
        searches=tuple(searches) or None,
        warnings=tuple(warnings),
        reductions=tuple(dict.fromkeys(reduced)) or None,
    )


def fit_with_blank_parents(rows: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime) -> FittedModel:
    """For rows in which a blank is the parent of a known cell.

    A Gaussian fit comes first, which for plain columns has an exact likelihood. On the rows that it
    completes, a cheap search picks a model for stochastic EM, whose best round's rows get the full search.
    """
    rng, is_gaussian = np.random.default_rng(seed), plan.kind == "gaussian"
    gaussian = plan if is_gaussian else for_table(resolve(ModelSettings(kind="gaussian")), needs_of(rows))
    first = runtime.part(_LAST) if is_gaussian else runtime.part(_START, "Gaussian start")
    model = fit_components(rows.guessed(), graph, gaussian, seed, first)
    if full_information.is_exact(gaussian, rows.arrows):
        model = refit(
            model, rows, rng, replace(first, tick=first.stage("blanks", "blank parents, iteration {}").step)
        )
        if is_gaussian:
            return model
    else:
        model = stochastic_em(model, rows, _MOST_ROUNDS, rng, first)[0]
    if not is_gaussian:
        quick = plan.replace(effort=plan.effort and "low")
        drawn = completed(rows, model.density, rng, runtime)[0]
        model = fit_components(drawn, graph, quick, seed, runtime.part(_SEARCH, "first fit"))
        drawn = stochastic_em(model, rows, _MOST_ROUNDS, rng, runtime.part(_ROUNDS))[1]
        model = fit_components(drawn, graph, plan, seed, runtime.part(_LAST))
    warning = (
        f"{rows.blank_parents.any(axis=1).sum():,} of the {len(rows.values):,} rows have a "
        "blank parent of a known cell. The fit draws those blanks, so it varies a little with the seed, and "
        "it takes them to be missing at random. Try another seed to see by how much."
    )
    return model.recording(warnings=(*model.record.warnings, warning))


def _warnings(fit: ComponentFit, trials: Sequence[Trial], n_rows: int) -> Iterator[str]:
    data, n_fitted = fit.data, len(fit.data.rows.values if fit.candidate.members else fit.problem.rows)
    yield from floor_warnings(fit.density().density, data.plain.batch.cells, data.floor(data.plain))
    columns = listing(data.columns)
    if n_fitted < n_rows:
        yield f"For lack of time, the model of {columns} was fitted to {n_fitted:,} of the {n_rows:,} rows."
    if n_rows >= _ENOUGH_TO_SEARCH and trials and all(trial.score is None for trial in trials):
        yield (
            f"No model of {columns} could be scored on held-out rows, so the simplest was used, which may "
            "fit poorly. Leave out any column that hardly varies, or set k yourself."
        )


def _reductions(fit: ComponentFit, plan: Plan) -> list[str]:
    """An ensemble is missed only on a long table, and by a recipe that could have had one."""
    features = features_of(plan, fit.data.rows, fit.candidate) | fit.holds
    if plan.effort and fit.data.rows.size >= _LONG and fit.data.graph.edges:
        features.add("an ensemble")
    return reductions(features)
