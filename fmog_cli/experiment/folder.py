"""The output folder: where each file goes, and the run's own files."""

import re
from pathlib import Path

import pandas as pd

from fmog_cli.experiment.record import FORMAT_VERSION, RunRecord
from fmog_cli.storage.atomic import write_atomically
from fmog_cli.storage.versioned import read_document, write_document
from fmog_cli.tables.writing import csv_text

RUN, SCORES, MARKDOWN, LATEX = RUN_FILES = ("run.json", "scores.csv", "table.md", "table.tex")

_UNSAFE = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|%]')


def graph_path(folder: Path, dataset: str) -> Path:
    return folder / _file_name(dataset) / "graph.json"


def model_path(folder: Path, dataset: str, model: str) -> Path:
    return folder / _file_name(dataset) / "models" / f"{_file_name(model)}.json"


def save_run(folder: Path, run: RunRecord) -> None:
    write_document(folder / RUN, run)


def load_run(folder: Path) -> RunRecord:
    remedy = "Name a folder that `fmog crossval` wrote."
    return read_document(folder / RUN, RunRecord, version=FORMAT_VERSION, noun="run record", remedy=remedy)


def save_scores(folder: Path, run: RunRecord) -> None:
    rows = [
        {"dataset": dataset, "model": model, "fold": fold.fold}
        | {"n_train": fold.n_train, "n_test": fold.n_test, "n_edges": len(fold.edges)}
        | fold.models[model].model_dump(include={"status", "train_loglik", "test_loglik", "test_loglik_raw"})
        for dataset, folds in run.by_dataset().items()
        for model in run.models
        for fold in folds
    ]
    write_atomically(folder / SCORES, csv_text(pd.DataFrame(rows)))


def _file_name(name: str) -> str:
    """The name with whatever could leave the folder percent-encoded."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name)
