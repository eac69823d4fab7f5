"""What the HTML pages share: their templates, and pictures that are held inside the page."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.report.figures.drawing import saved
from fmog_cli.report.figures.graph_picture import grid_figure, ring_figure
from fmog_cli.report.text.formatting import counted, figure, printable

_Subject = TypeVar("_Subject")

_MOST_EDGES, _MOST_NODES = 120, 40  # on a ring
_PIXELS_AN_INCH = 96


class Picture(NamedTuple):
    """A graph's data URI, and the width in CSS pixels at which its text has its proper size."""

    uri: str
    width: int
    is_grid: bool


def render(template: str, **content: object) -> str:
    """Every value is escaped, and its control characters are spelt out."""
    environment = Environment(
        loader=PackageLoader("fmog_cli.report.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    environment.filters |= {"counted": counted, "figure": figure}
    return environment.get_template(template).render(content) + "\n"


def plotted(draw: Callable[[Axes, _Subject], None], subject: _Subject, *, is_low: bool = False) -> str:
    """The data URI of a small plot, of which a page sets as many side by side as fit."""
    plot = Figure(figsize=(2.3, 1.4) if is_low else (2.6, 2.3))
    axes = plot.add_axes((0.06, 0.25, 0.88, 0.73) if is_low else (0.23, 0.16, 0.7, 0.76))
    axes.locator_params(nbins=4)
    draw(axes, subject)
    return _inlined(plot)


def graphed(
    graph: Graph, arrows: Arrows | None = None, opacity: Mapping[Edge, float] | None = None
) -> Picture:
    """A ring, or for a large graph a grid."""
    arrows = arrows or Arrows(graph.nodes, (), {})
    is_grid = len(graph.edges) + arrows.mask().sum() > _MOST_EDGES or len(arrows.inputs) > _MOST_NODES
    drawing = (grid_figure if is_grid else ring_figure)(graph, arrows, opacity or {})
    box = drawing.get_tightbbox().padded(0.15)
    return Picture(_inlined(drawing, bbox_inches=box), round(box.width * _PIXELS_AN_INCH), is_grid)


def _inlined(drawing: Figure, **options: object) -> str:
    return Markup(f"data:image/svg+xml;base64,{b64encode(saved(drawing, 'svg', **options)).decode()}")
