"""A table of text, which both the terminal and a page can show."""

from collections.abc import Sequence
from dataclasses import dataclass

from fmog_cli.report.text.wording import printable


@dataclass(frozen=True)
class Sheet:
    """`sides` has `<` or `>` for each column: the side that its cells keep to."""

    title: str
    note: str
    header: tuple[str, ...]
    sides: str
    rows: Sequence[tuple[str, ...]]

    def as_text(self, most_rows: int) -> str:
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows[:most_rows])]
        rest = [f"and {len(self.rows) - most_rows:,} more rows"] * (len(self.rows) > most_rows)
        return "\n  ".join([printable(self.title), *aligned(rows, self.sides), *rest])


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{side}{width}" for side, width in zip(sides, widths, strict=True)]
    return ["  ".join(format(*pair) for pair in zip(row, forms, strict=True)).rstrip() for row in rows]
