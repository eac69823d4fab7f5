"""One definite model for a connected component, and how its columns stand on the tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

import networkx as nx

from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.schema import Schema

Family = Literal["independent", "coupled", "shared"]
Margins = Literal["none", "flexible"]

MAX_COVARIANCES = 5000  # the preconditioner is a dense matrix over them


class Choice(Schema):
    """`k` has the columns with more than one level. `strength` and `ridge` are those of a shrinkage prior.

    Flexible margins leave out the `straight` columns. `pooled` counts the further fits of the leading clique
    that are averaged with the first. With a number of `particles`, the configurations are not enumerated.
    """

    indicators: Family
    k: dict[str, int]
    classes: int | None = None
    margins: Margins
    straight: tuple[str, ...] | None = None
    strength: float | None = None
    ridge: float | None = None
    pooled: int | None = None
    particles: int | None = None

    def levels(self, *names: str) -> int:
        """Of a column, or of columns that share an indicator."""
        return max(self.k.get(name, 1) for name in names)

    def with_levels(self, names: Iterable[str], k: int) -> Self:
        return self.but(
            k={name: n for name, n in sorted((self.k | dict.fromkeys(names, k)).items()) if n > 1}
        )

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


@dataclass(frozen=True)
class Arrangement:
    """A component with its columns in the tree's order, and the groups of blocks that have a hidden class."""

    graph: Graph
    layout: Layout
    coupled: tuple[tuple[int, ...], ...] = ()

    def is_within(self, most_configs: int) -> bool:
        """Whether the tree can fit it."""
        n_covariances = covariances_at_once(self.graph, self.layout)
        return self.layout.n_configs <= most_configs and n_covariances <= MAX_COVARIANCES


def arrange(component: Graph, choice: Choice) -> Arrangement:
    """What follows a branching is paid for in every branch, so blocks with one level come early.

    The largest shared clique leads all the same: its levels would widen every node above it.
    Particles pay for the band of the graph instead, so for them neighbours stand close together.
    """
    if choice.indicators == "shared" and choice.k:
        leading, *others = component.partition
        cliques = [leading, *sorted(others, key=lambda clique: choice.levels(*clique) > 1)]
        cliques = _banded(component, cliques) if choice.particles else cliques
        layout = Layout(tuple(map(len, cliques)), tuple(choice.levels(*clique) for clique in cliques))
        return Arrangement(component.subgraph([name for clique in cliques for name in clique]), layout)

    names = sorted(component.nodes, key=lambda name: (name in choice.k, name))
    cliques = list(component.partition) if choice.indicators == "coupled" else []
    if choice.particles:
        ordered = _banded(component, cliques or [(name,) for name in names])
        names = [name for clique in ordered for name in sorted(clique, key=choice.k.__contains__)]
    groups = [tuple(names.index(name) for name in clique if name in choice.k) for clique in cliques]
    layout = Layout.factorial(*(choice.levels(name) for name in names))
    return Arrangement(component.subgraph(names), layout, tuple(group for group in groups if len(group) > 1))


def _banded(component: Graph, groups: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Groups that hold each column once, in the order of Cuthill and McKee."""
    group = {name: at for at, names in enumerate(groups) for name in names}
    network: nx.Graph[int] = nx.empty_graph(len(groups))  # numbers hash the same in every run
    network.add_edges_from((group[a], group[b]) for a, b in component.edges if group[a] != group[b])
    return [groups[at] for at in nx.utils.cuthill_mckee_ordering(network)]


def covariances_at_once(component: Graph, layout: Layout) -> int:
    """Those on edges, with a leading clique at one of its levels."""
    levels = [1 if layout.sizes[0] > 1 else layout.levels[0], *layout.levels[1:]]
    block = dict(zip(component.nodes, layout.block.tolist(), strict=True))
    return sum(
        levels[block[a]] * (1 if block[a] == block[b] else levels[block[b]]) for a, b in component.edges
    )
