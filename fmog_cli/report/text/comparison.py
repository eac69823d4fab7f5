"""A run as the paper's table, for the terminal, Markdown and LaTeX, and its warnings."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.experiment.record import FoldRecord, RunRecord
from fmog_cli.report.text.formatting import latex_table, latex_text, markdown_table, markdown_text, printable

_MISSING = (
    "Missing. Until it has run, its model has no mean. Wait for the other shards, or run the same "
    "`fmog crossval` again."
)


class Cell(NamedTuple):
    text: str = ""
    best: bool = False
    unconverged: bool = False


class Row(NamedTuple):
    label: str
    cells: dict[str, list[Cell]]  # by dataset, one for each model

    @property
    def flat(self) -> list[Cell]:
        return [cell for cells in self.cells.values() for cell in cells]


class Comparison(NamedTuple):
    """A dataset's `leads` (n_folds, n_models - 1) are the first model's scores less each other's."""

    datasets: list[str]
    models: list[str]
    folds: list[Row]
    summary: list[Row]
    notes: list[str]
    leads: dict[str, Matrix]


def compare(run: RunRecord) -> Comparison:
    """Held-out scores, their means, and the first model's paired lead over each of the others."""
    groups, models = run.by_dataset(), run.models
    cells = {(fold.dataset, fold.fold): _fold_cells(fold) for fold in run.folds}
    folds = [
        Row(label, {dataset: cells.get((dataset, label), [Cell()] * len(models)) for dataset in groups})
        for label in dict.fromkeys(fold.fold for fold in run.folds)
    ]

    # A failed or missing fit is NaN, so no mean is ever taken over fewer folds than the others.
    scores = {dataset: np.array([_scores(fold) for fold in group]) for dataset, group in groups.items()}
    leads = {dataset: table[:, :1] - table[:, 1:] for dataset, table in scores.items()}
    summary = [Row("mean", {dataset: _ranked(table.mean(axis=0)) for dataset, table in scores.items()})]
    notes = ["Held-out log-likelihood in nats a row, on columns z-scored by the training fold."]
    for key, words in (("weights", "sampling weights"), ("frequencies", "frequencies")):
        notes += [
            f"{dataset}: rows are weighted by the {words} in {column}, in the fits and the scores."
            for dataset in groups
            if (column := run.dataset_config(dataset).get(key))
        ]
    if len(models) > 1:
        means = {dataset: _others(lead.mean(axis=0), "+z.2f") for dataset, lead in leads.items()}
        sds = {dataset: lead.std(axis=0, ddof=1) / len(lead) ** 0.5 for dataset, lead in leads.items()}
        errors = {dataset: _others(sd, ".2f") for dataset, sd in sds.items()}
        summary += [Row("diff", means), Row("s.e.", errors)]
        notes.append(f"diff: {models[0]} minus the column's model, paired by fold. s.e.: its standard error.")

    statuses = [outcome.status for fold in run.folds for outcome in fold.models.values()]
    notes.append(f"{statuses.count('converged')} of {len(statuses)} fits converged.")
    if absent := [f"{statuses.count(word)} {word}" for word in ("failed", "missing") if word in statuses]:
        notes.append(f"{' and '.join(absent)}, so their models have no mean.")
    return Comparison(list(groups), models, folds, summary, notes, leads)


def run_warnings(run: RunRecord, shard: Container[str] | None = None) -> Iterator[tuple[str, str]]:
    """Each warning once for a dataset, after the models and folds that gave it."""
    sources: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for fold, model, outcome in run.outcomes():
        if shard is None or outcome.task in shard:
            of_graph = fold.graph.warnings if fold.graph else ()
            for warning in [_MISSING] if outcome.status == "missing" else of_graph + outcome.warnings:
                sources[fold.dataset, warning][model].append(fold.fold)
    for (dataset, warning), models in sources.items():
        where = "; ".join(f"{model} on fold {', '.join(folds)}" for model, folds in models.items())
        yield f"{dataset} ({where})", warning


def _scores(fold: FoldRecord) -> Vector:
    return np.array([outcome.test_loglik for outcome in fold.models.values()], dtype=np.float64)


def _fold_cells(fold: FoldRecord) -> list[Cell]:
    return [
        Cell(cell.text, cell.best, outcome.status != "converged") if outcome.is_done else Cell(outcome.status)
        for cell, outcome in zip(_ranked(_scores(fold)), fold.models.values(), strict=True)
    ]


def _ranked(scores: Vector) -> list[Cell]:
    best = np.nanmax(scores, initial=-np.inf) if len(scores) > 1 else np.nan
    return [Cell(_number(score, "z.2f"), bool(score == best)) for score in scores]


def _others(values: Vector, form: str) -> list[Cell]:
    return [Cell(), *(Cell(_number(value, form)) for value in values)]


def _number(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form if abs(value) < 1e6 else form.replace("f", "e"))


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
    grid = [list(map(Cell, models)), *(row.cells[dataset] for row in rows)]
    flagged = any(cell.unconverged for cells in grid for cell in cells)
    size = max(len(title) // len(models), *(len(cell.text) for cells in grid for cell in cells))

    def show(cell: Cell) -> str:
        text = cell.text.rjust(size)
        marks = "*" * cell.best + "!" * cell.unconverged
        return " " + (bold(text) if cell.best else text) + marks.ljust(1 + flagged)

    span = len(models) * (size + 2 + flagged)
    lines = ["".join(map(show, cells)) for cells in grid]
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
