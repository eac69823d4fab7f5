"""The table of estimates: in full as CSV, and to a few digits for the terminal, Markdown and LaTeX."""

import math
import re
from collections.abc import Callable

from fmog_cli.report.text.formatting import (
    Sheet,
    figure,
    latex_table,
    latex_text,
    markdown_table,
    markdown_text,
)
from fmog_cli.tables.writing import csv_text
from fmog_cli.uncertainty.estimates import Estimates

_N_NAMES = 3  # the columns that are text: kind, a and b
_SMALLEST_P = 0.001


def as_csv(estimates: Estimates) -> str:
    return csv_text(estimates.table)


def as_terminal(estimates: Estimates) -> str:
    sheet = _sheet(estimates, str, str)
    return sheet.as_text(len(sheet.rows)) + "\n"


def as_markdown(estimates: Estimates) -> str:
    sheet = _sheet(estimates, markdown_text, markdown_text)
    return markdown_table(sheet.header, sheet.sides, sheet.rows, f"{sheet.title} {estimates.note}")


def as_latex(estimates: Estimates) -> str:
    def maths(number: str) -> str:
        return number and "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", number) + "$"

    sheet = _sheet(estimates, latex_text, maths)
    blocks = [list(map(latex_text, sheet.header))], sheet.rows
    return latex_table(sheet.sides.replace("<", "l").replace(">", "r"), blocks, [sheet.title, estimates.note])


FORMATS = {"": as_csv, ".csv": as_csv, ".txt": as_csv, ".md": as_markdown, ".tex": as_latex}  # by suffix


def _sheet(estimates: Estimates, name: Callable[[str], str], number: Callable[[str], str]) -> Sheet:
    """`name` and `number` mark up a cell. An effect that only repeats a coefficient is left out."""

    def shown(column: str, value: float) -> str:
        if math.isnan(value):
            return ""
        if column == "p_value":
            return f"<{_SMALLEST_P}" if value < _SMALLEST_P else f"{value:.3f}"
        return figure(value)

    table = estimates.table
    is_seen = table.assign(estimate=table.estimate.map("{:.4g}".format)).duplicated(["a", "b", "estimate"])
    repeats = is_seen & table.kind.isin(["total_effect", "average_effect"])
    header = tuple(table.columns)
    rows = [
        [*map(name, row[:_N_NAMES]), *map(number, map(shown, header[_N_NAMES:], row[_N_NAMES:]))]
        for row in table[~repeats].itertuples(index=False)
    ]
    title = f"The intervals are at {100 * estimates.level:g}%."
    return Sheet(title, "", header, ("<" * _N_NAMES).ljust(len(header), ">"), rows)
