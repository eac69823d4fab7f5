"""Fitting rows in which a blank is the parent of a known cell.

A Gaussian model of plain columns has an exact likelihood, which is maximised. Any other is fitted by
stochastic EM (Celeux and Diebolt, 1985): draw the blank parents given their rows, fit the completed rows as
usual, and repeat while the likelihood of the known cells rises. Each row is completed once in a round, so
priors and held-out folds see the true number of rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fmog_cli.fitting import full_information
from fmog_cli.fitting.planning import for_table, needs_of, resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import draw_blank_parents
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.objective.floor import recording_step
from fmog_cli.pipeline.components import JointFit, fit_components
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.settings import ModelSettings

_MOST_ROUNDS, _PATIENCE = 40, 3
_WORTH_A_ROUND = 0.5  # nats, over all the rows
_START, _SEARCH, _ROUNDS, _LAST = 0.15, 0.2, 0.3, 0.8  # shares of the time that is left


def fit_with_blank_parents(
    observations: Rows, graph: Graph, plan: Plan, seed: int, runtime: Runtime
) -> JointFit:
    """A Gaussian fit comes first. On the rows that it completes, a cheap search picks what to iterate."""
    fit, rng = partial(fit_components, graph=graph, seed=seed), np.random.default_rng(seed)
    is_gaussian = plan.kind == "gaussian"
    gaussian = (
        plan if is_gaussian else for_table(resolve(ModelSettings(kind="gaussian")), needs_of(observations))
    )
    first = runtime.part(_LAST) if is_gaussian else runtime.part(_START, "Gaussian start")
    found = fit(observations.guessed(), plan=gaussian, runtime=first)
    kinds = [observations.arrows.types[name] for name in observations.columns]
    if all(isinstance(kind, Continuous) and kind.is_plain for kind in kinds):
        stage = first.stage("blanks", "blank parents, iteration {}")
        density, status, trace = full_information.maximise(
            found.density,
            observations.values,
            gaussian.tol,
            gaussian.max_iter,
            replace(first, tick=stage.step),
        )
        found = replace(found, density=density, status=status, trace=tuple(trace))
        if is_gaussian:
            return found
    else:
        found = _iterate(observations, found.density, partial(fit, plan=gaussian), rng, first)[0]

    if not is_gaussian:
        observations = replace(observations, steps=recorded_steps(observations) | observations.steps)
        quick = plan.model_copy(update={"effort": plan.effort and "low"})
        completed = _completed(observations, found.density, rng, runtime)[0]
        found = fit(completed, plan=quick, runtime=runtime.part(_SEARCH, "first fit"))
        refit = partial(fit, plan=plan, candidates=[own.replace(pooled=None) for own in found.candidates])
        completed = _iterate(observations, found.density, refit, rng, runtime.part(_ROUNDS))[1]
        found = fit(completed, plan=plan, runtime=runtime.part(_LAST))
    warning = (
        f"{observations.blank_parents.any(axis=1).sum():,} of the {len(observations.values):,} rows have a "
        "blank parent of a known cell. The fit draws those blanks, so it varies a little with the seed, and "
        "it takes them to be missing at random. Try another seed to see by how much."
    )
    return replace(found, warnings=(*found.warnings, warning))


def _iterate(
    observations: Rows,
    start: Density,
    fit: Callable[..., JointFit],
    rng: np.random.Generator,
    runtime: Runtime,
) -> tuple[JointFit, Rows]:
    """The round under which the known cells are likeliest, and the completed rows that it was fitted to."""
    stage = runtime.stage("blanks", "drawing blank parents, round {}")
    completed, best, highest, n_idle = _completed(observations, start, rng, runtime)[0], None, -np.inf, 0
    for number in range(1, _MOST_ROUNDS + 1):
        latest = fit(completed, runtime=runtime.part(1, f"blank parents, round {number}")), completed
        completed, score = _completed(observations, latest[0].density, rng, runtime)
        n_idle = 0 if score > highest + _WORTH_A_ROUND else n_idle + 1
        best, highest = (latest, score) if score > highest else (best, highest)
        if n_idle == _PATIENCE or stage.step():
            break
    return best or latest


def _completed(
    observations: Rows, density: Density, rng: np.random.Generator, runtime: Runtime
) -> tuple[Rows, float]:
    """The rows with their blank parents drawn, and the log-likelihood of their known cells."""
    drawn, scores = draw_blank_parents(density, observations.values, rng, runtime.threads)
    return replace(observations, values=drawn), float(scores.sum())


def recorded_steps(observations: Rows) -> dict[str, float]:
    """Those of the known cells. Draws fall between them, and would take away the variance floor."""
    columns = zip(observations.columns, observations.values.T, strict=False)
    types = observations.arrows.types
    return {name: recording_step(own[~np.isnan(own)]) for name, own in columns if not types[name].categories}
