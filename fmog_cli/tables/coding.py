"""A table's cells as a model's values, by their columns' types, and those values as cells again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isnan, nan

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference.queries import RowError
from fmog_cli.model.columns.categorical import Categorical, Ordinal
from fmog_cli.model.columns.continuous import Integer
from fmog_cli.model.columns.types import ColumnType, Types
from fmog_cli.tables.csv.tokens import Marks
from fmog_cli.tables.table import TRUTHS, Table, TextCells
from fmog_cli.tables.writing import unguard

_LARGEST_WHOLE = 2**62


def coded(table: Table, names: Sequence[str], types: Types) -> Matrix:
    """(n_rows, len(names)): numbers, or positions among a column's categories, with NaN at blanks."""
    for name in names:  # a word is settled by being a category, or by a type of numbers that was named
        kind, spelt = types[name], table.resolve(name)
        is_discrete = kind.categories or (isinstance(kind, Integer) and not kind.is_declared)
        if is_discrete and table.columns[spelt].doubtful_word not in kind.categories:
            table.check_words(spelt)
    numeric = [at for at, name in enumerate(names) if not types[name].categories]
    values = np.empty((table.n_rows, len(names)))
    values[:, numeric] = table.numbers([names[at] for at in numeric])
    for at, name in enumerate(names):
        if isinstance(kind := types[name], Categorical):
            column = table.columns[table.resolve(name)]
            values[:, at] = coded_labels(column.labels_among(kind.categories), kind)
    return values


def coded_labels(labels: TextCells, kind: Categorical) -> Vector:
    values = positions(labels, kind.categories)
    if isinstance(kind, Ordinal):
        is_new = values == kind.NEW
        meanings = map(meaning, labels[is_new])
        values[is_new] = kind.new(np.array([nan if isinstance(x, str) else x for x in meanings]))
    return values


def positions(labels: TextCells | Sequence[str], categories: Sequence[str]) -> Vector:
    """Where each label is among the categories, as it is spelt or else by its `meaning`. None gives NaN."""
    known = {meaning(category): at for at, category in enumerate(categories)}
    known |= {category: at for at, category in enumerate(categories)}
    codes, distinct = pd.factorize(np.asarray(labels, dtype=object))
    places = [known.get(label, known.get(meaning(label), Categorical.NEW)) for label in distinct]
    return np.array([*places, np.nan])[codes]


def meaning(label: str) -> float | str:
    """What stays the same however a table is saved: `TRUE` is `True`, and `01` is `1.0`."""
    number = TRUTHS.get(label, Marks().number(label))
    return unguard(label.strip()) if isnan(number) else number


def decoded(values: Vector, kind: ColumnType) -> pd.Series:
    """Categories by their labels, and whole numbers as such. A new category is blank."""
    if isinstance(kind, Categorical):
        dtype = pd.CategoricalDtype(list(kind.categories), ordered=isinstance(kind, Ordinal))
        return pd.Series(pd.Categorical.from_codes(kind.positions(values), dtype=dtype))
    if not isinstance(kind, Integer):
        return pd.Series(values)
    is_whole = (values == np.round(values)) & (np.abs(values) < _LARGEST_WHOLE)
    wholes = pd.Series(np.where(is_whole, values, 0).astype(np.int64))
    return wholes if is_whole.all() else wholes.astype(object).where(is_whole, values)


def decoded_frame(values: Matrix, names: Sequence[str], types: Types) -> pd.DataFrame:
    return pd.DataFrame({name: decoded(values[:, at], types[name]) for at, name in enumerate(names)})


@contextmanager
def rows_named(table: Table, positions: Indices | None = None) -> Iterator[None]:
    """Put its place before the refusal of one of the table's rows, or of those at `positions`."""
    try:
        yield
    except RowError as error:
        place = table.place(error.row if positions is None else positions[error.row])
        raise InputError(f"{place}: {error}") from None
