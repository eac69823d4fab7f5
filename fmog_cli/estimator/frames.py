"""Callers' frames and arrays as tables, and answers in the same kinds of frame and cell."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self, cast

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.typing import IntoFrame
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.errors import InputError, listing
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.types import Types
from fmog_cli.tables.coding import coded, decoded
from fmog_cli.tables.file_types import frame_chunk
from fmog_cli.tables.table import TRUTHS, Table

TableLike = IntoFrame | ArrayLike


@dataclass(frozen=True)
class Container:
    """What rows come in: the frames of some library, or else arrays."""

    library: nw.Implementation | None
    labels: Mapping[str, Hashable]  # the caller's label for each column's name
    examples: Mapping[str, pd.Series] = field(default_factory=dict)  # the caller's cell for each category

    def cells(self, name: str, labels: pd.Series) -> pd.Series:
        return _as_examples(labels, self.examples[name]) if name in self.examples else labels

    def holding(self, answer: pd.DataFrame) -> Any:
        if self.library is None:
            return answer.to_numpy(copy=True)
        if self.library.is_pandas():
            return answer
        table = pa.table(answer.reset_index(drop=True))
        return nw.from_arrow(table, backend=cast(Any, self.library)).to_native()

    def spelled(self, argument: Any) -> Any:
        """An argument that names columns, with their names in place of any integer labels."""
        if isinstance(argument, Mapping):
            return {
                self.spelled(key): self.spelled(value) if isinstance(value, list | tuple) else value
                for key, value in argument.items()
            }
        if isinstance(argument, list | tuple):
            return list(map(self.spelled, argument))
        if isinstance(argument, Integral):
            return next((name for name, label in self.labels.items() if label == argument), str(argument))
        return argument


@dataclass(frozen=True)
class Given:
    """The argument `X`."""

    library: nw.Implementation | None  # None for an array
    native: Any
    frame: pd.DataFrame  # under the caller's labels
    names: tuple[str, ...]
    missing: tuple[str, ...]

    @classmethod
    def of(
        cls, rows: Any, missing: Sequence[str], *, known: Collection[str] = (), fewest_rows: int = 1
    ) -> Self:
        """A label is its column's name, unless the labels are the positions: those are x0, x1 and so on.

        An integer label has whichever of those two names is `known`.
        """
        library, native, frame = _frames(rows)
        if len(frame) < fewest_rows:
            raise InputError(
                f"X has {len(frame)} sample(s), and needs at least {fewest_rows}. Give more rows."
            )
        are_positions = frame.columns.isin(range(frame.shape[1])).all()

        def name(label: Hashable) -> str:
            is_numbered = isinstance(label, Integral) and (are_positions or f"x{label}" in known)
            return f"x{label}" if is_numbered and (library is None or str(label) not in known) else str(label)

        return cls(library, native, frame, tuple(map(name, frame.columns)), tuple(missing))

    @property
    def has_names(self) -> bool:
        return any(isinstance(label, str) for label in self.frame.columns)

    @property
    def is_unlabelled(self) -> bool:
        return self.frame.columns.equals(pd.RangeIndex(len(self.names)))

    @property
    def container(self) -> Container:
        return Container(self.library, dict(zip(self.names, self.frame.columns, strict=True)))

    @cached_property
    def table(self) -> Table:
        return frame_chunk(self.frame.set_axis(list(self.names), axis=1), "X").without(self.missing)

    def by_position(self, names: Sequence[str]) -> Self:
        if len(self.names) != len(names):
            raise InputError(
                f"X has {len(self.names)} features, but FactorialMixture is expecting {len(names)} "
                f"features as input. Give the columns {listing(names)}."
            )
        return replace(self, names=tuple(names))

    def answered(self, answer: pd.DataFrame) -> Any:
        """An `answer` with a row for each of these, in their kind of frame."""
        return self.container.holding(answer.set_axis(self.frame.index))

    def examples(self, types: Types) -> dict[str, pd.Series]:
        """A cell of each category that these rows have."""
        return {
            name: _examples_in(self._cells(name), coded(self.table, [name], types)[:, 0], kind)
            for name, kind in types.by_name.items()
            if isinstance(kind, Categorical)
        }

    def filled(self, names: Sequence[str], values: Matrix, types: Types, training: Container) -> Any:
        """A copy whose blanks are from `values`, with categories as these rows or the `training` had them."""
        changed, examples = {}, self.examples(types)
        for name, column in zip(names, values.T, strict=True):
            spelt = self.table.resolve(name)
            if not (blanks := self.table.columns[spelt].blanks).any():
                continue
            fills = decoded(column, types[name])
            if name in examples:
                known = examples[name].astype(object).combine_first(training.examples[name].astype(object))
                fills = _as_examples(fills, known)
            is_real = types[name].word == "continuous"
            changed[spelt] = column if is_real else _with_fills(self._cells(name), blanks, fills)
        if self.library and not self.library.is_pandas():
            copy = nw.from_native(self.native).clone()
            series = [self._series(name, cells, copy.schema[name]) for name, cells in changed.items()]
            return (copy.with_columns(*series) if series else copy).to_native()
        frame = self.frame.copy()
        for name, cells in changed.items():
            at = self.table.names.index(name)
            frame.isetitem(at, cells.array if isinstance(cells, pd.Series) else cells)
        return self.container.holding(frame)

    def stacked(self, copies: Sequence[Any], label: str) -> Any:
        """Copies of these rows one under another, after a column `label` that numbers them from 1."""
        if label in self.names:
            raise InputError(f"X already has a column {label!r}. Rename it.")
        numbers = np.repeat(np.arange(1, len(copies) + 1), len(self.frame))
        if self.library is None:
            return np.column_stack([numbers, np.vstack(copies)])
        whole = nw.concat([nw.from_native(copy, eager_only=True) for copy in copies])
        column = nw.new_series(label, numbers, backend=cast(Any, self.library))
        return whole.with_columns(column)[:, [len(self.names), *range(len(self.names))]].to_native()

    def _cells(self, name: str) -> pd.Series:
        return self.frame.iloc[:, self.table.names.index(self.table.resolve(name))]

    def _series(self, name: str, cells: Any, dtype: Any) -> Any:
        """For a frame that is not pandas', with whole numbers and categories in the `dtype` that they had."""
        if not isinstance(cells, pd.Series):
            return nw.new_series(name, cells, backend=cast(Any, self.library))
        series = nw.new_series(name, cells.tolist(), backend=cast(Any, self.library))
        is_whole = dtype.is_integer() and series.dtype.is_numeric() and (cells % 1 == 0).all()
        return series.cast(dtype) if is_whole or dtype in (nw.Categorical, nw.Enum) else series


