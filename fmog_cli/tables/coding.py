"""A table's cells as a model's values, by their columns' types, and those values as cells again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isnan, nan

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError, listing, suggest
from fmog_cli.model.columns.base import ColumnType
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.integer import Integer
from fmog_cli.model.columns.ordinal import Ordinal
from fmog_cli.model.columns.types import Types
from fmog_cli.tables.csv.tokens import Marks, shorten
from fmog_cli.tables.table import TRUTHS, Table, TextCells
from fmog_cli.tables.writing import unguard

_LARGEST_WHOLE = 2**62


def coded(table: Table, names: Sequence[str], types: Types) -> Matrix:
    """(n_rows, len(names)): numbers, or positions among a column's categories, with NaN at blanks."""
    numeric = [at for at, name in enumerate(names) if not types[name].categories]
    if len(numeric) == len(names):
        return table.numbers(names)
    values = np.empty((table.n_rows, len(names)))
    values[:, numeric] = table.numbers([names[at] for at in numeric])
    for at, name in enumerate(names):
        if isinstance(kind := types[name], Categorical):
            values[:, at] = coded_labels(
                table.columns[table.resolve(name)].labels_among(kind.categories), kind
            )
    return values


def coded_labels(labels: TextCells, kind: Categorical) -> Vector:
    values = positions(labels, kind.categories)
    if isinstance(kind, Ordinal):
        is_new = values == kind.NEW
        meanings = map(meaning, labels[is_new])
        values[is_new] = kind.new(np.array([nan if isinstance(own, str) else own for own in meanings]))
    return values


def positions(labels: TextCells | Sequence[str], categories: Sequence[str]) -> Vector:
    """Where each label is among the categories, as it is spelt or else by its `meaning`. None gives NaN."""
    known = {meaning(own): at for at, own in enumerate(categories)}
    known |= {own: at for at, own in enumerate(categories)}
    codes, distinct = pd.factorize(np.asarray(labels, dtype=object))
    found = [known.get(label, known.get(meaning(label), Categorical.NEW)) for label in distinct]
    return np.array([*found, np.nan])[codes]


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
    return pd.DataFrame({name: decoded(own, types[name]) for name, own in zip(names, values.T, strict=True)})


@dataclass(frozen=True)
class Coder:
    """Codes tables for a fitted model, and counts the cells that it could never have drawn."""

    types: Types
    _counts: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)

    def values(self, table: Table, names: Sequence[str]) -> Matrix:
        values = coded(table, names, self.types)
        for name, is_unseen in zip(names, self.types.is_unseen(names, values).T, strict=True):
            if is_unseen.any():
                self._counts[name] += int(is_unseen.sum())
                self._examples.setdefault(name, table.columns[table.resolve(name)].words[is_unseen][0])
        return values

    def known_values(self, table: Table, names: Sequence[str]) -> Matrix:
        """With blanks for the columns that the table lacks."""
        if not (there := [at for at, name in enumerate(names) if table.match(name)]):
            raise InputError(f"{table.source} has no column of the model. Give some of {listing(names)}.")
        values = np.full((table.n_rows, len(names)), np.nan)
        values[:, there] = self.values(table, [names[at] for at in there])
        return values

    def value(self, name: str, cell: object) -> float:
        """One cell that a user gives to condition on."""
        if isinstance(kind := self.types[name], Categorical):
            if not kind.is_possible(found := positions([str(cell)], kind.categories)).all():
                hint = suggest(str(cell), (kind.categories[code] for code in kind.seen))
                raise InputError(f"the model has seen no category {str(cell)!r} in {name!r}. {hint}")
            return float(found[0])
        if not (isinstance(number := meaning(str(cell)), float) and np.isfinite(number)):
            raise InputError(f"'{name}={cell}' does not give a column a finite number. Write it as in a=1.5.")
        if not kind.is_possible(np.array([number])).all():
            self._counts[name], self._examples[name] = 1, str(cell)
        return number

    def notes(self) -> list[str]:
        found = listing(
            f"{name} ({count:,}, such as {shorten(self._examples[name])!r})"
            for name, count in self._counts.items()
        )
        note = (
            f"Some cells are new categories, or numbers that their column's type rules out: {found}. Each "
            "has the probability of half a training row, and says nothing about the rest of its row, except "
            "in a covariate or parent: there a quantity acts by its value, and a name or a nominal code as "
            "the average category. Correct them, or fit again with such rows."
        )
        return [note] if found else []
