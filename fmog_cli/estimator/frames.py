"""Callers' frames and arrays as tables, and answers in the same kind of frame."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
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

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.tables.table import Table
from fmog_cli.tables.typed import frame_chunk

Rows = IntoFrame | ArrayLike


@dataclass(frozen=True)
class Container:
    """What rows come in: the frames of some library, or else arrays."""

    library: nw.Implementation | None
    labels: Mapping[str, Hashable]  # the caller's label for each column's name

    def holding(self, answer: pd.DataFrame) -> Any:
        if self.library is None:
            return answer.to_numpy(copy=True)
        if self.library.is_pandas():
            return answer
        return nw.from_arrow(
            pa.table(answer.reset_index(drop=True)), backend=cast(Any, self.library)
        ).to_native()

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

    def filled(self, names: Sequence[str], values: Matrix) -> Any:
        """A copy in which each of the named columns that has a blank is replaced from `values`."""
        columns = dict(zip(map(self.table.resolve, names), values.T, strict=True))
        changed = {name: own for name, own in columns.items() if self.table.columns[name].blanks.any()}
        if self.library and not self.library.is_pandas():
            series = [
                nw.new_series(name, own, backend=cast(Any, self.library)) for name, own in changed.items()
            ]
            copy = nw.from_native(self.native).clone()
            return (copy.with_columns(*series) if series else copy).to_native()
        frame = self.frame.copy()
        for name, own in changed.items():
            frame.isetitem(self.table.names.index(name), own)
        return self.container.holding(frame)


def _frames(rows: Any) -> tuple[nw.Implementation | None, Any, pd.DataFrame]:
    """The library of a frame, the rows in that library, and the rows in pandas."""
    if isinstance(rows, pd.DataFrame):
        return nw.Implementation.PANDAS, rows, rows
    found = nw.from_native(pa.table(rows) if isinstance(rows, pa.RecordBatch) else rows, pass_through=True)
    if isinstance(found, nw.DataFrame | nw.LazyFrame):
        native = found.collect() if isinstance(found, nw.LazyFrame) else found
        return native.implementation, native.to_native(), native.to_pandas()
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(np.float64), np.nan)
    if isinstance(rows, np.ndarray) and rows.dtype == object:
        rows = np.where(pd.isna(rows), np.nan, rows)
    return None, rows, pd.DataFrame(check_array(rows, dtype=np.float64, ensure_all_finite=False))
