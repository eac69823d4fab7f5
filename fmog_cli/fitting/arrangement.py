"""The order and the blocks in which a candidate's columns stand on the tree."""

from dataclasses import dataclass, replace
from typing import Self

import networkx as nx

from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.spec.candidate import Candidate

MAX_COVARIANCES = 5000  # for a preconditioner that is a dense matrix over them


@dataclass(frozen=True)
class Arrangement:
    """A component with its columns in the tree's order, and the groups of blocks that have a hidden class."""

    graph: Graph
    layout: Layout
    coupled: tuple[tuple[int, ...], ...] = ()

    def nested(self, types: Types) -> Self:
        """With each column's coordinates in their own order, in the places that they have.

        Whether one is blank depends on those before it, so probabilities sum to 1 only if those come first.
        """
        nodes = list(self.graph.nodes)
        for name in types.by_name:
            coordinates = [coordinate for coordinate in types.coordinates([name]) if coordinate in nodes]
            for place, coordinate in zip(sorted(map(nodes.index, coordinates)), coordinates, strict=True):
                nodes[place] = coordinate
        return replace(self, graph=self.graph.subgraph(nodes))

    def is_within(self, most_configs: int) -> bool:
        """Whether the tree can fit it."""
        n_covariances = covariances_at_once(self.graph, self.layout)
        return self.layout.n_configs <= most_configs and n_covariances <= MAX_COVARIANCES


def arrange(component: Graph, candidate: Candidate) -> Arrangement:
    """What follows a branching is paid for in every branch, so blocks with one level come early.

    The first shared clique leads all the same: its levels would widen every node above it.
    If it was chosen to lead, the blocks with one level come last, so that a sketch can keep them.
    Particles pay for the band of the graph instead, so for them neighbours stand close together.
    """
    component = Graph.complete(component.nodes) if candidate.sources else component
    if candidate.indicators == "shared" and (candidate.k or candidate.leading):
        (leading, *others), is_chosen = candidate.partition(component), bool(candidate.leading)
        cliques = [leading, *sorted(others, key=lambda clique: (candidate.levels(*clique) > 1) != is_chosen)]
        cliques = _banded(component, cliques) if candidate.particles else cliques
        layout = Layout(tuple(map(len, cliques)), tuple(candidate.levels(*clique) for clique in cliques))
        return Arrangement(component.subgraph([name for clique in cliques for name in clique]), layout)

    names = sorted(component.nodes, key=lambda name: (name in candidate.k, name))
    cliques = list(candidate.partition(component)) if candidate.indicators == "coupled" else []
    if candidate.particles:
        ordered = _banded(component, cliques or [(name,) for name in names])
        names = [name for clique in ordered for name in sorted(clique, key=candidate.k.__contains__)]
    groups = [tuple(names.index(name) for name in clique if name in candidate.k) for clique in cliques]
    layout = Layout.factorial(*(candidate.levels(name) for name in names))
    return Arrangement(component.subgraph(names), layout, tuple(group for group in groups if len(group) > 1))


def _banded(component: Graph, groups: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Groups that hold each column once, in the order of Cuthill and McKee."""
    group = {name: at for at, names in enumerate(groups) for name in names}
    network: nx.Graph[int] = nx.empty_graph(len(groups))  # numbers hash the same in every run
    network.add_edges_from((group[a], group[b]) for a, b in component.edges if group[a] != group[b])
    return [groups[at] for at in nx.utils.cuthill_mckee_ordering(network)]


def covariances_at_once(component: Graph, layout: Layout) -> int:
    """Those on edges, with a leading clique at one of its levels."""
    return (layout.led_by(1) if layout.sizes[0] > 1 else layout).n_covariances(component.adjacency())
