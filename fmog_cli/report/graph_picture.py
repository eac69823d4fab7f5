"""A picture of the bi-directed graph."""

import textwrap
from io import BytesIO
from itertools import cycle

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.transforms import Bbox

from fmog_cli.arrays import Matrix
from fmog_cli.model.graph import Graph
from fmog_cli.report.graph_layout import NODE_RADIUS, Ring, ring_layout
from fmog_cli.report.wording import counted, printable, provenance
from fmog_cli.structure.learnt import LearntGraph

_FONT_SIZE, _LINE_HEIGHT = 11, 14.0
_NAME_WIDTH = 28  # characters on a line
_HEAD_LENGTH, _HEAD_WIDTH = 7.0, 4.6
_DPI, _MOST_PIXELS = 200, 4000
_COLOURS = ("#1f5f99", "#b8500f", "#1b7a55", "#8a4a9c", "#8c6d0b", "#b03a5b")  # one for each component
_GREY = "#555555"

# Text stays text, and nothing depends on the user's matplotlibrc, the clock or chance.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "fmog", "pdf.fonttype": 42}
_UNDATED: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def graph_picture(learnt: LearntGraph, kind: str) -> bytes:
    """The content of a "png", "svg" or "pdf" file."""
    buffer = BytesIO()
    with style.context(["default", _STYLE]):
        figure = graph_figure(learnt)
        dpi = min(_DPI, _MOST_PIXELS / figure.get_figwidth())
        figure.savefig(
            buffer, format=kind, dpi=dpi, metadata=_UNDATED[kind], bbox_inches="tight", pad_inches=0.2
        )
    return buffer.getvalue()


def graph_figure(learnt: LearntGraph) -> Figure:
    """The drawing, one point to a unit. Names overhang the figure: save it with a tight bounding box."""
    graph = learnt.graph
    names = {node: textwrap.fill(printable(node), _NAME_WIDTH) for node in graph.nodes}
    n_lines = 1 + max(name.count("\n") for name in names.values())
    ring = ring_layout(graph, name_height=_LINE_HEIGHT * n_lines)

    places = np.array(list(ring.places.values()))
    low, high = places.min(axis=0) - 2 * NODE_RADIUS, places.max(axis=0) + 2 * NODE_RADIUS
    figure = Figure(figsize=tuple((high - low) / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    axes.set_axis_off()

    colours = cycle(_COLOURS)
    for part in sorted(graph.components(), key=lambda part: -len(part.nodes)):
        _draw_component(axes, ring, part, next(colours) if part.edges else _GREY)
    for node, name in names.items():
        _draw_name(axes, ring, node, name)
    _draw_caption(axes, f"{counted(len(graph.edges), 'edge')} ({provenance(learnt)})")
    return figure


def _draw_component(axes: Axes, ring: Ring, part: Graph, colour: str) -> None:
    """A column that is independent of all others gets a hollow node."""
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
    width = float(np.clip(6 / np.sqrt(len(routes) + 1), 0.35, 1.2))
    axes.add_collection(LineCollection(shafts, colors=colour, linewidths=width))
    axes.add_collection(PolyCollection(heads, facecolors=colour, linewidths=0))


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


def _draw_caption(axes: Axes, caption: str) -> None:
    """Centre a line of small print below all that has been drawn."""
    drawn = Bbox.union([axes.bbox, *(label.get_window_extent() for label in axes.texts)])
    bottom = drawn.transformed(axes.transData.inverted()).y0
    axes.text(0, bottom - 12, caption, ha="center", va="top", fontsize=_FONT_SIZE - 2, color=_GREY)
