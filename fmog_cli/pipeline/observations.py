"""Rows in memory with their arrows, and the refusal of those that no model can be found from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix
from fmog_cli.errors import InputError, listing, suggest
from fmog_cli.fitting.recipes import Feature
from fmog_cli.fitting.thresholds import with_fitted_types
from fmog_cli.inference.queries import check_declared, check_regressors
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.identification import unidentified
from fmog_cli.model.regression import Arrows
from fmog_cli.objective.least_squares import least_squares

_SCALES = (1e-100, 1e100)  # the ranges whose squares neither vanish nor overflow
_LARGEST_STEP = 1000  # times the column's range


def checked_arrows(
    columns: Sequence[str],
    covariates: Sequence[str],
    parents: Mapping[str, Sequence[str]],
    types: Types | None = None,
) -> Arrows:
    """The directed part of a graph, which may be empty. Unknown children and cycles are refused.

    A parent that is not modelled is a covariate of the children that name it.
    """
    for name in covariates:
        if name in columns or covariates.count(name) > 1:
            raise InputError(f"{name!r} is named twice among the columns and covariates. Name it once.")
    for name in (name for child, own in parents.items() for name in (child, *own)):
        if name in covariates:
            raise InputError(
                f"{name!r} is a covariate, and so a regressor of every column. Take it out of parents."
            )
        if name in parents and name not in columns:
            raise InputError(f"{name!r} has parents, but is not a modelled column. {suggest(name, columns)}")
    own_covariates = dict.fromkeys(name for own in parents.values() for name in own if name not in columns)
    arrows = Arrows(
        tuple(columns),
        (*covariates, *own_covariates),
        {child: tuple(dict.fromkeys(own)) for child, own in parents.items() if own},
        types or Types(),
    )
    try:
        arrows.order()
    except CycleError as error:
        raise InputError(
            f"The parents form a cycle, {' -> '.join(error.args[1])}. Remove one arrow."
        ) from None
    return arrows


@dataclass(frozen=True)
class Observations:
    """`values` (n_rows, n_inputs) have the columns `arrows.inputs`, and NaN at blanks.

    Rows that have the same number in `groups` are not independent of each other.
    """

    arrows: Arrows
    values: Matrix
    steps: dict[str, float]
    groups: Indices | None = field(default=None, kw_only=True)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.arrows.columns

    @property
    def is_blank(self) -> Mask:
        """(n_rows,), true where a row has no modelled cell, and so tells nothing."""
        return np.asarray(np.isnan(self.values[:, : len(self.columns)]).all(axis=1))

    @cached_property
    def fitted_arrows(self) -> Arrows:
        """With the categories' frequencies and thresholds of these rows."""
        return with_fitted_types(self.arrows, self.guessed().values[~self.is_blank])

    @cached_property
    def blank_parents(self) -> Mask:
        """Like `values`, true at the modelled blanks that a known cell depends on."""
        return self.arrows.needed(self.values) & np.isin(self.arrows.inputs, self.columns)

    def guessed(self) -> Self:
        """With each of the `blank_parents` replaced by a known cell of its column, which is only a start."""
        values, rng = self.values.copy(), np.random.default_rng(0)
        for column, is_needed in zip(values.T, self.blank_parents.T, strict=True):
            if is_needed.any() and len(known := column[~np.isnan(column)]):
                column[is_needed] = rng.choice(known, is_needed.sum())
        return replace(self, values=values)

    def take(self, rows: Indices | Mask) -> Self:
        return replace(
            self, values=self.values[rows], groups=None if self.groups is None else self.groups[rows]
        )

    def check_values(self) -> None:
        """Refuse rows that no graph or model can be found from."""
        for name, column in zip(self.arrows.inputs, self.values.T, strict=True):
            if np.isnan(column).all():
                raise InputError(f"column {name!r} is all blank. Leave it out.")
            spread = float(np.nanmax(column)) - float(np.nanmin(column))
            if spread == 0:
                raise InputError(f"column {name!r} is constant. Leave it out.")
            if not _SCALES[0] < spread < _SCALES[1]:
                raise InputError(f"column {name!r} spans {spread:g}, too extreme to square. Rescale it.")
            if self.steps.get(name, 0) > _LARGEST_STEP * spread:
                raise InputError(
                    f"the step of {name!r} dwarfs its range, {spread:g}. Give it in the column's units."
                )
        check_declared(self.arrows, self.values)
        if self.is_mixed:
            check_regressors(self.arrows, self.values)
            least_squares(self.fitted_arrows, self.values)
        for name in self.arrows.inputs:
            clashes = {f"{name}={category}" for category in self.arrows.types[name].categories} & {
                *self.arrows.inputs
            }
            if clashes:
                raise InputError(
                    f"column {min(clashes)!r} has the name of a category of {name!r}. Rename it."
                )

    def check_graph(self, graph: Graph) -> None:
        """Refuse a graph that leaves a coefficient unidentified."""
        if not (free := unidentified(self.fitted_arrows, graph)):
            return
        bows = [edge for edge in graph.edges if self.arrows.joins(edge)]
        beside = [pair for pair in free if pair in bows or pair[::-1] in bows]
        parent, child = (beside or free)[0]
        raise InputError(
            f"The graph does not identify the coefficient{'s' * (len(free) > 1)} of "
            f"{listing(f'{a} -> {b}' for a, b in free)}: other values would fit any table as well. Each "
            "parent with an edge to its child needs an instrument of its own, such as a parent of "
            f"{parent!r} that has no arrow or edge to {child!r}. Add one under parents, or remove "
            f"{named_edges(beside or bows)} or the arrow beside it."
        )

    @property
    def needs(self) -> dict[str, Feature]:
        """What these rows ask of a recipe, each under the words that a refusal uses."""
        found: list[tuple[object, str, Feature]] = [
            (np.isnan(self.values).any(), "blanks", "blanks"),
            (self.is_mixed, "covariates or parents", "regressors"),
            (
                self.fitted_arrows.cells(self.values).has_intervals,
                "categories, whole numbers or bounds",
                "types",
            ),
        ]
        return {words: feature for is_there, words, feature in found if is_there}

    @property
    def is_mixed(self) -> bool:
        return bool(self.arrows.covariates or self.arrows.parents)


def named_edges(edges: Sequence[Edge]) -> str:
    return listing(f"{a} <-> {b}" for a, b in edges)
