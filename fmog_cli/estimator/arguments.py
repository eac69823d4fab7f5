"""Callers' settings, checked and turned into what the commands work on."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import PositiveInt
from sklearn.utils import check_random_state

from fmog_cli.errors import InputError
from fmog_cli.estimator.frames import Given
from fmog_cli.experiment.dataset import with_graph_columns
from fmog_cli.inference.prediction import Fill
from fmog_cli.model.graph import Edge
from fmog_cli.pipeline.checks import check_values
from fmog_cli.schema import Schema, validated
from fmog_cli.spec.roles import Roles
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.tables.conversion import typed_column
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.prepare import Prepared, prepare
from fmog_cli.tables.table import Column, Table

Seed = int | np.random.Generator | np.random.RandomState | None
Missing = str | float | Sequence[str | float] | None
GivenTypes = str | Mapping[str, str | Mapping[str, Any]] | None


class Design(Roles):
    """The arguments that name columns. `graph` has the edges, if it is given as a list."""

    graph: tuple[Edge, ...] | None = None

    @classmethod
    def of(cls, given: Given, **arguments: object) -> Self:
        spelled = {
            key: value if value is False else given.container.spelled(value)
            for key, value in arguments.items()
        }
        return validated(cls, **spelled)

    def prepared(self, table: Table, saved: LearntGraph | None, sample_weight: ArrayLike | None) -> Prepared:
        """With its notes and warnings passed on to the caller of the public function."""
        prepared = prepare(table, with_graph_columns(self, saved, table), weight_column(sample_weight, table))
        check_values(prepared.rows)
        warn([*prepared.notes, *prepared.warnings], depth=1)
        return prepared


class Question(Schema):
    """The arguments of a fitted model's answers."""

    targets: tuple[str, ...] = ()
    quantiles: tuple[float, ...] = ()
    given: Mapping[str, Any] = {}
    do: Mapping[str, Any] = {}
    n: PositiveInt = 1
    fill: Fill | None = None
    draws: int | None = None


def seed_of(random_state: Seed) -> int:
    """A whole number is the commands' `--seed`. A generator, or for None NumPy's own, draws one."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    generator = check_random_state(random_state)
    return int(random_state if isinstance(random_state, Integral) else generator.randint(2**31))


def spellings(missing: Missing) -> tuple[str, ...]:
    return validated(TableFormat, missing=missing).missing or ()


def warn(messages: Iterable[str], depth: int = 0) -> None:
    """For a public function to call, or one `depth` calls below it. The warnings point at its caller."""
    for message in messages:
        warnings.warn(message, stacklevel=3 + depth)


def weight_column(sample_weight: ArrayLike | None, table: Table) -> Column | None:
    if sample_weight is None:
        return None
    if (cells := np.asarray(sample_weight)).shape != (table.n_rows,):
        raise InputError(f"sample_weight has the shape {cells.shape}. Give each of {table.n_rows} rows one.")
    return typed_column(pd.Series(cells))
