"""Steps that the commands which take a table or a config have in common."""

from collections.abc import Sequence
from math import comb
from pathlib import Path

from fmog_cli.commands.console import Console
from fmog_cli.errors import InputError
from fmog_cli.experiment.dataset import Dataset
from fmog_cli.experiment.request import Request, load_config
from fmog_cli.experiment.study import Study, open_study
from fmog_cli.pipeline.learn_graph import graph_warnings
from fmog_cli.structure.learnt import LearntGraph


def begin(request: Request, console: Console, jobs: int, default_models: Sequence[str] = ("fmog",)) -> Study:
    study = open_study(load_config(request, default_models), jobs)
    for dataset in study.datasets:
        console.note(*dataset.notes)
        dataset.check()
        console.warn(dataset.name, dataset.warnings)
    return study


def destination(output: Path | None, study: Study, example: str) -> Path:
    if found := output or study.config.output:
        return found
    raise InputError(f"Say where the results go: -o {example}, or `output:` in a config.")


def find_graph(dataset: Dataset, console: Console) -> LearntGraph:
    with console.progress(None, comb(len(dataset.columns), 2), f"{dataset.name} pairs") as bar:
        learnt = dataset.find_graph(bar.update)
    console.warn(dataset.name, graph_warnings(dataset, learnt))
    return learnt
