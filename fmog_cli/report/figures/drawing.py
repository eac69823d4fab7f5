"""What all pictures share: their colours, their style and how they become files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.text import Text

from fmog_cli.errors import listing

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


@contextmanager
def house_style() -> Iterator[None]:
    """Inside it, text stays text, and nothing depends on the user's matplotlibrc, the clock or chance."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # `saved` says it once, and plainly
        yield


def saved(figure: Figure, kind: str, **options: Any) -> bytes:
    """The content of a "png", "svg" or "pdf" file."""
    buffer, dpi = BytesIO(), min(_DPI, _MOST_PIXELS / figure.get_figwidth())
    figure.savefig(buffer, format=kind, dpi=dpi, metadata=_UNDATED[kind], **options)
    if kind != "svg" and (texts := [text.get_text() for text in figure.findobj(Text) if _lacks_glyphs(text)]):
        warnings.warn(
            f"The picture's font lacks characters of {listing(map(repr, texts), 3)}, which show as boxes. "
            "Write an .svg file, whose viewer supplies the fonts.",
            stacklevel=2,
        )
    return buffer.getvalue()


def _lacks_glyphs(text: Text) -> bool:
    font = get_font(findfont(text.get_fontproperties()))
    return not all(font.get_char_index(ord(character)) for character in text.get_text().replace("\n", ""))
