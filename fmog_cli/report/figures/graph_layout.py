"""Where a graph's nodes and edges go in its picture. Lengths are in points.

Nodes stand on a ring, with edges inside it and names outside, so that no edge can cross a name.
"""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.optimize import quadratic_assignment
from scipy.spatial import distance_matrix

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.graph import Graph

NODE_RADIUS = 6.0

_MOST_LEVEL_NAMES = 20  # beyond this, names point outwards like spokes
_MOST_STRAIGHT = 10  # on a larger ring, a straight edge would graze the nodes that it passes
_MOST_REORDERED = 40  # the search for a good order grows with the fourth power of the nodes
_BEND = 0.3  # the share by which an edge turns from the straight line towards the centre


@dataclass(frozen=True)
class Ring:
    """Each node's centre (2,), on a circle about the origin, and its number of edges."""

    radius: float
    places: dict[str, Vector]
    degrees: dict[str, int]

    @property
    def has_level_names(self) -> bool:
        return len(self.places) <= _MOST_LEVEL_NAMES

    def route(self, a: str, b: str) -> Matrix:
        """Points (n_points, 2) along an edge: a quadratic Bezier curve that stops short of both nodes."""
        start, end, n_nodes = self.places[a], self.places[b], len(self.places)
        middle, half = (start + end) / 2, float(np.linalg.norm(end - start)) / 2
        depth = float(np.linalg.norm(middle))
        neighbours = half < 1.5 * self.radius * np.sin(np.pi / n_nodes)
        control = middle
        if n_nodes > _MOST_STRAIGHT and not neighbours and depth > 1:
            control = middle * (1 - half * np.tan(_BEND * np.arctan2(depth, half)) / depth)
        # The more edges meet at a node, the further back their heads stand, so as to stay apart.
        crowding = np.zeros(2) if neighbours else np.minimum([self.degrees[a], self.degrees[b]], 12)
        first, last = (NODE_RADIUS + 2 + crowding) / (2 * np.linalg.norm(control - start))
        t = np.linspace(first, 1 - last, 25)[:, None]
        return np.asarray((1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end)


def ring_layout(graph: Graph, name_height: float) -> Ring:
    """Give each connected component an arc, the largest first, on a ring with room for every name."""
    n_nodes = len(graph.nodes)
    step = 2 * np.pi / n_nodes
    radius = max(40.0 + 9 * n_nodes, (name_height + 4) / step)
    if 4 <= n_nodes <= _MOST_LEVEL_NAMES:  # level names are closest at the top of the ring
        radius = max(radius, (name_height + 4) / (np.cos(step / 2) - np.cos(3 * step / 2)))
    angles = step * (np.arange(n_nodes) + 0.5)  # clockwise from the top
    slots = radius * np.column_stack([np.sin(angles), np.cos(angles)])
    order: list[str] = []
    for part in sorted(graph.components(), key=lambda part: -len(part.nodes)):
        order += _short_order(part, slots[len(order) : len(order) + len(part.nodes)])
    return Ring(radius, dict(zip(order, slots, strict=True)), dict(graph.to_networkx().degree))


def _short_order(part: Graph, slots: Matrix) -> list[str]:
    """An order of a component's nodes on `slots` (n_nodes, 2) that keeps edges short, and so uncrossed."""
    order = list(nx.dfs_preorder_nodes(part.to_networkx()))
    if len(order) > _MOST_REORDERED:
        return order
    lengths = np.round(distance_matrix(slots, slots))  # whole numbers, so that ties are exact
    start = np.column_stack([np.arange(len(order))] * 2)
    best = quadratic_assignment(
        lengths,
        part.subgraph(order).adjacency().astype(np.float64),
        method="2opt",
        options={"partial_guess": start, "rng": np.random.default_rng(0)},
    )
    return [order[index] for index in best.col_ind]
