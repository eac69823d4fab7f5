"""A comparison as terminal text, Markdown and LaTeX. Names stay text in each."""

import re
from collections.abc import Callable, Iterable

from fmog_cli.report.text.comparison import Cell, Comparison, Row
from fmog_cli.report.text.escaping import latex_text, markdown_text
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
    blocks = ["\n".join(line.rstrip() for line in band) for band in bands]
    return "\n\n".join(
        [*blocks, "\n".join(map(printable, _notes(table, "* the best.", "! did not converge.")))]
    )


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

    names = [markdown_text(f"{dataset} {model}") for dataset in table.datasets for model in table.models]
    rows = [["Fold", *names], ["---", *["---:"] * len(names)]]
    rows += [[markdown_text(row.label), *map(show, _cells(row))] for row in (*table.folds, *table.summary)]
    notes = markdown_text(" ".join(_notes(table, "The best is in bold.", "† did not converge.")))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{notes}\n"


def as_latex(table: Comparison) -> str:
    """A `tabular` for `\\input`, which needs no package."""

    def show(cell: Cell) -> str:
        text = re.sub(r"^[-+]", r"$\g<0>$", cell.text)
        return (rf"\textbf{{{text}}}" if cell.best else text) + r"$^\dagger$" * cell.unconverged

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def body(rows: list[Row]) -> list[str]:
        return [*(line([latex_text(row.label), *map(show, _cells(row))]) for row in rows), r"\hline"]

    n_models = len(table.models)
    lines = [
        *(
            f"% {printable(note)}"
            for note in _notes(table, "The best is in bold.", "A dagger: did not converge.")
        ),
        rf"\begin{{tabular}}{{l{('|' + 'r' * n_models) * len(table.datasets)}}}",
        r"\hline",
        line(["", *(rf"\multicolumn{{{n_models}}}{{c}}{{{latex_text(name)}}}" for name in table.datasets)]),
        line(["Fold", *map(latex_text, table.models * len(table.datasets))]),
        r"\hline",
        *body(table.folds),
        *body(table.summary),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _notes(table: Comparison, on_best: str, on_unconverged: str) -> list[str]:
    """The table's notes, with a key to the marks that it uses."""
    cells = [cell for row in table.folds for cell in _cells(row)]
    key = [on_best] * any(cell.best for cell in cells) + [on_unconverged] * any(
        cell.unconverged for cell in cells
    )
    return [" ".join([table.notes[0], *key]), *table.notes[1:]]


def _cells(row: Row) -> list[Cell]:
    return [cell for cells in row.cells.values() for cell in cells]
