"""One definite model for a connected component, and how its columns stand on the tree."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.schema import Schema

Family = Literal["independent", "coupled", "shared"]
Margins = Literal["none", "flexible"]


class Choice(Schema):
    """`k` has the columns with more than one level. `strength` and `ridge` are those of a shrinkage prior.

    Flexible margins leave out the `straight` columns. `pooled` counts the further fits of the leading clique
    that are averaged with the first.
    """

    indicators: Family
    k: dict[str, int]
    classes: int | None = None
    margins: Margins
    straight: tuple[str, ...] | None = None
    strength: float | None = None
    ridge: float | None = None
    pooled: int | None = None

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


def arrange(component: Graph, choice: Choice) -> Arrangement:
    """What follows a branching is paid for in every branch, so blocks with one level come early.

    The largest shared clique leads all the same: its levels would widen every node above it.
    """
    if choice.indicators == "shared" and choice.k:
        leading, *others = component.partition
        cliques = [leading, *sorted(others, key=lambda clique: choice.levels(*clique) > 1)]
        layout = Layout(tuple(map(len, cliques)), tuple(choice.levels(*clique) for clique in cliques))
        return Arrangement(component.subgraph([name for clique in cliques for name in clique]), layout)

    names = sorted(component.nodes, key=lambda name: (name in choice.k, name))
    cliques = list(component.partition) if choice.indicators == "coupled" else []
    groups = [tuple(names.index(name) for name in clique if name in choice.k) for clique in cliques]
    layout = Layout.factorial(*(choice.levels(name) for name in names))
    return Arrangement(component.subgraph(names), layout, tuple(group for group in groups if len(group) > 1))
