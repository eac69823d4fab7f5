"""A comparison as terminal text, Markdown and LaTeX. Names stay text in each."""

import re
from collections.abc import Callable
from itertools import compress

from fmog_cli.report.text.comparison import Cell, Comparison, Row
from fmog_cli.report.text.sheet import latex_table, latex_text, markdown_table, markdown_text
from fmog_cli.report.text.wording import printable


def as_terminal(table: Comparison, width: int, bold: Callable[[str], str]) -> str:
    """Datasets side by side, in as many bands as `width` needs. The best is starred too, for logs."""
    rows = [*table.folds, *table.summary]
    labels = ["", "fold", *(printable(row.label) for row in rows)]
    margin = max(map(len, labels))
    bands: list[list[str]] = []
    used = width
    for dataset in table.datasets:
        lines, span = _terminal_block(table, dataset, rows, bold)
        if not bands or used + span > width:
            bands.append([label.ljust(margin) for label in labels])
            used = margin
        bands[-1] = [left + right for left, right in zip(bands[-1], lines, strict=True)]
        used += span
    for band in bands:
        band.insert(2 + len(table.folds), "")
    notes = map(printable, _notes(table, "* the best.", "! did not converge."))
    return "\n\n".join("\n".join(line.rstrip() for line in lines) for lines in (*bands, notes))


def _terminal_block(
    table: Comparison, dataset: str, rows: list[Row], bold: Callable[[str], str]
) -> tuple[list[str], int]:
    """One dataset's lines, and how wide they are."""
    models, title = [printable(model) for model in table.models], printable(dataset)
    flagged = any(cell.unconverged for row in rows for cell in row.cells[dataset])
    size = max(len(text) for text in (*models, *(cell.text for row in rows for cell in row.cells[dataset])))
    size = max(size, len(title) // len(models))

    def show(cell: Cell) -> str:
        text = cell.text.rjust(size)
        marks = "*" * cell.best + "!" * cell.unconverged
        return " " + (bold(text) if cell.best else text) + marks.ljust(1 + flagged)

    span = len(models) * (size + 2 + flagged)
    lines = [
        "".join(map(show, cells)) for cells in (map(Cell, models), *(row.cells[dataset] for row in rows))
    ]
    return [" " + line for line in (" " + title.center(span - 2, "-") + " ", *lines)], span + 1


def as_markdown(table: Comparison) -> str:
    def show(cell: Cell) -> str:
        return (f"**{cell.text}**" if cell.best else cell.text) + "†" * cell.unconverged

    names = [f"{dataset} {model}" for dataset in table.datasets for model in table.models]
    rows = [[markdown_text(row.label), *map(show, row.flat)] for row in (*table.folds, *table.summary)]
    notes = _notes(table, "The best is in bold.", "† did not converge.")
    return markdown_table(["Fold", *names], "<" + ">" * len(names), rows, " ".join(notes))


def as_latex(table: Comparison) -> str:
    def show(cell: Cell) -> str:
        text = re.sub(r"^[-+]", r"$\g<0>$", cell.text)
        return (rf"\textbf{{{text}}}" if cell.best else text) + r"$^\dagger$" * cell.unconverged

    def body(rows: list[Row]) -> list[list[str]]:
        return [[latex_text(row.label), *map(show, row.flat)] for row in rows]

    n_models = len(table.models)
    header = [
        ["", *(rf"\multicolumn{{{n_models}}}{{c}}{{{latex_text(name)}}}" for name in table.datasets)],
        ["Fold", *map(latex_text, table.models * len(table.datasets))],
    ]
    columns = "l" + ("|" + "r" * n_models) * len(table.datasets)
    notes = _notes(table, "The best is in bold.", "A dagger: did not converge.")
    return latex_table(columns, [header, body(table.folds), body(table.summary)], notes)


def _notes(table: Comparison, on_best: str, on_unconverged: str) -> list[str]:
    """The table's notes, with a key to the marks that it uses."""
    cells = [cell for row in table.folds for cell in row.flat]
    is_used = any(cell.best for cell in cells), any(cell.unconverged for cell in cells)
    return [" ".join([table.notes[0], *compress((on_best, on_unconverged), is_used)]), *table.notes[1:]]
