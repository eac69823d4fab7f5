"""Learning the graph of some rows: that of their residuals, if there are arrows.

Which residuals are right depends on the edges, since an edge can confound a parent with its child's error. So
the pairs are tested, the regressions are fitted under the edges found, and so on until the two agree. Several
graphs can agree with their own residuals, and the one with the fewest dependent pairs is taken.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.model.columns.categorical import Nominal
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.identification import unidentified
from fmog_cli.model.rows import Rows
from fmog_cli.objective.least_squares import FirstStage, two_stage
from fmog_cli.pipeline.checks import named_edges
from fmog_cli.pipeline.curves import unconfounded, with_curves
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.structure import learning
from fmog_cli.structure.columns import Progress, centred, silent
from fmog_cli.structure.learnt import IndependenceSettings, LearntGraph

_MOST_ROUNDS = 4  # of testing and refitting, from one start
_MOST_PRUNED = 4  # edges that are tried for removal
_ROUNDING = 1e-9  # of a column's standard deviation


def learn_graph(
    rows: Rows,
    settings: IndependenceSettings,
    progress: Progress | None = None,
    seed: int = 0,
    runtime: Runtime | None = None,
) -> LearntGraph:
    """Every row counts, unless it is blank. The `runtime` of a fit can cut short the choice of curves."""
    rows, progress = rows.take(~rows.is_blank).in_order(), progress or silent
    with threadpool_limits(1):
        if len(rows.columns) > 1:
            rows = with_curves(rows, resolve(ModelSettings()), (runtime or Runtime()).part(0.5), "residuals")
        if not rows.arrows.mask()[: len(rows.columns)].any():
            return _tested(rows, Graph(rows.columns, ()), settings, progress, seed)
        search = _Search(rows, settings.replace(stability=None), seed)
        basis, graph = search.best()
        learnt = (
            _tested(rows, basis, settings, progress, seed) if settings.stability else search.tested(basis)
        )
    progress(0 if settings.stability else len(learnt.tests))
    untested = tuple(pair for pair in learnt.untested if not rows.arrows.joins(pair))
    return replace(learnt, graph=graph, untested=untested)


def _tested(
    rows: Rows, basis: Graph, settings: IndependenceSettings, progress: Progress, seed: int
) -> LearntGraph:
    """The tests of the residuals under the graph `basis`."""
    rows, errors = _residuals(rows, basis, seed) if rows.is_mixed and len(rows.columns) > 1 else (rows, {})
    arrows, values = rows.arrows, rows.values[:, : len(rows.columns)].copy()
    nominal = {name for name in arrows.columns if isinstance(arrows.types[name], Nominal)} - errors.keys()
    for at, name in enumerate(arrows.columns):
        if name in errors and errors[name].shape[1] == 1:
            values[:, at] = errors.pop(name)[:, 0]
    return learning.learn_graph(
        values,
        arrows.columns,
        settings,
        progress,
        weights=rows.weights,
        is_survey=rows.is_survey,
        groups=rows.groups,
        times=rows.times,
        nominal=nominal,
        residuals=errors,
        seed=seed,
    )


def _residuals(rows: Rows, graph: Graph, seed: int) -> tuple[Rows, dict[str, Matrix]]:
    """The errors (n_rows, n_coordinates) of each column with regressors, and NaN where it or one is blank.

    Where errors are drawn, a draw can stand for only one individual, so the rows come back spelt out.
    """
    rows = unconfounded(rows, graph)
    arrows = fitted_arrows(rows)
    regression, stages = two_stage(arrows, rows.values, graph, rows.weights)
    cells, owners = regression.errors(rows.values), arrows.types.owners(arrows.columns)
    errors = cells.lower
    if cells.has_intervals:
        density = fit_model(rows, graph, resolve(ModelSettings(kind="gaussian")), seed, Runtime()).density
        rows = rows.expanded()
        rows = replace(rows, weights=rows.weights / max(rows.weights.max(), 1))
        errors = _drawn_errors(DensityEngines.of(density), rows, np.random.default_rng(seed))
    errors[np.isnan(rows.values[:, owners] + regression.offsets(rows.values))] = np.nan
    if rows.groups is not None:
        design, is_confounded = arrows.design(rows.values), np.isin(arrows.columns, [x.child for x in stages])
        for at in np.flatnonzero(~is_confounded[owners]):
            known = ~np.isnan(errors[:, at])
            table = np.column_stack([design[:, arrows.kept_mask()[:, at]], errors[:, at]])[known]
            errors[known, at] = _within_groups(table, rows.groups[known], rows.weights[known])
    regressed = np.flatnonzero(arrows.mask().any(axis=0))
    return rows, {arrows.columns[at]: errors[:, owners == at] for at in regressed}


def _drawn_errors(solver: DensityEngines, rows: Rows, rng: np.random.Generator) -> Matrix:
    """Of probit, Tobit or linear regressions, with each error drawn within its cell, and given no other.

    Plain residuals of a discrete column keep a trace of its regressors, which would pass for an edge.
    """
    latent, owners = solver.latent(rows.values)[0], solver.density.types.owners(rows.columns)
    drawn = np.empty(latent.lower.shape)
    for part, engine in solver.engines:
        for column in np.unique(owners[part]):
            alone = latent.without(owners != column).columns(part)
            drawn[:, part] = np.where(owners[part] == column, engine.sample(alone, 1, rng), drawn[:, part])
    return np.where(latent.is_point, latent.lower, drawn)


def _within_groups(table: Matrix, groups: Indices, weights: Vector) -> Vector:
    """The errors, which are the last column, with their regression on the rest taken out within groups too.

    Otherwise the error of a slope, which is as uncertain as the groups are few, would leave a trace of the
    regressor inside every group, and columns would seem to move together there.
    """
    units, roots = np.unique(groups, return_inverse=True)[1], np.sqrt(weights / weights.sum())
    means = np.column_stack([np.bincount(units, weights * x) / np.bincount(units, weights) for x in table.T])
    sds = np.maximum(np.linalg.norm(centred(table.T, weights) * roots, axis=1), 1e-300)
    within = (table - means[units]) / sds * roots[:, None]
    varying = within[:, :-1][:, np.linalg.norm(within[:, :-1], axis=0) > _ROUNDING]
    if not varying.size:
        return table[:, -1]
    left = within[:, -1] - varying @ np.linalg.lstsq(varying, within[:, -1])[0]
    return np.asarray(means[units, -1] + sds[-1] * left / roots * (np.linalg.norm(left) > _ROUNDING))


@dataclass(frozen=True)
class _Search:
    """A bow is an edge beside an arrow. An outcome is a basis for residuals, and the graph they give."""

    rows: Rows
    settings: IndependenceSettings
    seed: int
    _tests: dict[Graph, LearntGraph] = field(default_factory=dict)

    def best(self) -> tuple[Graph, Graph]:
        """From no bows, and from bows alone. Of equals, the first is taken."""
        no_edges = self._graph([])
        starts = self._settled(no_edges, with_bows=False)[1], self._with_bows([], self.tested(no_edges))
        best = min(map(self._settled, starts), key=self._size)
        for edge in self._confounding(*best)[:_MOST_PRUNED]:
            best = min(best, self._settled(self._graph({*best[1].edges} - {edge})), key=self._size)
        return best

    def tested(self, basis: Graph) -> LearntGraph:
        basis = self._bearing(basis)
        if basis not in self._tests:
            self._tests[basis] = _tested(self.rows, basis, self.settings, silent, self.seed)
        return self._tests[basis]

    def _settled(self, graph: Graph, with_bows: bool = True) -> tuple[Graph, Graph]:
        for _ in range(_MOST_ROUNDS):
            basis, learnt = self._bearing(graph), self.tested(graph)
            edges = [edge for edge in learnt.graph.edges if not self.rows.arrows.joins(edge)]
            graph = self._with_bows(edges, learnt) if with_bows else self._graph(edges)
            if self._bearing(graph) == basis:
                break
        return basis, graph

    def _with_bows(self, edges: list[Edge], learnt: LearntGraph) -> Graph:
        """And the dependent bows, surest first, where strong instruments identify them."""
        arrows, shown = fitted_arrows(self.rows), {*learnt.graph.edges} - {*learnt.untested}
        for bow in filter(arrows.joins, _surest_first(shown, learnt)):
            graph, child = self._graph([*edges, bow]), bow[bow[0] in arrows.parents.get(bow[1], ())]
            stages = [] if unidentified(arrows, graph) else self._stages(graph)
            if any(stage.child == child and not stage.is_weak for stage in stages):
                edges = [*edges, bow]
        return self._graph(edges)

    def _confounding(self, basis: Graph, graph: Graph) -> list[Edge]:
        """The least sure first. The noise of a fit that allows for such an edge can keep it in the graph."""
        children = {stage.child for stage in self._stages(graph)}
        return _surest_first(filter(children.intersection, graph.edges), self.tested(basis))[::-1]

    def _bearing(self, graph: Graph) -> Graph:
        """With no edges if none confounds a regressor, so that such graphs share one set of tests."""
        return graph if self._stages(graph) else self._graph([])

    def _size(self, outcome: tuple[Graph, Graph]) -> int:
        return len(self.tested(outcome[0]).graph.edges)

    def _stages(self, graph: Graph) -> list[FirstStage]:
        rows = self.rows
        return two_stage(fitted_arrows(rows), rows.values, graph, rows.weights, rows.groups)[1]

    def _graph(self, edges: Iterable[Edge]) -> Graph:
        return Graph.of(self.rows.columns, edges)


def _surest_first(edges: Iterable[Edge], learnt: LearntGraph) -> list[Edge]:
    p_values = {(test.a, test.b): test.p_value for test in learnt.tests}
    return sorted(edges, key=lambda edge: (p_values[edge], edge))


def graph_warnings(rows: Rows, learnt: LearntGraph) -> list[str]:
    pairs = [
        (t.a, t.b) for t, verdict in zip(learnt.tests, learnt.verdicts, strict=True) if verdict == "dropped"
    ]
    dropped = list(filter(rows.arrows.joins, pairs))
    warning = (
        f"Dropped {named_edges(dropped)}: the residuals are dependent, but an edge beside an arrow would "
        "leave the coefficient unidentified. If a hidden cause moves both, the coefficient is no causal "
        "effect: give the parent a strong instrument, under parents."
    )
    return learnt.warnings() + ([warning] if dropped else []) + _rival_warnings(rows, learnt)


def _rival_warnings(rows: Rows, learnt: LearntGraph) -> list[str]:
    """Along a -> b -> c, the edges a <-> c and b <-> c explain the same covariances."""
    parents = rows.arrows.parents
    edges = set(map(frozenset, learnt.graph.edges if learnt.tests else ()))
    return [
        f"The edge {a} <-> {c} was learnt, but {b} <-> {c}, with {a!r} as an instrument, would explain the "
        f"same covariances and give {b} -> {c} another coefficient. If that is what you mean, give the graph "
        "by its edges."
        for c in parents
        for b in parents[c]
        for a in parents.get(b, ())
        if len(parents[b]) == 1 and a not in parents[c] and {a, c} in edges and {b, c} not in edges
    ]
