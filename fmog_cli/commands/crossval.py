"""fmog crossval"""

from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import options

_DEFAULT_MODELS = ("fmog", "lvm", "gaussian", "gmm")
_LEAK = "Its graph was learnt beforehand. If that was from these rows, the held-out scores are optimistic."


@click.command("crossval")
@options.request
@options.models
@click.option("--folds", type=int, help="How many random folds. Default: 5.")
@click.option("-o", "--output", type=options.PATH, help="The folder for the results.")
@options.jobs
@options.quiet
def command(output: Path | None, jobs: int, quiet: bool, **flags: Any) -> None:
    """Compare models by their held-out log-likelihood, fold by fold."""
    from fmog_cli.commands import steps
    from fmog_cli.commands.console import Console
    from fmog_cli.commands.publishing import publish
    from fmog_cli.experiment.crossval import cross_validate
    from fmog_cli.experiment.folder import RUN_FILES, save_run
    from fmog_cli.storage.atomic import check_writable

    console = Console(quiet)
    study = steps.begin(flags, console, _DEFAULT_MODELS)
    folder = steps.destination(output, study, "DIR")
    for name in RUN_FILES:
        check_writable(folder / name, study.tables + study.graph_files)
    for dataset in study.datasets:
        if dataset.given_graph and dataset.given_graph.tests:
            console.warn(dataset.name, [_LEAK])

    run = cross_validate(study, jobs, console.progress)
    save_run(folder, run)
    publish(folder, run, console)
