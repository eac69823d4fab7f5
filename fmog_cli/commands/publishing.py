"""A run's tables, written to its folder and shown on the terminal."""

import shutil
from collections import defaultdict
from functools import partial
from pathlib import Path

import click

from fmog_cli.commands.console import Console
from fmog_cli.experiment.folder import LATEX, MARKDOWN, save_scores
from fmog_cli.experiment.record import RunRecord
from fmog_cli.report.comparison import compare
from fmog_cli.report.comparison_formats import as_latex, as_markdown, as_terminal
from fmog_cli.storage.atomic import write_atomically


def publish(folder: Path, run: RunRecord, console: Console) -> None:
    """Exits with status 1 if any task failed."""
    table = compare(run)
    save_scores(folder, run)
    write_atomically(folder / MARKDOWN, as_markdown(table))
    write_atomically(folder / LATEX, as_latex(table))

    _warn(run, console)
    console.note(f"Wrote the scores and tables to {folder}")
    width = shutil.get_terminal_size(fallback=(120, 24)).columns
    click.echo(as_terminal(table, width, partial(click.style, bold=True)))
    if any(outcome.status == "failed" for fold in run.folds for outcome in fold.models.values()):
        raise SystemExit(1)


def _warn(run: RunRecord, console: Console) -> None:
    """Each warning once for a dataset, with the models and folds that gave it."""
    sources: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for fold in run.folds:
        for model, outcome in fold.models.items():
            for warning in outcome.warnings:
                sources[fold.dataset, warning][model].append(fold.fold)
    for (dataset, warning), models in sources.items():
        where = "; ".join(f"{model} on fold {', '.join(folds)}" for model, folds in models.items())
        console.warn(f"{dataset} ({where})", [warning])
