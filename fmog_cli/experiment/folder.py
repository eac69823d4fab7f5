"""The output folder: where each file goes, and the run's own files."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from fmog_cli.errors import InputError
from fmog_cli.experiment.config import Config
from fmog_cli.experiment.record import FORMAT_VERSION, KEY_DIGITS, RunRecord, TaskRecord
from fmog_cli.storage.atomic import check_writable, write_atomically
from fmog_cli.storage.versioned import read_document, write_document
from fmog_cli.tables.writing import csv_text

RUN, SCORES, MARKDOWN, LATEX, PAGE = "run.json", "scores.csv", "table.md", "table.tex", "report.html"

_TASKS = "tasks"
_UNSAFE = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|%]')
_UNSAFE_FOR_TWINS = re.compile(rf"{_UNSAFE.pattern}|[A-Z]|[^ -~]")


def graph_path(folder: Path, config: Config, dataset: str) -> Path:
    return folder / _file_name(dataset, config.datasets) / "graph.json"


def model_path(folder: Path, config: Config, dataset: str, model: str) -> Path:
    return graph_path(folder, config, dataset).parent / "models" / f"{_file_name(model, config.models)}.json"


def check_run_folder(folder: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder that cannot take a run, or in which one would replace a file that no run wrote."""
    files = [folder / name for name in (RUN, SCORES, MARKDOWN, LATEX, PAGE)]
    for path in (*files, _task_path(folder, "any")):
        check_writable(path, inputs)
    taken = [*filter(os.path.lexists, files)]
    if taken and not any(folder.glob(f"{_TASKS}/{'[0-9a-f]' * KEY_DIGITS}.json")):
        try:
            load_run(folder)
        except InputError:
            raise InputError(
                f"{taken[0]} is not from a run of fmog crossval, and would be replaced. "
                "Move it away, or choose another folder with -o."
            ) from None


def check_same_columns(folder: Path, run: RunRecord) -> None:
    """Refuse to replace another build's results, which this one cannot repeat, by those of other columns."""
    try:
        saved = load_run(folder)
    except InputError:
        return
    for name in saved.by_dataset().keys() & run.by_dataset().keys():
        old, new = saved.dataset_config(name), run.dataset_config(name)
        is_plain, columns = "types" not in old, saved.columns(name) or new["columns"]
        is_same = columns == new["columns"] and not (is_plain and new["types"] == "auto")
        if not is_same and saved.versions.get("build") != run.versions["build"]:
            raise InputError(
                f"{folder} holds a run of another version of fmog, whose dataset {name!r} had other columns "
                f"or types. To run that again, add {'--types continuous ' if is_plain else ''}--columns "
                f"{','.join(columns)} (in a config, those keys). Or choose another folder with -o."
            )


def save_run(folder: Path, run: RunRecord) -> None:
    write_document(folder / RUN, run)


def load_run(folder: Path) -> RunRecord:
    remedy = "Name a folder that `fmog crossval` wrote."
    return read_document(folder / RUN, RunRecord, version=FORMAT_VERSION, noun="run record", remedy=remedy)


def save_task(folder: Path, task: TaskRecord) -> None:
    write_document(_task_path(folder, task.outcome.task), task)


def with_saved_tasks(folder: Path, run: RunRecord) -> RunRecord:
    """The run with the outcome of each of its tasks that the folder holds."""
    folds = []
    for fold in run.folds:
        saved = {name: task for name, old in fold.models.items() if (task := _load_task(folder, old.task))}
        graph = next((task.graph for task in saved.values() if task.graph), fold.graph)
        models = fold.models | {name: task.outcome for name, task in saved.items()}
        folds.append(fold.replace(graph=graph, models=models))
    return run.replace(folds=tuple(folds))


def save_scores(folder: Path, run: RunRecord) -> None:
    rows = [
        {"dataset": fold.dataset, "model": model, "fold": fold.fold}
        | {"n_train": fold.n_train, "n_test": fold.n_test, "n_edges": fold.graph and len(fold.graph.edges)}
        | outcome.model_dump(include={"status", "train_loglik", "test_loglik", "test_loglik_raw"})
        for fold, model, outcome in run.outcomes()
    ]
    write_atomically(folder / SCORES, csv_text(pd.DataFrame(rows).astype({"n_edges": "Int64"})))


def _task_path(folder: Path, key: str) -> Path:
    return folder / _TASKS / f"{key}.json"


def _load_task(folder: Path, key: str) -> TaskRecord | None:
    """A task whose file is absent, damaged or another task's has not been run."""
    path = _task_path(folder, key)
    try:
        task = read_document(path, TaskRecord, version=FORMAT_VERSION, noun="task", remedy="")
    except InputError:
        return None
    return task if task.outcome.task == key else None


def _file_name(name: str, among: Iterable[str]) -> str:
    """The name with whatever could leave the folder percent-encoded.

    So are its capitals and accents, if macOS or Windows would take it for another of the names `among`.
    """
    has_twin = any(other != name and _folded(other) == _folded(name) for other in among)
    unsafe = _UNSAFE_FOR_TWINS if has_twin else _UNSAFE
    return unsafe.sub(lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), name)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
