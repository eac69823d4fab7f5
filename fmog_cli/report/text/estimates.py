"""The table of estimates as CSV, Markdown and LaTeX. Names stay text in each."""

import math
import re
from collections.abc import Callable, Iterable

from fmog_cli.report.text.escaping import latex_text, markdown_text
from fmog_cli.tables.writing import csv_text
from fmog_cli.uncertainty.estimates import Estimates

_N_NAMES = 3  # the columns that are text: kind, a and b
_SMALLEST_P = 0.001


def as_csv(estimates: Estimates) -> str:
    return csv_text(estimates.table)


def as_markdown(estimates: Estimates) -> str:
    header = list(estimates.table.columns)
    rows = [header, ["---" + ":" * (at >= _N_NAMES) for at in range(len(header))]]
    rows += _cells(estimates, markdown_text, lambda number: number.replace("<", "&lt;"))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{markdown_text(_caption(estimates))}\n"


def as_latex(estimates: Estimates) -> str:
    """A `tabular` for `\\input`, which needs no package."""

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def maths(number: str) -> str:
        return number and "$" + re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", number) + "$"

    header = list(estimates.table.columns)
    lines = [
        f"% {latex_text(_caption(estimates))}",
        rf"\begin{{tabular}}{{{'l' * _N_NAMES}{'r' * (len(header) - _N_NAMES)}}}",
        r"\hline",
        line(map(latex_text, header)),
        r"\hline",
        *map(line, _cells(estimates, latex_text, maths)),
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


FORMATS = {"": as_csv, ".csv": as_csv, ".txt": as_csv, ".md": as_markdown, ".tex": as_latex}  # by suffix


def _caption(estimates: Estimates) -> str:
    return f"The intervals are at {100 * estimates.level:g}%. {estimates.note}"


def _cells(estimates: Estimates, name: Callable[[str], str], number: Callable[[str], str]) -> list[list[str]]:
    table = estimates.table
    columns = [map(name, table[column]) for column in table.columns[:_N_NAMES]]
    for column in table.columns[_N_NAMES:]:
        columns.append(map(number, map(_p_value if column == "p_value" else _figure, table[column])))
    return list(map(list, zip(*columns, strict=True)))


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:z.4g}"


def _p_value(value: float) -> str:
    return "" if math.isnan(value) else f"<{_SMALLEST_P}" if value < _SMALLEST_P else f"{value:.3f}"
