"""Pictures of a graph and of any arrows: a ring, or a grid of pairs where a ring would be a tangle.

On a ring, edges are inside and names outside, so that no edge can cross a name. Lengths are in points.
"""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Circle, RegularPolygon
from matplotlib.transforms import Bbox
from scipy.optimize import quadratic_assignment
from scipy.spatial import distance_matrix

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.report.figures.drawing import BLUE, COLOURS, GREY, ORANGE, PALE, house_style, saved
from fmog_cli.report.text.formatting import counted, printable
from fmog_cli.report.text.graph_pairs import provenance
from fmog_cli.structure.learnt import LearntGraph

NODE_RADIUS = 6.0

_FONT_SIZE, _LINE_HEIGHT = 11, 14.0
_NAME_WIDTH = 28  # characters on a line
_HEAD_LENGTH, _HEAD_WIDTH = 7.0, 4.6
_FAINTEST = 0.3  # an opacity, and a share of the greatest width
_CELL, _MOST_NAMED = 0.13, 100  # inches, and rows of a grid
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


def graph_picture(learnt: LearntGraph, kind: str) -> bytes:
    """The content of a "png", "svg" or "pdf" file."""
    with house_style():
        return saved(graph_figure(learnt), kind, bbox_inches="tight", pad_inches=0.2)


def graph_figure(learnt: LearntGraph) -> Figure:
    """Edges are the darker and thicker for their stability, if it was measured, or else their strength."""
    caption, opacity = f"{counted(len(learnt.graph.edges), 'edge')} ({provenance(learnt)})", {}
    if learnt.measures and learnt.graph.edges:
        measure = learnt.measures[-1]
        opacity = {(t.a, t.b): _FAINTEST + (1 - _FAINTEST) * (getattr(t, measure) or 0) for t in learnt.tests}
        caption += f"\nDarker, thicker edges have more {measure}"
    if weak := set(learnt.weak_edges):
        caption += "\nDotted edges are weak, and could be chance"
    figure = ring_figure(learnt.graph, Arrows(learnt.graph.nodes, (), {}), opacity, weak)
    axes = figure.axes[0]
    drawn = Bbox.union([axes.bbox, *(label.get_window_extent() for label in axes.texts)])
    bottom = drawn.transformed(axes.transData.inverted()).y0
    axes.text(0, bottom - 12, caption, ha="center", va="top", fontsize=_FONT_SIZE - 2, color=GREY)
    return figure


