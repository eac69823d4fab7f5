"""Learning the graph of some rows: that of their least squares residuals, if there are arrows."""

from collections.abc import Callable
from dataclasses import replace

from threadpoolctl import threadpool_limits

from fmog_cli.model.graph import Graph
from fmog_cli.objective.least_squares import least_squares
from fmog_cli.pipeline.observations import Observations, named_edges
from fmog_cli.structure import learning
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.structure.settings import IndependenceSettings


def learn_graph(
    observations: Observations,
    settings: IndependenceSettings,
    progress: Callable[[int], object] | None = None,
) -> LearntGraph:
    """With no edge where there is an arrow."""
    arrows, values = observations.arrows, observations.values
    with threadpool_limits(1):
        errors = least_squares(arrows, values).errors(values) if observations.is_mixed else values
        learnt = learning.learn_graph(errors, arrows.columns, settings, progress)
    edges = [edge for edge in learnt.graph.edges if not observations.has_arrow(edge)]
    return replace(learnt, graph=Graph.of(arrows.columns, edges))


def graph_warnings(observations: Observations, learnt: LearntGraph) -> list[str]:
    alpha = learnt.settings.alpha if learnt.settings else 0
    dependent = [(test.a, test.b) for test in learnt.tests if test.p_adjusted <= alpha]
    dropped = list(filter(observations.has_arrow, dependent))
    warning = (
        f"Dropped {named_edges(dropped)}: the residuals are dependent, but an edge beside an arrow would "
        "leave the coefficient unidentified."
    )
    return learnt.warnings() + [warning] * bool(dropped)
