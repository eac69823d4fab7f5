"""A proper multiple imputation, in which each copy has parameters of its own.

What predicts best is not what imputes best. A later analysis may look for any dependence, so a pair that only
failed a test is joined, and correlations are hardly shrunk. Unless the user's own graph or straight lines
forbid it, regressions correct the draws. The parameters vary as a posterior's would, by Rubin's (1981)
Bayesian bootstrap.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, filterfalse

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices, Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.refit import refit
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.missing_parents.weighting import Audit
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.pipeline.chained import Imputer
from fmog_cli.pipeline.fit import checked_plan, fit_model
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.priors import ShrinkagePrior
from fmog_cli.spec.record import FittedModel

_RIDGE = 0.3  # rows
_FEWEST_FREE = 0.25  # the share of a column's known cells that are taken to be left by its parameters
_FEWEST_KNOWN = 10  # cells of a column
_SURE = 7  # changes within groups that chance would have made
_RARELY = 0.05  # the share of those that a column makes if it seldom changes


def copies(
    model: FittedModel,
    rows: Rows,
    values: Matrix,
    groups: Indices | None,
    rng: np.random.Generator,
    threads: int,
    audit: Audit,
    warnings: list[str],
) -> Iterator[Matrix]:
    """As many as are asked for, of the `values` and `groups` of the table that gave the training `rows`.

    A column that never varies within a group, such as a subject's sex, does not in any copy.
    """
    values, traits = (values, []) if groups is None else _carried(values, groups, model.ruleset)
    holed = tuple(np.flatnonzero(np.isnan(values[:, : len(rows.columns)]).any(axis=0)).tolist())
    n_known = rows.weights @ ~np.isnan(rows.values)
    if scarce := [rows.columns[at] for at in holed if n_known[at] < _FEWEST_KNOWN]:
        warnings.append(
            f"Under {_FEWEST_KNOWN} cells of {listing(scarce)} are known, too few to show how unsure the "
            "rest are. Pool no analysis that uses such a column."
        )
    for imputer in _imputers(model, rows.expanded(), holed, rng, Runtime(threads), warnings):
        draw = partial(
            imputer.drawn,
            groups=groups,
            rules=model.ruleset,
            recordings=model.recordings,
            audit=audit,
            rng=rng,
        )
        given = values.copy()
        if np.isnan(values[:, traits]).any():
            given[:, traits] = pd.DataFrame(draw(values)[:, traits]).groupby(groups).transform("first")
        yield draw(given)


def _carried(values: Matrix, groups: Indices, rules: RuleSet) -> tuple[Matrix, list[int]]:
    """With the blanks that a group's other rows settle filled, and the traits: columns that never change.

    A column that seldom changes, such as a subject's town, is settled only between rows that agree.
    """
    values, traits = values.copy(), []
    for at in np.flatnonzero(np.isnan(values).any(axis=0) & ~rules.skipped(values).any(axis=0)).tolist():
        cells = pd.Series(values[:, at], index=groups).dropna()
        steps = cells.groupby(level=0).diff().dropna()
        expected = len(steps) * (1 - np.sum(cells.value_counts(normalize=True) ** 2))
        if expected <= _SURE:
            continue
        by_group, n_changes = pd.Series(values[:, at]).groupby(groups), np.count_nonzero(steps)
        if not n_changes:
            values[:, at] = by_group.transform("first")
            traits.append(at)
        elif n_changes <= _RARELY * expected and rules.names[at] not in rules.involved:
            before = by_group.ffill()
            values[:, at] = before.where(before == by_group.bfill())
    return values, traits


def _imputers(
    model: FittedModel,
    rows: Rows,
    holed: tuple[int, ...],
    rng: np.random.Generator,
    runtime: Runtime,
    warnings: list[str],
) -> Iterator[Imputer]:
    graph, plan = model.density.graph, _unshrunk(model.plan)
    if model.record.graph_was_learnt:
        opened = _without_target(rows, model.roles.target if model.roles else ())
        joined = Graph.of(graph.nodes, filterfalse(opened.arrows.joins, Graph.complete(graph.nodes).edges))
        try:
            checked_plan(opened, plan, joined)
            graph, rows = joined, opened
        except InputError:
            warnings.append(
                "An instrument or a limit on size needs the edges that the learnt graph lacks to stay "
                "absent, so the copies may weaken a relation that its tests missed. Add any that you need."
            )
    is_ready = model.density.draws and graph == model.density.graph
    fitted = model if is_ready else fit_model(rows, graph, plan, model.record.seed, runtime)
    if posterior := fitted.density.draws:
        yield from (Imputer(posterior[at]) for at in cycle(rng.permutation(len(posterior))))
    imputer = Imputer(fitted.density, holed)
    is_open = model.record.graph_was_learnt or graph == Graph.complete(graph.nodes)
    if is_open and plan.regression != "linear" and not rows.arrows.parents:
        imputer = imputer.chosen(rows, model.ruleset.involved, rng)
    units = (
        np.arange(len(rows.values)) if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    )
    shapes = np.ones(units.max() + 1)
    shapes[units] = (rows.weights / rows.weight_sds) ** 2
    shapes *= _free_share(rows, units, len(fitted.density.floor))
    while True:
        weights = rows.weights * (rng.gamma(shapes) / shapes)[units]
        weighted = replace(rows, weights=weights * rows.size / weights.sum())
        yield imputer.refitted(weighted, partial(refit, fitted, weighted, rng, runtime), rng)


def _without_target(rows: Rows, target: tuple[str, ...]) -> Rows:
    """Without the arrows that a target gets from covariates with blanks, which would allow only lines."""
    parents = {child: {*names} for child, names in rows.arrows.parents.items()}
    if parents and parents == dict.fromkeys(target, {*rows.columns} - {*target}):
        return replace(rows, arrows=replace(rows.arrows, parents={}, curves={}))
    return rows


def _unshrunk(plan: Plan) -> Plan:
    """With whatever the user left open settled for imputing, and with no ensemble, which a refit drops."""
    changes: dict[str, object] = {"stop_at": None, "effort": plan.effort and "low"}
    if plan.indicators == "auto" and plan.k == "auto":
        changes["indicators"] = "shared"
    if isinstance(plan.prior, ShrinkagePrior) and plan.prior.ridge == "auto":
        changes["prior"] = plan.prior.model_copy(update={"ridge": _RIDGE})
    return plan.model_copy(update=changes)


def _free_share(rows: Rows, units: Indices, n_coordinates: int) -> float:
    """Weights of variance 1 vary a regression too little, by about this share of its degrees of freedom."""
    is_known = ~np.isnan(rows.values[:, : len(rows.columns)])
    fewest = min(len(np.unique(units[known])) for known in is_known.T)
    return max(1 - 2 * (n_coordinates + len(rows.arrows.covariates) + 1) / fewest, _FEWEST_FREE)
