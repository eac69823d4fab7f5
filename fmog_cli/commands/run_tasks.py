"""A cross-validation: choosing its models, and listing its tasks or running and saving them with a log."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd

from fmog_cli.commands.console import Console, show
from fmog_cli.commands.run_output import publish
from fmog_cli.experiment.cluster import cluster_workers
from fmog_cli.experiment.crossval import CrossValidation, Graphs, run_tasks
from fmog_cli.experiment.folder import (
    check_run_folder,
    check_same_columns,
    save_run,
    save_task,
    with_saved_tasks,
)
from fmog_cli.experiment.folds import Fold, leak_warnings, make_folds
from fmog_cli.experiment.record import FoldGraph, RunRecord
from fmog_cli.experiment.request import Request, load_config
from fmog_cli.experiment.study import Study, open_study
from fmog_cli.experiment.tasks import Task
from fmog_cli.experiment.workers import Workers, local_workers
from fmog_cli.fitting.arrangement import arrange
from fmog_cli.fitting.candidates import first_candidates
from fmog_cli.fitting.planning import needs_of
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline.whole_table import rules_of
from fmog_cli.report.text.formatting import counted, printable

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


def cross_validate(
    output: Path | None,
    shard: tuple[int, int],
    scheduler: str | None,
    dry_run: bool,
    jobs: int,
    console: Console,
    **flags: Any,
) -> None:
    validation = _planned(Request(**flags), jobs, console)
    study, outline, tasks = validation.study, validation.outline, validation.shard(*shard)
    if dry_run:
        folder = output or study.config.output
        so_far = with_saved_tasks(folder, outline) if folder else outline
        show(_listing(tasks, _find_graphs(validation, tasks, so_far, Workers(), console), so_far.done))
        return
    folder = study.destination(output, "DIR")
    check_run_folder(folder, study.inputs)
    check_same_columns(folder, outline)
    _finish_tasks(validation, tasks, folder, jobs, scheduler, console)
    publish(folder, outline, console, {task.key for task in tasks} if shard[1] > 1 else None)


def _planned(request: Request, jobs: int, console: Console) -> CrossValidation:
    """Unless the user names the baselines, they are those that suit the tables."""
    study = open_study(request, jobs, console.note, console.warn, _DEFAULT_MODELS)
    by_dataset = {
        data.name: make_folds(data, study.config.folds, study.config.seed) for data in study.datasets
    }
    folds = [*chain(*by_dataset.values())]
    if any("types" in needs_of(rows).values() for rows in chain(study.datasets, map(Fold.training, folds))):
        typed = Study.of(load_config(request, _TYPED_MODELS), study.datasets)
        if "lvm" in study.plans and "lvm" not in typed.plans:
            console.note(_LCM_FOR_LVM)
        study = typed
    study.check_needs()
    asked_for_lvm = request.config or any("lvm" in assignment for assignment in request.assignments)
    for dataset in () if asked_for_lvm else study.datasets:
        if (lvm := study.plans.get("lvm")) and prod(map(lvm.levels, dataset.columns)) > _MOST_LVM_CONFIGS:
            console.warn(dataset.name, [_NO_LVM])
            study = replace(study, plans={name: plan for name, plan in study.plans.items() if name != "lvm"})
    for data in (data for data in study.datasets if data.roles.rules != "none"):
        graph = data.given_graph.graph if data.given_graph else Graph.of(data.columns, ())
        console.note(
            *rules_of(data, graph, data.is_learnt)[0].notes(f"{data.name} (each fold finds its own)")
        )
    validation = CrossValidation(study, folds)
    for name, of_dataset in by_dataset.items():
        console.warn(name, leak_warnings(of_dataset))
    return validation


def _finish_tasks(
    validation: CrossValidation,
    tasks: Sequence[Task],
    folder: Path,
    jobs: int,
    scheduler: str | None,
    console: Console,
) -> None:
    """Run those of the tasks that the folder does not hold, and save each as it ends."""
    so_far = with_saved_tasks(folder, validation.outline)
    done = so_far.done
    pending = [task for task in tasks if task.key not in done]
    console.note(
        f"{counted(len(tasks), 'task')}: {len(tasks) - len(pending)} already done, {len(pending)} to run."
    )
    if not pending:
        return

    pool = cluster_workers(scheduler, console.note) if scheduler else local_workers(jobs, len(pending))
    with pool as workers:
        graphs = _find_graphs(validation, pending, so_far, workers, console)
        save_run(folder, so_far)  # from now on, `fmog report` can say what is missing
        with console.progress(None, len(pending), "tasks") as bar:
            for number, (task, record) in enumerate(run_tasks(pending, graphs, workers), start=1):
                save_task(folder, record)
                bar.update()
                if bar.disable:
                    outcome = record.outcome
                    time = f" in {outcome.seconds:.1f} s" if outcome.is_done else ""
                    console.note(f"[{number}/{len(pending)}] {printable(task.title)}: {outcome.status}{time}")


def _find_graphs(
    validation: CrossValidation, tasks: Sequence[Task], so_far: RunRecord, workers: Workers, console: Console
) -> Graphs:
    with console.progress(None, len({task.fold for task in tasks}), "graphs") as bar:
        return validation.find_graphs(tasks, so_far, workers, bar.update)


def _listing(tasks: Sequence[Task], graphs: Graphs, done: Container[str]) -> str:
    rows = [
        {
            "dataset": printable(task.fold.dataset.name),
            "model": printable(task.model),
            "fold": printable(task.fold.label),
            "n_train": task.fold.n_train,
            "n_test": task.fold.n_test,
            "columns": len(task.fold.dataset.columns),
            **_sizes(task, graphs[task.fold]),
            "state": "done" if task.key in done else "pending",
        }
        for task in tasks
    ]
    summary = f"{counted(len(tasks), 'task')}, {sum(task.key not in done for task in tasks)} to run."
    return f"{pd.DataFrame(rows).to_string(index=False)}\n\n{summary}" if rows else summary


def _sizes(task: Task, graph: FoldGraph | Exception) -> dict[str, int | str]:
    if isinstance(graph, Exception):
        raise graph
    firsts = first_candidates(task.fold.training(), task.plan, task.fold.graph_of(graph.edges))
    n_configs = sum(arrange(component, candidate).layout.n_configs for component, candidate, _ in firsts)
    is_chosen = "auto" in (task.plan.k, task.plan.indicators)
    return {"edges": len(graph.edges), "configurations": "auto" if is_chosen else n_configs}
