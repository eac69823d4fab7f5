"""fmog crossval"""

import re
from dataclasses import replace
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import click

from fmog_cli.commands import options
from fmog_cli.commands.stopping import stoppable

_DEFAULT_MODELS = ("fmog", "lvm", "gaussian", "gmm")
_TYPED_MODELS = ("fmog", "gaussian", "gmm", "lcm")
_LCM_FOR_LVM = (
    "The baseline lcm, a latent class model, takes the place of the lvm, which needs --types continuous on "
    "a table with categories, whole numbers or bounds."
)
_MOST_LVM_CONFIGS = 2**16
_NO_LVM = (
    "Left out the lvm, which could take hours on so many columns. The other scores are unaffected. "
    "Ask for it with --set models.lvm.k=2."
)


def _shard(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not (found and 1 <= int(found[1]) <= int(found[2])):
        raise click.BadParameter(f"expected I/N with I from 1 to N, such as 2/8, but found {text!r}.")
    return int(found[1]), int(found[2])


@click.command("crossval")
@options.request
@options.models
@click.option("--folds", type=int, help="How many random folds. Default: 5.")
@click.option("-o", "--output", type=options.PATH, help="The folder for the results. A rerun resumes there.")
@click.option("--shard", metavar="I/N", default="1/1", callback=_shard, help="Run the I-th of N shares.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the tasks on this Dask cluster.")
@click.option("--dry-run", is_flag=True, help="List the tasks and their sizes. Fit and write nothing.")
@options.jobs
@options.quiet
@stoppable("Stopped. Finished tasks are saved, and the same command goes on from there.")
def command(
    output: Path | None,
    shard: tuple[int, int],
    scheduler: str | None,
    dry_run: bool,
    jobs: int,
    quiet: bool,
    **flags: Any,
) -> None:
    """Compare models by their held-out log-likelihood, fold by fold."""
    from fmog_cli.commands import run_tasks, setup
    from fmog_cli.commands.console import Console
    from fmog_cli.commands.run_output import publish
    from fmog_cli.experiment.crossval import CrossValidation
    from fmog_cli.experiment.folder import check_run_folder, check_same_columns
    from fmog_cli.experiment.folds import Fold, leak_warnings, make_folds
    from fmog_cli.experiment.request import Request, load_config
    from fmog_cli.experiment.study import Study
    from fmog_cli.fitting.planning import needs_of

    console, request = Console(quiet), Request(**flags)
    study = setup.begin(request, console, jobs, _DEFAULT_MODELS)
    folds = [
        fold for data in study.datasets for fold in make_folds(data, study.config.folds, study.config.seed)
    ]
    if any("types" in needs_of(rows).values() for rows in chain(study.datasets, map(Fold.training, folds))):
        typed = Study.of(load_config(request, _TYPED_MODELS), study.datasets)
        if "lvm" in study.plans and "lvm" not in typed.plans:
            console.note(_LCM_FOR_LVM)
        study = typed
    study.check_needs()
    asked_for_lvm = flags["config"] or any("lvm" in assignment for assignment in flags["assignments"])
    if "lvm" in study.plans and not asked_for_lvm:
        lvm, (dataset,) = study.plans["lvm"], study.datasets
        if prod(map(lvm.levels, dataset.columns)) > _MOST_LVM_CONFIGS:
            console.warn(dataset.name, [_NO_LVM])
            study = replace(study, plans={name: plan for name, plan in study.plans.items() if name != "lvm"})
    validation = CrossValidation.of(study, folds)
    for dataset in study.datasets:
        console.warn(
            dataset.name, leak_warnings([fold for fold in folds if fold.dataset.name == dataset.name])
        )
    tasks = validation.shard(*shard)

    if dry_run:
        run_tasks.list_tasks(validation, tasks, output or study.config.output, console)
        return
    folder = setup.destination(output, study, "DIR")
    check_run_folder(folder, study.tables + study.graph_files)
    check_same_columns(folder, validation.outline)
    run_tasks.finish_tasks(validation, tasks, folder, jobs, scheduler, console)
    publish(folder, validation.outline, console, {task.key for task in tasks} if shard[1] > 1 else None)
