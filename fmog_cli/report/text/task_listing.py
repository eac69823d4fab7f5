"""The tasks of a cross-validation and their sizes, for a dry run."""

from collections.abc import Container, Sequence

import pandas as pd

from fmog_cli.experiment.crossval import Graphs
from fmog_cli.experiment.record import FoldGraph
from fmog_cli.experiment.tasks import Task
from fmog_cli.fitting.arrangement import arrange
from fmog_cli.fitting.candidates import first_candidates
from fmog_cli.report.text.wording import counted, printable


def task_listing(tasks: Sequence[Task], graphs: Graphs, done: Container[str]) -> str:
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
