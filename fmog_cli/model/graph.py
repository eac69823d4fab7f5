"""The bi-directed graph. Two sets of columns with no edge between them are independent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice
from typing import Self

import networkx as nx
import numpy as np

from fmog_cli.arrays import Mask
from fmog_cli.errors import InputError, suggest

MAX_CLIQUES = 200
_MOST_SEARCHED = 50_000

Edge = tuple[str, str]


@dataclass(frozen=True)
class Graph:
    """Named columns and the edges between them, each edge once and in the order of the nodes."""

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]

    @classmethod
    def of(cls, nodes: Sequence[str], edges: Iterable[Edge]) -> Self:
        """Check and order edges that are given either way round, and perhaps more than once."""
        position = {name: index for index, name in enumerate(nodes)}
        if len(position) < len(nodes):
            raise InputError("The graph names a column twice. List each once.")
        pairs = set()
        for a, b in edges:
            for name in (a, b):
                if name not in position:
                    raise InputError(
                        f"The edge {a} <-> {b} names {name!r}, which is not one of the modelled columns. "
                        + suggest(name, nodes)
                    )
            if a == b:
                raise InputError(f"The edge {a} <-> {b} joins a column to itself. Remove it.")
            i, j = position[a], position[b]
            pairs.add((i, j) if i < j else (j, i))
        return cls(tuple(nodes), tuple((nodes[i], nodes[j]) for i, j in sorted(pairs)))

    @classmethod
    def complete(cls, nodes: Sequence[str]) -> Self:
        return cls.of(nodes, combinations(nodes, 2))

    def subgraph(self, nodes: Sequence[str]) -> Self:
        """The graph of the marginal on `nodes`, in their order."""
        if tuple(nodes) == self.nodes:
            return self
        kept = set(nodes)
        return self.of(nodes, (edge for edge in self.edges if kept.issuperset(edge)))

    def positions(self, names: Iterable[str]) -> list[int]:
        return [self.nodes.index(name) for name in names]

    def adjacency(self) -> Mask:
        """(n_vars, n_vars), true where there is an edge."""
        position = {name: index for index, name in enumerate(self.nodes)}
        joined = np.zeros((len(self.nodes), len(self.nodes)), dtype=np.bool_)
        joined[[position[a] for a, _ in self.edges], [position[b] for _, b in self.edges]] = True
        return joined | joined.T

    def support(self) -> Mask:
        """(n_vars, n_vars), true where a covariance matrix may be other than zero."""
        return self.adjacency() | np.eye(len(self.nodes), dtype=bool)

    def components(self) -> list[Self]:
        """The connected components, sorted by name so that the order of columns changes no result."""
        groups = sorted(sorted(group) for group in nx.connected_components(self.to_networkx()))
        return [self.subgraph(group) for group in groups]

    def cliques(self) -> list[list[str]]:
        """The maximal cliques of two or more columns, sorted by name."""
        found = (sorted(clique) for clique in nx.find_cliques(self.to_networkx()) if len(clique) > 1)
        cliques = sorted(islice(found, MAX_CLIQUES + 1))
        if len(cliques) > MAX_CLIQUES:
            raise InputError(
                f"The graph has more than {MAX_CLIQUES} maximal cliques, the limit of the latent variable "
                "model. Use fewer columns, or kind: fmog with init: auto."
            )
        return cliques

    @cached_property
    def partition(self) -> tuple[tuple[str, ...], ...]:
        """Cliques that hold each column once: the largest first, and of equals the first by name.

        Each is the largest among the first `_MOST_SEARCHED` maximal cliques of what is left.
        """
        names = sorted(self.nodes)
        left: nx.Graph[int] = nx.from_numpy_array(self.subgraph(names).adjacency())  # ints hash repeatably
        cliques = []
        while left:
            found = map(sorted, islice(nx.find_cliques(left), _MOST_SEARCHED))
            cliques.append(min(found, key=lambda clique: (-len(clique), clique)))
            left.remove_nodes_from(cliques[-1])
        return tuple(tuple(names[at] for at in clique) for clique in cliques)

    def to_networkx(self) -> "nx.Graph[str]":
        graph: nx.Graph[str] = nx.Graph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from(self.edges)
        return graph
