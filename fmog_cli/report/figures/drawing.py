"""What all pictures share: their colours, their style and how they become files."""

from contextlib import AbstractContextManager
from io import BytesIO
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

COLOURS = BLUE, ORANGE, *_ = "#1f5f99", "#b8500f", "#1b7a55", "#8a4a9c", "#8c6d0b", "#b03a5b"
GREY, PALE = "#555555", "#d3d8de"

_DPI, _MOST_PIXELS = 200, 4000
_UNDATED: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "fmog",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa3ad",
    "axes.formatter.limits": (-3, 5),
    "xtick.color": GREY,
    "ytick.color": GREY,
}


def house_style() -> AbstractContextManager[None]:
    """Inside it, text stays text, and nothing depends on the user's matplotlibrc, the clock or chance."""
    return style.context(["default", _STYLE])


def saved(figure: Figure, kind: str, **options: Any) -> bytes:
    """The content of a "png", "svg" or "pdf" file."""
    buffer, dpi = BytesIO(), min(_DPI, _MOST_PIXELS / figure.get_figwidth())
    figure.savefig(buffer, format=kind, dpi=dpi, metadata=_UNDATED[kind], **options)
    return buffer.getvalue()
