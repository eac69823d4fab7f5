"""Cutting a dataset into training and test rows."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.model_selection import RepeatedKFold

from fmog_cli.arrays import Indices, Matrix
from fmog_cli.errors import InputError
from fmog_cli.experiment.config import FoldsConfig
from fmog_cli.experiment.study import Dataset
from fmog_cli.model.graph import Edge, Graph

MAX_FOLDS = 2000


@dataclass(frozen=True, eq=False)
class Fold:
    """Graphs and models are given `training()` and nothing else."""

    dataset: Dataset
    label: str
    test_rows: Indices

    @property
    def n_train(self) -> int:
        return len(self.dataset.values) - len(self.test_rows)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.dataset.fingerprint + self.test_rows.astype("<i8").tobytes()).hexdigest()

    def graph_of(self, edges: Iterable[Edge]) -> Graph:
        return Graph.of(self.dataset.columns, edges)

    def training(self) -> Dataset:
        rows = np.delete(np.arange(len(self.dataset.values)), self.test_rows)
        return self.dataset.part(rows, f"{self.dataset.place}, training rows of fold {self.label}")

    def test_values(self) -> Matrix:
        return self.dataset.values[self.test_rows]


def make_folds(dataset: Dataset, config: FoldsConfig, seed: int) -> list[Fold]:
    """The groups of the fold column, or else scikit-learn's shuffled folds, numbered from 1."""
    if dataset.fold_labels is not None:
        groups = sorted(set(dataset.fold_labels), key=lambda label: (len(label), label))
        _check_count(dataset, len(groups))
        labels = np.array(dataset.fold_labels)
        return [Fold(dataset, group, np.flatnonzero(labels == group)) for group in groups]

    if config.n > len(dataset.values):
        raise InputError(
            f"{dataset.place}: {len(dataset.values)} rows cannot make {config.n} folds. Use fewer."
        )
    _check_count(dataset, config.n * config.repeats)
    splits = RepeatedKFold(n_splits=config.n, n_repeats=config.repeats, random_state=seed).split(
        dataset.values
    )
    return [Fold(dataset, str(number), test_rows) for number, (_, test_rows) in enumerate(splits, start=1)]


def _check_count(dataset: Dataset, n_folds: int) -> None:
    if not 2 <= n_folds <= MAX_FOLDS:
        raise InputError(
            f"{dataset.place}: cross-validation takes 2 to {MAX_FOLDS} folds, and this has {n_folds}. "
            "Change `folds`, or its column."
        )
