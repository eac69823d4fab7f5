"""A run's tables and page, written to its folder and shown on the terminal."""

import shutil
from collections.abc import Container
from functools import partial
from pathlib import Path

import click

from fmog_cli.commands.console import Console, show
from fmog_cli.experiment.folder import LATEX, MARKDOWN, PAGE, save_run, save_scores, with_saved_tasks
from fmog_cli.experiment.record import RunRecord
from fmog_cli.report.text.comparison import as_latex, as_markdown, as_terminal, compare, run_warnings
from fmog_cli.storage.atomic import write_atomically


def publish(folder: Path, outline: RunRecord, console: Console, shard: Container[str] | None = None) -> None:
    """Merge the folder's tasks into `outline`. Exits with status 1 if any failed or is missing.

    A shard answers only for its own tasks, whose keys it gives, and shows the table once none is missing.
    """
    run = _write_latest(folder, outline)
    outcomes = [outcome for _, _, outcome in run.outcomes()]
    for place, warning in run_warnings(run, shard):
        console.warn(place, [warning])
    n_missing = sum(outcome.status == "missing" for outcome in outcomes)
    if shard is not None and n_missing:
        console.note(f"This shard has ended, and others have {n_missing} to go. See: fmog report {folder}")
    else:
        console.note(f"Wrote the scores, tables and report.html to {folder}")
        width = shutil.get_terminal_size(fallback=(120, 24)).columns
        show(as_terminal(compare(run), width, partial(click.style, bold=True)))
    if not all(outcome.is_done for outcome in outcomes if shard is None or outcome.task in shard):
        raise SystemExit(1)


def _write_latest(folder: Path, outline: RunRecord) -> RunRecord:
    """Write until no task has ended meanwhile, so that a slow shard cannot leave older tables behind."""
    from fmog_cli.report.pages.run_page import run_page  # matplotlib is slow to import

    written = None
    while (run := with_saved_tasks(folder, outline)) != written:
        table = compare(run)
        save_run(folder, run)
        save_scores(folder, run)
        write_atomically(folder / MARKDOWN, as_markdown(table))
        write_atomically(folder / LATEX, as_latex(table))
        write_atomically(folder / PAGE, run_page(run, table))
        written = run
    return run
