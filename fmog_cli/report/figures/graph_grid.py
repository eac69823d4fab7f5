"""A graph as a grid of its pairs, which can still be read when a ring would be a tangle."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.report.figures.drawing import BLUE, ORANGE, PALE
from fmog_cli.report.text.wording import printable

_CELL = 0.13  # inches
_MOST_NAMED, _NAME_WIDTH = 100, 28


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
