"""Cutting a dataset into training and test rows."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.model_selection import RepeatedKFold

from fmog_cli.arrays import Indices
from fmog_cli.errors import InputError
from fmog_cli.experiment.config import FoldsConfig
from fmog_cli.experiment.dataset import Dataset
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import ColumnType
from fmog_cli.model.graph import Edge, Graph

MAX_FOLDS = 2000

_STRAY_COPIES = 1  # one pair of equal rows among hundreds is no sign that any were copied


@dataclass(frozen=True, eq=False)
class Fold:
    """Graphs and models are given `training()` and nothing else."""

    dataset: Dataset
    label: str
    test_rows: Indices

    @property
    def n_train(self) -> int:
        return self._count(self._training_rows)

    @property
    def n_test(self) -> int:
        return self._count(self.test_rows)

    def _count(self, rows: Indices) -> int:
        return len(rows) if self.dataset.is_survey else round(self.dataset.weights[rows].sum())

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.dataset.fingerprint + self.test_rows.astype("<i8").tobytes()).hexdigest()

    @property
    def _training_rows(self) -> Indices:
        return np.delete(np.arange(len(self.dataset.values)), self.test_rows)

    def _typed(self) -> Dataset:
        """Every row, under the training rows' types. It is not kept, since each fold's is a copy."""
        return self.dataset.typed_by(self._training_rows)

    @cached_property
    def one_category(self) -> dict[str, float]:
        """The categorical columns that vary only in the test rows, each with its training rows' category."""
        typed, constants = self._typed(), {}
        for name, column in zip(typed.arrows.inputs, typed.values.T, strict=True):
            if typed.arrows.types[name].categories:
                seen = np.unique(np.delete(column, self.test_rows))
                if len(seen := seen[~np.isnan(seen)]) < 2:
                    constants[name] = float(seen[0]) if len(seen) else np.nan
        return {} if constants.keys() >= {*typed.columns} else constants

    def graph_of(self, edges: Iterable[Edge]) -> Graph:
        return Graph.of([name for name in self.dataset.columns if name not in self.one_category], edges)

    def training(self) -> Dataset:
        """Without the columns of `one_category`, to which nothing can be fitted."""
        place = f"{self.dataset.place}, training rows of fold {self.label}"
        return replace(self._typed().take(self._training_rows), place=place).without(self.one_category)

    def test(self) -> tuple[Dataset, float]:
        """The rows without `one_category`, and how many of a row's modelled cells in it have another."""
        test, n_unseen = self._typed().take(self.test_rows), np.zeros(len(self.test_rows))
        for name, column in zip(test.columns, test.values.T, strict=False):
            if name in self.one_category:
                n_unseen += ~np.isnan(column) & (column != self.one_category[name])
        return test.without(self.one_category), test.mean(n_unseen)

    def otherwise_typed(self) -> dict[str, ColumnType]:
        """The columns of numbers that are scored as another kind of quantity than in the whole table."""
        types, differing = self._typed().arrows.types, {}
        for name, column in zip(self.dataset.columns, self.dataset.values.T, strict=False):
            whole, trained = self.dataset.arrows.types[name], types[name]
            # A whole number has a probability whether or not it is at a bound.
            is_alike = isinstance(trained, Integer) and trained.is_possible(column[~np.isnan(column)]).all()
            if isinstance(whole, Continuous) and trained != whole and not is_alike:
                differing[name] = trained
        return differing


def make_folds(dataset: Dataset, config: FoldsConfig, seed: int) -> list[Fold]:
    """A fold for each value of the fold column, or else shuffled folds of whole units, numbered from 1."""
    dataset = dataset.expanded()
    if (labels := dataset.fold_labels) is not None:
        names = sorted(set(labels.tolist()), key=lambda label: (len(label), label))
        _check_count(dataset, len(names))
        return [Fold(dataset, name, np.flatnonzero(labels == name)) for name in names]

    groups, distinct = dataset.units, np.unique(dataset.units)
    if dataset.groups is None and len(groups) <= len(distinct) + _STRAY_COPIES:
        groups = distinct = np.arange(len(groups))
    noun = "rows" if dataset.groups is None else "groups"
    if config.n > len(distinct):
        raise InputError(f"{dataset.place}: {len(distinct)} {noun} cannot make {config.n} folds. Use fewer.")
    _check_count(dataset, config.n * config.repeats)
    splits = RepeatedKFold(n_splits=config.n, n_repeats=config.repeats, random_state=seed).split(distinct)
    return [
        Fold(dataset, str(number), np.flatnonzero(np.isin(groups, distinct[held_out])))
        for number, (_, held_out) in enumerate(splits, start=1)
    ]


def leak_warnings(folds: Sequence[Fold]) -> list[str]:
    """The ways in which the training rows of one dataset's `folds` have seen their test rows."""
    dataset, warnings = folds[0].dataset, []
    if dataset.given_graph and dataset.given_graph.tests:
        warnings.append(
            "Its graph was learnt beforehand. If that was from these rows, the held-out scores are "
            "optimistic. Leave the graph out, and each fold will learn its own."
        )
    noun, n_excused = ("sets of copied rows", _STRAY_COPIES) if dataset.groups is None else ("groups", 0)
    if (n_split := _n_split(dataset.units, folds)) > n_excused:
        warnings.append(
            f"The fold column splits {n_split:,} of the {noun} between training and test rows, so the "
            "held-out scores are too good. Give each one fold, or use random folds, which keep them whole."
        )
    return warnings


def _n_split(labels: Indices, folds: Sequence[Fold]) -> int:
    """How many of the labels are among both the training and the test rows of some fold."""
    sizes = np.bincount(labels)
    is_split = np.zeros(len(sizes), dtype=np.bool_)
    for fold in folds:
        n_tested = np.bincount(labels[fold.test_rows], minlength=len(sizes))
        is_split |= (n_tested > 0) & (n_tested < sizes)
    return int(is_split.sum())


def _check_count(dataset: Dataset, n_folds: int) -> None:
    if not 2 <= n_folds <= MAX_FOLDS:
        raise InputError(
            f"{dataset.place}: cross-validation takes 2 to {MAX_FOLDS} folds, and this has {n_folds}. "
            "Change `folds`, or its column."
        )