def _frames(rows: Any) -> tuple[nw.Implementation | None, Any, pd.DataFrame]:
    """The library of a frame, the rows in that library, and the rows in pandas."""
    if isinstance(rows, pd.DataFrame):
        return nw.Implementation.PANDAS, rows, rows
    wrapped = nw.from_native(pa.table(rows) if isinstance(rows, pa.RecordBatch) else rows, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.LazyFrame):
        native = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
        return native.implementation, native.to_native(), native.to_pandas()
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(np.float64), np.nan)
    if isinstance(rows, np.ndarray) and rows.dtype == object:
        rows = np.where(pd.isna(rows), np.nan, rows)
    return None, rows, pd.DataFrame(check_array(rows, dtype=np.float64, ensure_all_finite=False))


def _examples_in(cells: pd.Series, values: Vector, kind: Categorical) -> pd.Series:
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
    if kind.numbers is not None and labels == [repr(x).removesuffix(".0") for x in kind.numbers.tolist()]:
        return pd.Series(pd.to_numeric(labels), labels)
    return pd.Series(pd.Categorical(labels, labels, ordered=kind.word == "ordinal"), labels)


def _as_examples(labels: pd.Series, examples: pd.Series) -> pd.Series:
    """A label that has no example stays as it is, or among numbers is its number."""
    at = examples.index.get_indexer(pd.Index(labels.astype(object)))
    cells = examples.iloc[at].set_axis(labels.index)
    if (at >= 0).all():
        return cells
    cells = cells.astype(object).where(at >= 0, labels.astype(object))
    with suppress(ValueError):
        return pd.to_numeric(cells) if examples.dtype.kind in "iuf" else cells
    return cells


def _with_fills(cells: pd.Series, blanks: Mask, fills: pd.Series) -> pd.Series:
    """In the dtype of `cells`, if that can hold the `fills`."""
    merged = np.where(blanks, fills.to_numpy(object), cells.to_numpy(object))
    filled, dtype = pd.Series(merged, cells.index).infer_objects(), cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        new = [cell for cell in filled.unique() if cell not in dtype.categories]
        return filled.astype(cells.cat.add_categories(new).dtype)
    if not (blanks.all() or pd.api.types.is_object_dtype(dtype)):
        with suppress(TypeError, ValueError, OverflowError):
            return filled.astype(dtype)
    return filled
