"""Choosing the columns to model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError, listing
from fmog_cli.tables.csv.tokens import may_group_thousands
from fmog_cli.tables.table import Column, Table

MIN_DISTINCT = 10

_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}\b|\d{1,2}:\d\d")
_IDENTIFIER = re.compile(r"(?:.*[\W_])?id|row", re.IGNORECASE)
_HOW_TO_NAME = "with --columns (in a config, columns:)"


class _Kind(Enum):
    """What a column holds, in the words that messages use."""

    CONTINUOUS = "continuous"
    FEW_VALUES = f"fewer than {MIN_DISTINCT} distinct values"
    COUNTER = "a row counter"
    CONSTANT = "constant"
    EMPTY = "all blank"
    DATES = "dates or times"
    TEXT = "text"


_USABLE = (_Kind.CONTINUOUS, _Kind.FEW_VALUES, _Kind.COUNTER)


@dataclass(frozen=True)
class ColumnChoice:
    names: tuple[str, ...]  # as the table spells them
    notes: tuple[str, ...]  # the columns left out, or used against advice


def choose_columns(
    table: Table, requested: Sequence[str] | None, reserved: Sequence[str] = (), exclude: Sequence[str] = ()
) -> ColumnChoice:
    """The requested columns, or else every continuous one not in `exclude`. None may be `reserved`."""
    set_aside, excluded = ({table.resolve(name) for name in names} for names in (reserved, exclude))
    if requested is None:
        return _continuous(table, [name for name in table.names if name not in set_aside | excluded])
    names = [table.resolve(name) for name in requested]
    if not names:
        raise InputError(f"{table.source}: no columns are named. Name at least one {_HOW_TO_NAME}.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{table.source}: column {name!r} is asked for twice. Name it once.")
        if name in set_aside:
            raise InputError(
                f"{table.source}: column {name!r} holds the folds or groups, so it cannot be modelled. "
                "Leave it out."
            )
        if name in excluded:
            raise InputError(f"{table.source}: column {name!r} is both asked for and excluded. Choose one.")
    return _as_requested(table, names)


def refuse_totals(table: Table, values: Matrix) -> None:
    """Refuse `values` (n_rows, n_vars) whose last row is a spreadsheet's sums, which no model should see."""
    with np.errstate(all="ignore"):
        sums = np.nansum(values[:-1], axis=0)
        is_total = np.isclose(values[-1], sums, rtol=1e-6, atol=0) & (sums != 0)
    has_many_terms = np.count_nonzero(np.nan_to_num(values[:-1, is_total]), axis=0) >= MIN_DISTINCT
    if has_many_terms.sum() >= 2:
        raise InputError(f"{table.place(-1)} holds the columns' totals. Delete that row.")


def _continuous(table: Table, names: Sequence[str]) -> ColumnChoice:
    groups = _by_kind(table, names)
    chosen = groups.pop(_Kind.CONTINUOUS, [])
    if not chosen:
        found = f": it has {_reasons(groups)}" if groups else ""
        raise InputError(
            f"{table.source} has no continuous column{found}. A column of numbers that vary can still be "
            f"modelled if you name it {_HOW_TO_NAME}."
        )
    notes = (f"{table.source}: left out {_reasons(groups)}.",) if groups else ()
    return ColumnChoice(tuple(chosen), notes)


def _as_requested(table: Table, names: Sequence[str]) -> ColumnChoice:
    groups = _by_kind(table, names)
    if unusable := {kind: group for kind, group in groups.items() if kind not in _USABLE}:
        raise InputError(
            f"{table.source}: cannot model {_reasons(unusable)}. Name only columns of numbers that vary."
        )
    groups.pop(_Kind.CONTINUOUS, None)
    note = f"{table.source}: using {_reasons(groups)} as asked, though the model is for continuous columns."
    return ColumnChoice(tuple(names), (note,) if groups else ())


def _reasons(groups: dict[_Kind, list[str]]) -> str:
    return "; ".join(f"{listing(names, len(names))} ({kind.value})" for kind, names in groups.items())


def _by_kind(table: Table, names: Sequence[str]) -> dict[_Kind, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_kind(table, name)].append(name)
    return groups


def _kind(table: Table, name: str) -> _Kind:
    """A column of numbers with a typo in it has no kind: it is refused."""
    column = table.columns[name]
    numbers = column.values[~np.isnan(column.values)]
    if _is_text(column, len(numbers)):
        return _Kind.DATES if _DATE_OR_TIME.match(column.texts[0]) else _Kind.TEXT
    table.check_numbers(name)
    n_distinct = len(pd.unique(numbers))
    if n_distinct <= 1:
        return _Kind.CONSTANT if n_distinct else _Kind.EMPTY
    if n_distinct < MIN_DISTINCT:
        return _Kind.FEW_VALUES
    if n_distinct == len(numbers) and _counts_rows(numbers, name):
        return _Kind.COUNTER
    return _Kind.CONTINUOUS


def _is_text(column: Column, n_numbers: int) -> bool:
    """Whether text outnumbers numbers, unless that text is all numbers such as `1,234.5`."""
    return len(column.texts) > n_numbers and not all(map(may_group_thousands, column.texts))


def _counts_rows(distinct: Vector, name: str) -> bool:
    """Whether they are whole numbers, in any order, that leave no gaps or are named as identifiers."""
    whole = np.array_equal(distinct, np.round(distinct))
    gapless = distinct.max() == distinct.min() + len(distinct) - 1
    return whole and bool(gapless or _IDENTIFIER.fullmatch(name))
