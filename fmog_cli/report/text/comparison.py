"""A run as the paper's table, with a row for each fold and a column for each model, and its warnings."""

from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.experiment.record import FoldRecord, RunRecord

_MISSING = (
    "Missing. Until it has run, its model has no mean. Wait for the other shards, or run the same "
    "`fmog crossval` again."
)


@dataclass(frozen=True)
class Cell:
    text: str = ""
    best: bool = False
    unconverged: bool = False


@dataclass(frozen=True)
class Row:
    label: str
    cells: dict[str, list[Cell]]  # by dataset, one for each model

    @property
    def flat(self) -> list[Cell]:
        return [cell for cells in self.cells.values() for cell in cells]


@dataclass(frozen=True)
class Comparison:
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
    if len(models) > 1:
        means = {dataset: _others(lead.mean(axis=0), "+z.2f") for dataset, lead in leads.items()}
        errors = {
            name: _others(lead.std(axis=0, ddof=1) / len(lead) ** 0.5, ".2f") for name, lead in leads.items()
        }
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
