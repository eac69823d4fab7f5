"""Names, numbers and tables for the terminal, a page, Markdown and LaTeX. Names stay text in each."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
Lines = Sequence[Sequence[str]]  # the cells of each row

_NOTE_WIDTH = 100
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
} | {character: "\\" + character for character in "#$%&_{}"}


def printable(name: str) -> str:
    """The name with control characters spelt out, as terminals and XML need."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), name)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(number: float, digits: int = 4) -> str:
    """So many significant digits, but all of those before the point, as in 52310 for a price."""
    return format(number, ".0f" if 10 ** (digits - 1) <= abs(number) < 1e9 else f"z.{digits}g")


@dataclass(frozen=True)
class Sheet:
    """`sides` has `<` or `>` for each column: the side that its cells keep to."""

    title: str
    note: str
    header: tuple[str, ...]
    sides: str
    rows: Lines

    def as_text(self, most_rows: int) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows[:most_rows])]
        lines = [printable(self.title), *textwrap.wrap(printable(self.note), _NOTE_WIDTH)]
        lines += ["  " + line for line in aligned(rows, self.sides)]
        if len(self.rows) > most_rows:
            lines.append(f"  and {len(self.rows) - most_rows:,} more")
        return "\n  ".join(lines)


def aligned(rows: Lines, sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(format(*pair) for pair in zip(row, forms, strict=True)).rstrip() for row in rows]


def markdown_text(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", printable(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex_text(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))


def markdown_table(header: Sequence[str], sides: str, rows: Lines, note: str) -> str:
    """The cells of the `rows` are Markdown already."""
    rule = ["---:" if side == ">" else "---" for side in sides]
    lines = [f"| {' | '.join(row)} |" for row in (map(markdown_text, header), rule, *rows)]
    return "\n".join([*lines, "", markdown_text(note), ""])


def latex_table(columns: str, blocks: Sequence[Lines], notes: Sequence[str]) -> str:
    """A `tabular` for `\\input`, which needs no package. Rules part the `blocks`, whose cells are LaTeX."""
    lines = [*(f"% {latex_text(note)}" for note in notes), rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
    for block in blocks:
        lines += [*(" & ".join(row) + r" \\" for row in block), r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
