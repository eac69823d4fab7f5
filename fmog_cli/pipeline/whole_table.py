"""A model of a whole table: its exact rules, a density of the rest, and how its cells are recorded."""

import re
from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import sample
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.recording import FEWEST_FANS, Recording, step_of
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.model.rules import Equation
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FittedModel
from fmog_cli.spec.roles import TrainingRoles
from fmog_cli.structure.rules import find_rules

_DRAWS_A_ROW, _FEWEST_DRAWS, _MOST_DRAWS = 5, 2000, 10_000  # to see how often favourites come
_CEILINGS = (1, 10, 12, 24, 31, 100)
_PERCENT = re.compile(r"%|pct|percent|share", re.IGNORECASE)


def rules_of(rows: Rows, graph: Graph, is_learnt: bool) -> tuple[RuleSet, Graph]:
    """The rules, and the graph of their density. A column that an arrow touches stays in the density.

    So does one whose rule would join two columns that the user keeps apart.
    """
    mask = rows.arrows.mask()
    free = [name for at, name in enumerate(rows.columns) if not (mask[at].any() or mask[:, at].any())]
    rows = rows.take(~rows.is_blank).expanded()
    while True:
        rules = find_rules(rows, free)
        modelled = _graph_under(rules, graph)
        if is_learnt or not (added := {*rules.graph(modelled).edges} - {*graph.edges}):
            return rules, modelled
        free = [name for name in free if name not in {*rules.involved}.intersection(np.ravel([*added]))]


def fit_table(
    rows: Rows, graph: Graph, is_learnt: bool, roles: TrainingRoles, plan: Plan, seed: int, runtime: Runtime
) -> FittedModel:
    """`graph` has the table's columns, and `is_learnt` unless the user chose its edges."""
    types = dict(rows.arrows.types.by_name)
    for name, cells in zip(rows.columns, rows.values.T, strict=False):
        if isinstance(kind := types.get(name), Continuous) and (ceiling := _ceiling(name, kind, cells)):
            types[name] = replace(kind, most=ceiling)
    rows = replace(rows, arrows=replace(rows.arrows, types=replace(rows.arrows.types, by_name=types)))
    rules, graph = (
        (RuleSet(rows.arrows), graph) if roles.rules == "none" else rules_of(rows, graph, is_learnt)
    )
    model = fit_model(rules.reduced(rows), graph, plan, seed, runtime).recording(graph_was_learnt=is_learnt)
    return replace(model, roles=roles, rules=rules if rules.rules else None)


def with_recordings(model: FittedModel, rows: Rows) -> FittedModel:
    """With each column's step and favourite values, from the table's `rows`."""
    rows, density = rows.take(~rows.is_blank).expanded(), model.density
    recordings, draws, rng = {}, None, np.random.default_rng(model.record.seed)
    for name, cells in zip(rows.columns, rows.values.T, strict=False):
        kind, is_known = model.ruleset.types[name], ~np.isnan(cells)
        step = None if rows.arrows.types[name].categories else rows.steps.get(name) or step_of(cells)
        if not (step and isinstance(kind, Continuous)):
            continue
        recordings[name] = Recording(step=max(step, 2 * kind.half_width))
        if name not in density.columns:
            continue
        values, labels = np.unique(cells[is_known], return_inverse=True)
        fans = labels if rows.groups is None else np.unique([labels, rows.groups[is_known]], axis=1)[0]
        recordings[name] = recordings[name].with_grains(values, np.bincount(fans))
        is_common = (np.bincount(fans) >= FEWEST_FANS) & (values > kind.lower) & (values < kind.upper)
        if is_common.any():
            draws = _draws(density, model.ruleset.reduced(rows), rng) if draws is None else draws
            counts = np.bincount(labels, rows.weights[is_known]).astype(np.float64)
            drawn = draws[:, density.columns.index(name)]
            recordings[name] = recordings[name].with_favourites(
                values[is_common],
                counts[is_common],
                counts.sum(),
                drawn,
                recordings[name].recorded(drawn, kind, rng),
            )
    return replace(model, recordings=recordings)


def _draws(density: Density, rows: Rows, rng: np.random.Generator) -> Matrix:
    """At the rows' own covariates."""
    stride = len(rows.values) // _MOST_DRAWS + 1 if density.arrows.covariates else len(rows.values)
    given = np.where(np.isin(density.inputs, density.columns), np.nan, rows.values[::stride])
    n_draws = min(max(_DRAWS_A_ROW * len(rows.values), _FEWEST_DRAWS), _MOST_DRAWS)
    return sample(density, n_draws // len(given), rng, given)


def _ceiling(name: str, kind: Continuous, cells: Vector) -> int | None:
    """That of a share or a named percentage, or a round number that the greatest cells crowd against."""
    falling = -np.sort(-cells[~np.isnan(cells)])
    if kind.is_declared or kind.lower < 0 or kind.upper < np.inf or falling[0] > _CEILINGS[-1]:
        return None
    near, far = falling[np.array([10, 40]) * len(falling) // max(len(falling), 200)]
    ceiling = next(end for end in _CEILINGS if end >= falling[0] and (kind.half_width or end in (1, 100)))
    if ceiling - near < 1.3 * (near - far) or (ceiling == 1 and falling[0] > 0.5):
        return ceiling
    return 100 if _PERCENT.search(name) else None


def _graph_under(rules: RuleSet, graph: Graph) -> Graph:
    """A derived column hands its edges to its sources, unless one of them has that edge already.

    Where a bound on it can move its sources, as with parts of 100, they share all their neighbours.
    """
    if not rules.derived:
        return graph
    joined = graph.to_networkx()
    for rule in rules.deriving:
        kind, sources = rules.types[rule.column], rule.sources
        joined.add_nodes_from(sources)
        near = {*sources}.union(*(joined[name] for name in sources))
        is_bounded = (
            isinstance(rule, Equation) and isinstance(kind, Continuous) and kind.reach != (-np.inf, np.inf)
        )
        others = {*joined[rule.column]} | near if is_bounded else {*joined[rule.column]} - near
        joined.add_edges_from((source, other) for source in sources for other in others if other != source)
        joined.remove_node(rule.column)
    return Graph.of(rules.arrows.columns, joined.edges)
