"""A model's categories as the cells that the caller had: text, numbers or booleans, each in its dtype."""

from contextlib import suppress

import numpy as np
import pandas as pd

from fmog_cli.arrays import Mask, Vector
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.types import Types
from fmog_cli.tables.table import TRUTHS


def examples_in(cells: pd.Series, values: Vector, kind: Categorical) -> pd.Series:
    """One of the `cells` for each category among their coded `values`, under its label."""
    codes, rows = np.unique(values, return_index=True)
    labels = [kind.categories[int(code)] for code in codes[codes >= 0]]
    return cells.iloc[rows[codes >= 0]].set_axis(labels).infer_objects()


def examples_of(types: Types) -> dict[str, pd.Series]:
    """The same for each column, from the labels alone, which are all that a model file has."""
    return {name: _from_labels(kind) for name, kind in types.by_name.items() if isinstance(kind, Categorical)}


def _from_labels(kind: Categorical) -> pd.Series:
    labels = list(kind.categories)
    if all(label in TRUTHS for label in labels):
        return pd.Series([bool(TRUTHS[label]) for label in labels], labels)
    if kind.numbers is not None and labels == [repr(own).removesuffix(".0") for own in kind.numbers.tolist()]:
        return pd.Series(pd.to_numeric(labels), labels)
    return pd.Series(pd.Categorical(labels, labels, ordered=kind.word == "ordinal"), labels)


def as_examples(labels: pd.Series, examples: pd.Series) -> pd.Series:
    """A label that has no example stays as it is, or among numbers is its number."""
    at = examples.index.get_indexer(pd.Index(labels.astype(object)))
    cells = examples.iloc[at].set_axis(labels.index)
    if (at >= 0).all():
        return cells
    cells = cells.astype(object).where(at >= 0, labels.astype(object))
    with suppress(ValueError):
        return pd.to_numeric(cells) if examples.dtype.kind in "iuf" else cells
    return cells


def with_fills(cells: pd.Series, blanks: Mask, fills: pd.Series) -> pd.Series:
    """In the dtype of `cells`, if that can hold the `fills`."""
    found = np.where(blanks, fills.to_numpy(object), cells.to_numpy(object))
    filled, dtype = pd.Series(found, cells.index).infer_objects(), cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        new = [own for own in filled.unique() if own not in dtype.categories]
        return filled.astype(cells.cat.add_categories(new).dtype)
    if not (blanks.all() or pd.api.types.is_object_dtype(dtype)):
        with suppress(TypeError, ValueError, OverflowError):
            return filled.astype(dtype)
    return filled
