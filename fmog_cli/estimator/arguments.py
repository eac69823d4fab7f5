"""Callers' settings, checked and turned into what the commands work on."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, PositiveInt, ValidationError
from sklearn.utils import check_random_state

from fmog_cli.arrays import Indices
from fmog_cli.errors import InputError, listing, suggest
from fmog_cli.estimator.frames import Given
from fmog_cli.inference.prediction import Fill
from fmog_cli.inference.queries import RowError
from fmog_cli.model.graph import Edge
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import check_values, checked_arrows
from fmog_cli.pipeline.screening import measurements
from fmog_cli.schema import Schema, cause_of, keys_of
from fmog_cli.spec.types import NamedTypes
from fmog_cli.tables.coding import coded
from fmog_cli.tables.column_types import choose_types, named_types
from fmog_cli.tables.columns import (
    ColumnChoice,
    choose_columns,
    identifiers,
    refuse_totals,
    without_free_text,
)
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.screening import row_warnings
from fmog_cli.tables.table import Table

Seed = int | np.random.Generator | np.random.RandomState | None
Missing = str | float | Sequence[str | float] | None
GivenTypes = str | Mapping[str, str | Mapping[str, Any]] | None

_Settings = TypeVar("_Settings", bound=Schema)


class Design(Schema):
    """The arguments that name columns. `graph` has the edges, if it is given as a list."""

    graph: tuple[Edge, ...] | None = None
    covariates: tuple[str, ...] = ()
    parents: Mapping[str, tuple[str, ...]] = {}
    steps: Mapping[str, PositiveFloat] = {}
    exclude: tuple[str, ...] = ()
    types: NamedTypes | None = None
    groups: str | None = None

    @classmethod
    def of(cls, given: Given, **arguments: object) -> Self:
        return validated(cls, **{key: given.container.spelled(value) for key, value in arguments.items()})

    def observations(self, table: Table, nodes: Sequence[str] | None = None) -> tuple[Rows, list[str]]:
        """Of a graph's `nodes`, or else of every column with no other use, and the warnings about them."""
        unwanted = set(map(table.resolve, filter(None, [*self.exclude, self.groups])))
        offered = nodes or [name for name in table.names if name not in self.covariates]
        columns = [name for name in offered if table.match(name) not in unwanted]
        if not columns:
            raise InputError(
                "X has no column besides covariates, groups and excluded ones. Add one to model."
            )
        named = named_types(table, self.types)
        if nodes:
            choice = ColumnChoice(tuple(columns), ())
        elif named is None:
            choice = without_free_text(table, columns)
        else:
            choice = choose_columns(table, None, self.covariates, list(unwanted), named)
        check_names("steps", self.steps, choice.names)
        arrows = checked_arrows(choice.names, self.covariates, self.parents)
        arrows = replace(arrows, types=choose_types(table, arrows.columns, arrows.covariates, named))
        whole = Rows(arrows, coded(table, arrows.inputs, arrows.types), dict(self.steps))
        with rows_named(table):
            check_values(whole)
        refuse_totals(table, measurements(whole))
        rows = np.flatnonzero(~whole.is_blank)
        kept = replace(whole.take(rows), groups=self._group_codes(table, rows))
        return kept, [*choice.notes, *_warnings(kept, table, rows)]

    def _group_codes(self, table: Table, rows: Indices) -> Indices | None:
        if self.groups is None:
            return None
        codes, labels = pd.factorize(table.columns[table.resolve(self.groups)].labels[rows])
        if codes.min() < 0:
            place = table.place(rows[codes.argmin()], self.groups)
            raise InputError(f"{place}: the cell is blank. Give every row a group.")
        if len(labels) < 2:
            raise InputError(
                f"groups: {self.groups!r} puts every row in one group, which leaves nothing to compare. "
                "Name the column that tells the subjects apart, or none."
            )
        return codes


class Filling(Schema):
    fill: Fill | None = None
    draws: int | None = None


class Setting(Schema):
    do: Mapping[str, Any] = {}


class Quantiles(Schema):
    quantiles: tuple[float, ...] = ()


class SampleArguments(Schema):
    n: PositiveInt
    given: Mapping[str, Any] = {}


def validated(schema: type[_Settings], **arguments: object) -> _Settings:
    """An argument that is None is left out."""
    try:
        return schema.model_validate({key: value for key, value in arguments.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            ": ".join(filter(None, (".".join(map(str, keys_of(fault))), cause_of(fault))))
        ) from None


def check_names(argument: str, names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"{argument}: {name!r} is not a column of the model. {suggest(str(name), known)}"
            )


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


def blank_rows_warnings(n_blank: int, n_rows: int) -> list[str]:
    warning = (
        f"{n_blank:,} of the {n_rows:,} rows are blank in every modelled column, and count in no fit or "
        "mean. Nothing need be done, unless they should hold values."
    )
    return [warning] if n_blank else []


@contextmanager
def rows_named(table: Table) -> Iterator[None]:
    """Put its label before the refusal of a row."""
    try:
        yield
    except RowError as error:
        raise InputError(f"{table.place(error.row)}: {error}") from None


def _warnings(kept: Rows, table: Table, rows: Indices) -> list[str]:
    """`kept` holds the table's `rows`."""
    numeric = [table.resolve(name) for name in kept.columns if not kept.arrows.types[name].categories]
    codes = identifiers(table, numeric)
    warning = (
        f"Modelling what looks like an identifier or a code: {listing(codes)}. Its numbers are taken as "
        "measurements, which can give false edges. If they are not, name it in exclude or groups."
    )
    return [
        *blank_rows_warnings(table.n_rows - len(rows), table.n_rows),
        *[warning] * bool(codes),
        *row_warnings(kept, table, rows, codes),
    ]