def ring_figure(
    graph: Graph, arrows: Arrows, opacity: Mapping[Edge, float], weak: Collection[Edge] = ()
) -> Figure:
    """The drawing, one point to a unit. Names overhang the figure: save it with a tight bounding box."""
    directed = [(arrows.inputs[tail], arrows.columns[head]) for tail, head in np.argwhere(arrows.mask())]
    names = {node: textwrap.fill(printable(node), _NAME_WIDTH) for node in arrows.inputs}
    n_lines = 1 + max(name.count("\n") for name in names.values())
    ring = ring_layout(Graph.of(arrows.inputs, [*graph.edges, *directed]), _LINE_HEIGHT * n_lines)

    places = np.array(list(ring.places.values()))
    low, high = places.min(axis=0) - 2 * NODE_RADIUS, places.max(axis=0) + 2 * NODE_RADIUS
    figure = Figure(figsize=tuple((high - low) / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()

    colours = cycle(COLOURS)
    for part in sorted(graph.components(), key=lambda part: -len(part.nodes)):
        _draw_component(axes, ring, part, next(colours) if part.edges else GREY, opacity, weak)
    if directed:
        _draw_regression(axes, ring, arrows.covariates, directed, graph)
    for node, name in names.items():
        _draw_name(axes, ring, node, name)
    return figure


def _draw_component(
    axes: Axes, ring: Ring, part: Graph, colour: str, opacity: Mapping[Edge, float], weak: Collection[Edge]
) -> None:
    """A column that has no edge gets a hollow node."""
    for node in part.nodes:
        x, y = ring.places[node]
        axes.add_patch(Circle((x, y), NODE_RADIUS, fill=bool(part.edges), color=colour, linewidth=1.2))
    routes = [ring.route(a, b) for a, b in part.edges]
    heads = [_arrowhead(end) for route in routes for end in (route, route[::-1])]
    # A shaft starts inside its heads, so that it does not blunt their tips.
    shafts = [
        np.vstack([first.mean(axis=0), route[2:-2], last.mean(axis=0)])
        for route, first, last in zip(routes, heads[::2], heads[1::2], strict=True)
    ]
    shares = np.array([opacity.get((a, b), opacity.get((b, a), 1)) for a, b in part.edges])
    inks, widths = [to_rgba(colour, share) for share in shares], 1.4 * _line_width(len(routes)) * shares
    styles = [":" if (a, b) in weak or (b, a) in weak else "-" for a, b in part.edges] or "-"
    axes.add_collection(LineCollection(shafts, colors=inks, linewidths=widths, linestyles=styles))
    axes.add_collection(PolyCollection(heads, facecolors=np.repeat(inks, 2, axis=0), linewidths=0))


def _draw_regression(
    axes: Axes, ring: Ring, covariates: Sequence[str], directed: Sequence[Edge], graph: Graph
) -> None:
    """A square for each covariate, and a dashed arrow from each regressor to its column."""
    for name in covariates:
        x, y = ring.places[name]
        axes.add_patch(RegularPolygon((x, y), 4, radius=NODE_RADIUS + 1, orientation=np.pi / 4, color=GREY))
    joined, width = set(map(frozenset, graph.edges)), _line_width(len(directed))
    routes = [_aside(ring.route(*pair)) if set(pair) in joined else ring.route(*pair) for pair in directed]
    shafts = [route[:-1] for route in routes]
    axes.add_collection(LineCollection(shafts, colors=GREY, linewidths=width, linestyles="dashed"))
    heads = [_arrowhead(route[::-1]) for route in routes]
    axes.add_collection(PolyCollection(heads, facecolors=GREY, linewidths=0))


def _aside(route: Matrix) -> Matrix:
    """Bowed out from the edge that has the same route."""
    along = route[-1] - route[0]
    reach = _HEAD_WIDTH * (1 + 3 * np.sin(np.linspace(0, np.pi, len(route))))
    return np.asarray(route + np.outer(reach, [-along[1], along[0]]) / np.linalg.norm(along))


def _line_width(n_lines: int) -> float:
    return float(np.clip(6 / np.sqrt(n_lines + 1), 0.35, 1.2))


def _arrowhead(route: Matrix) -> Matrix:
    """The triangle (3, 2) whose tip is the route's first point."""
    tip, along = route[0], route[1] - route[0]
    along = along / np.linalg.norm(along)
    base, across = tip + _HEAD_LENGTH * along, _HEAD_WIDTH / 2 * np.array([-along[1], along[0]])
    return np.array([tip, base + across, base - across])


def _draw_name(axes: Axes, ring: Ring, node: str, name: str) -> None:
    """Start the name just outside its node, and run it away from the ring."""
    outwards = ring.places[node] / ring.radius
    x, y = ring.places[node] + (NODE_RADIUS + 6) * outwards
    label = axes.text(x, y, name, fontsize=_FONT_SIZE, parse_math=False, rotation_mode="anchor")
    label.set(ha="left" if x > 0 else "right", va="center")
    if not ring.has_level_names:
        label.set_rotation(np.degrees(np.arctan2(y, x)) + (0 if x > 0 else 180))
    elif np.isclose(outwards[0], 0):
        label.set(ha="center", va="top")
    else:
        label.set_y(y + outwards[1] * name.count("\n") * _LINE_HEIGHT / 2)


def grid_figure(graph: Graph, arrows: Arrows, opacity: Mapping[Edge, float]) -> Figure:
    """A row for each input and a column for each node, with connected ones together. Save it as a ring's."""
    parts = sorted(graph.components(), key=lambda part: -len(part.nodes))
    home = {name: at for at, part in enumerate(parts) for name in part.nodes}
    columns = sorted(graph.nodes, key=home.__getitem__)
    rows = [*columns, *arrows.covariates]
    place = {name: at for at, name in enumerate(rows)}

    cells = np.zeros((len(rows), len(columns), 4))
    cells[np.diag_indices(len(columns))] = to_rgba(PALE)
    for a, b in graph.edges:
        cells[place[a], place[b]] = cells[place[b], place[a]] = to_rgba(BLUE, opacity.get((a, b), 1))
    for tail, head in np.argwhere(arrows.mask()):
        cells[place[arrows.inputs[tail]], place[arrows.columns[head]]] = to_rgba(ORANGE)

    cell = _CELL * min(_MOST_NAMED / len(rows), 1)
    figure = Figure(figsize=(cell * len(columns), cell * len(rows)))
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    axes.imshow(cells, interpolation="none")
    axes.spines[:].set(visible=True, color=PALE)
    if len(rows) <= _MOST_NAMED:
        names = [printable(name[:_NAME_WIDTH]) + "…" * (len(name) > _NAME_WIDTH) for name in rows]
        axes.set_xticks(range(len(columns)), names[: len(columns)], rotation=90)
        axes.set_yticks(range(len(rows)), names)
        axes.tick_params(length=0, labelsize=8, labeltop=True, labelbottom=False)
        axes.hlines(np.arange(1, len(rows)) - 0.5, -0.5, len(columns) - 0.5, colors="white", linewidth=0.6)
        axes.vlines(np.arange(1, len(columns)) - 0.5, -0.5, len(rows) - 0.5, colors="white", linewidth=0.6)
    return figure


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
