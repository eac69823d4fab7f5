"""Callers' frames, arrays and settings, checked and turned into what the commands work on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_numeric_dtype
from pydantic import PositiveFloat, PositiveInt, ValidationError
from sklearn.utils import check_array, check_random_state

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, suggest
from fmog_cli.inference.queries import RowError
from fmog_cli.model.graph import Edge
from fmog_cli.pipeline.observations import Observations, checked_arrows
from fmog_cli.schema import Schema, cause_of, keys_of

Rows = pd.DataFrame | ArrayLike
Seed = int | np.random.Generator | np.random.RandomState | None

_Settings = TypeVar("_Settings", bound=Schema)


class Design(Schema):
    """The arguments that name columns. `graph` has the edges, if it is given as a list."""

    graph: tuple[Edge, ...] | None = None
    covariates: tuple[str, ...] = ()
    parents: Mapping[str, tuple[str, ...]] = {}
    steps: Mapping[str, PositiveFloat] = {}

    def observations(self, frame: pd.DataFrame, columns: Sequence[str] | None = None) -> Observations:
        """Of `columns`, or else of all that are not covariates."""
        columns = columns or [name for name in frame.columns if name not in self.covariates]
        if not columns:
            raise InputError("X has no column besides the covariates. Add one to model.")
        check_names("steps", self.steps, columns)
        arrows = checked_arrows(columns, self.covariates, self.parents)
        observations = Observations(arrows, numbers(frame, arrows.inputs), dict(self.steps))
        with rows_named(frame):
            observations.check_values()
        return observations


class Draws(Schema):
    n: PositiveInt
    given: Mapping[str, float] = {}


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


def has_names(rows: Rows) -> bool:
    return isinstance(rows, pd.DataFrame) and any(isinstance(label, str) for label in rows.columns)


def as_frame(rows: Rows, *, fewest_rows: int = 1) -> pd.DataFrame:
    """With text for column names: a frame's own, or else x0, x1 and so on."""
    is_named = has_names(rows)
    if isinstance(rows, np.ma.MaskedArray):
        rows = np.ma.filled(rows.astype(np.float64), np.nan)
    if isinstance(rows, np.ndarray) and rows.dtype == object:
        rows = np.where(pd.isna(rows), np.nan, rows)
    if not isinstance(rows, pd.DataFrame):
        rows = pd.DataFrame(check_array(rows, dtype=np.float64, ensure_all_finite=False))
    if len(rows) < fewest_rows:
        raise InputError(f"X has {len(rows)} sample(s), and needs at least {fewest_rows}. Give more rows.")
    names = [str(label) if is_named else f"x{at}" for at, label in enumerate(rows.columns)]
    return rows.set_axis(names, axis=1)


def numbers(frame: pd.DataFrame, names: Sequence[str]) -> Matrix:
    """The named columns (n_rows, len(names)), finite, or NaN at a blank."""
    values = np.empty((len(frame), len(names)))
    for at, name in enumerate(names):
        if name not in frame.columns:
            raise InputError(f"X has no column {name!r}. {suggest(name, frame.columns)}")
        if frame[name].ndim > 1:
            raise InputError(f"X has two columns named {name!r}. Rename one.")
        known = frame[name].dropna().infer_objects()
        if len(known) and (not is_numeric_dtype(known) or np.iscomplexobj(known)):
            raise InputError(
                f"Column {name!r} holds {known.dtype}, not real numbers. Convert it, or drop it."
            )
        values[:, at] = frame[name].to_numpy(np.float64, na_value=np.nan)
    for row, at in np.argwhere(np.isinf(values))[:1]:
        raise InputError(
            f"Row {frame.index[row]}, column {names[at]!r}: {values[row, at]} is not a finite number. "
            "Correct it, or make it NaN."
        )
    return values


@contextmanager
def rows_named(frame: pd.DataFrame) -> Iterator[None]:
    """Put its label before the refusal of a row."""
    try:
        yield
    except RowError as error:
        raise InputError(f"Row {frame.index[error.row]}: {error}") from None
