"""What the HTML pages share: their templates, and pictures that are held inside the page."""

from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fmog_cli.report.drawing import saved
from fmog_cli.report.wording import counted, printable

_Subject = TypeVar("_Subject")

_MEDIA = {"svg": "image/svg+xml", "png": "image/png"}
_MOST_VECTOR_EDGES = 200  # more make a smaller file as pixels
_PIXELS_AN_INCH = 96


@dataclass(frozen=True)
class Picture:
    """A data URI, and the width in CSS pixels at which its text has its proper size."""

    uri: str
    width: int


def render(template: str, **content: object) -> str:
    """Every value is escaped, and its control characters are spelt out."""
    environment = Environment(
        loader=PackageLoader("fmog_cli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    environment.filters["counted"] = counted
    return environment.get_template(template).render(content) + "\n"


def plotted(draw: Callable[[Axes, _Subject], None], subject: _Subject, *, is_low: bool = False) -> Picture:
    """A small plot, of which a page sets as many side by side as fit. A low one has no y axis."""
    figure = Figure(figsize=(2.3, 1.4) if is_low else (2.6, 2.3))
    draw(figure.add_axes((0.06, 0.25, 0.88, 0.73) if is_low else (0.21, 0.16, 0.71, 0.76)), subject)
    return _inlined(saved(figure, "svg"), "svg", figure.get_figwidth())


def ringed(figure: Figure, n_edges: int) -> Picture:
    """A graph's `ring_figure`."""
    kind, box = "svg" if n_edges <= _MOST_VECTOR_EDGES else "png", figure.get_tightbbox().padded(0.15)
    return _inlined(saved(figure, kind, bbox_inches=box), kind, box.width)


def _inlined(content: bytes, kind: str, inches: float) -> Picture:
    uri = Markup(f"data:{_MEDIA[kind]};base64,{b64encode(content).decode()}")
    return Picture(uri, round(inches * _PIXELS_AN_INCH))
