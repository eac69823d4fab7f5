"""The rows that graphs, fits and standard errors are found from."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.copies import copy_labels
from fmog_cli.model.regression import Arrows

_MOST_INDIVIDUALS = 50_000  # that frequencies are spelt out as


@dataclass(frozen=True)
class Rows:
    """`values` (n_rows, n_inputs) have the columns `arrows.inputs`, and NaN at blanks.

    Every sum over rows takes their positive `weights`, which are 1 unless given, and add up to the `size`
    that the rows count for. They are frequencies, unless the rows are a survey's. Rows that have the same
    number in `groups` are not independent of each other. `steps` are the recording steps that were given.
    `times` (n_rows,) rise with each row's date, if a column of dates orders the table, and are NaN at blanks.
    """

    arrows: Arrows
    values: Matrix
    steps: dict[str, float]
    groups: Indices | None = field(default=None, kw_only=True)
    times: Vector | None = field(default=None, kw_only=True)
    weights: Vector = field(default_factory=lambda: np.empty(0), kw_only=True)
    is_survey: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if not len(self.weights):
            object.__setattr__(self, "weights", np.ones(len(self.values)))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.arrows.columns

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    @property
    def count(self) -> int:
        """How many individuals there are."""
        return len(self.values) if self.is_survey else max(round(self.size), 1)

    @property
    def weight_sds(self) -> Vector:
        """How far each weight varies between samples: as a count, unless its rows come and go together."""
        return self.weights if self.is_survey or self.groups is not None else np.sqrt(self.weights)

    @property
    def is_weighted(self) -> bool:
        return bool(np.any(self.weights != 1))

    @property
    def is_mixed(self) -> bool:
        return bool(self.arrows.covariates or self.arrows.parents)

    @property
    def is_blank(self) -> Mask:
        """(n_rows,), true where a row has no modelled cell, and so tells nothing."""
        return np.asarray(np.isnan(self.values[:, : len(self.columns)]).all(axis=1))

    @cached_property
    def blank_parents(self) -> Mask:
        """Like `values`, true at the modelled blanks that a known cell depends on."""
        return self.arrows.needed(self.values) & np.isin(self.arrows.inputs, self.columns)

    @cached_property
    def units(self) -> Indices:
        """(n_rows,), equal for the rows that a fold must keep together: a group's, or else copies."""
        return copy_labels(self.values) if self.groups is None else self.groups

    def mean(self, of_rows: Vector) -> float:
        return float(np.average(of_rows, weights=self.weights))

    def take(self, rows: Indices | Mask) -> Self:
        """A part of a survey is a survey, whose size follows from its own weights."""
        groups = None if self.groups is None else self.groups[rows]
        times = None if self.times is None else self.times[rows]
        part = replace(self, values=self.values[rows], groups=groups, times=times, weights=self.weights[rows])
        return part.surveyed(part.weights) if self.is_survey and len(part.values) else part

    def surveyed(self, weights: Vector) -> Self:
        """With sampling weights, whose scale means nothing: they get Kish's size, (sum w)^2 / sum w^2."""
        relative = weights / weights.max()
        scaled = relative * relative.sum() / (relative @ relative)
        # The rounding makes the scale of the given weights vanish even from the last bits.
        rounded = np.maximum(scaled.astype(np.float32), np.finfo(np.float32).tiny).astype(np.float64)
        return replace(self, weights=rounded, is_survey=True)

    def in_order(self) -> Self:
        """Sorted by their cells, with groups numbered as they come, so a file's order changes nothing."""
        by_name = self.values[:, np.argsort(self.arrows.inputs)[::-1]].T
        ties = [self.weights, *([] if self.times is None else [self.times])]
        if self.groups is not None:  # equal rows go by the first row of their group
            groups = np.unique(self.groups, return_inverse=True)[1]
            ties.append(np.unique(groups[np.lexsort(by_name)], return_index=True)[1][groups].astype(float))
        rows = self.take(np.lexsort([*ties, *by_name]))
        if rows.groups is None:
            return rows
        _, firsts, groups = np.unique(rows.groups, return_index=True, return_inverse=True)
        return replace(rows, groups=np.argsort(np.argsort(firsts))[groups])

    def expanded(self) -> Self:
        """With a row for each individual that a frequency counts, for what deals individuals into parts.

        If they are very many, or a frequency is no whole number, the new rows share out its weight.
        """
        if self.is_survey or not self.is_weighted:
            return self
        rows = individuals(self.weights)
        return replace(self, weights=self.weights / np.bincount(rows)).take(rows)

    def guessed(self) -> Self:
        """With each of the `blank_parents` replaced by a known cell of its column, which is only a start."""
        values, rng = self.values.copy(), np.random.default_rng(0)
        for column, is_needed in zip(values.T, self.blank_parents.T, strict=True):
            if is_needed.any() and len(known := column[~np.isnan(column)]):
                column[is_needed] = rng.choice(known, is_needed.sum())
        return replace(self, values=values)


def individuals(frequencies: Vector) -> Indices:
    """Each position as often as its frequency says, and at least once. Very many are scaled down."""
    counts = np.maximum(np.rint(frequencies * min(_MOST_INDIVIDUALS / frequencies.sum(), 1)), 1)
    return np.repeat(np.arange(len(counts)), counts.astype(np.int64))


def resampled(weights: Vector) -> Indices:
    """Positions that each come in proportion to their weight, for what takes only equally weighted rows.

    Whole numbers give each position exactly that often. There are at least as many as weights.
    """
    ends = np.cumsum(weights)
    size = max(min(round(weights.sum()), _MOST_INDIVIDUALS), len(weights))
    positions: Indices = np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)
    return positions
