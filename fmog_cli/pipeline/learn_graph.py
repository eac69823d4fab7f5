"""Learning the graph of some rows: that of their residuals, if there are arrows.

Which residuals are right depends on the edges, since an edge can confound a parent with its child's error. So
the pairs are tested, the regressions are fitted under the edges found, and so on until the two agree. Several
graphs can agree with their own residuals, and the one with the fewest dependent pairs is taken.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from threadpoolctl import threadpool_limits

from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.model.columns.nominal import Nominal
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.identification import unidentified
from fmog_cli.model.rows import Rows
from fmog_cli.objective.least_squares import FirstStage, two_stage
from fmog_cli.pipeline.checks import named_edges
from fmog_cli.pipeline.residuals import residuals
from fmog_cli.structure import learning
from fmog_cli.structure.columns import Progress, silent
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.structure.settings import IndependenceSettings

_MOST_ROUNDS = 4  # of testing and refitting, from one start
_MOST_PRUNED = 4  # edges that are tried for removal


def learn_graph(
    rows: Rows, settings: IndependenceSettings, progress: Progress | None = None, seed: int = 0
) -> LearntGraph:
    """Every row counts, unless it is blank."""
    rows, progress = rows.take(~rows.is_blank), progress or silent
    with threadpool_limits(1):
        if not rows.arrows.mask()[: len(rows.columns)].any():
            return _tested(rows, Graph(rows.columns, ()), settings, progress, seed)
        search = _Search(rows, settings.model_copy(update={"stability": None}), seed)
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
    arrows, values = rows.arrows, rows.values[:, : len(rows.columns)].copy()
    errors = residuals(rows, basis, seed)
    nominal = [
        name for name in arrows.columns if isinstance(arrows.types[name], Nominal) and name not in errors
    ]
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
        return two_stage(fitted_arrows(self.rows), self.rows.values, graph)[1]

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
