"""Choosing the columns to model."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import pandas as pd

from fmog_cli.arrays import Matrix
from fmog_cli.errors import InputError, listing
from fmog_cli.pipeline.screening import are_dates
from fmog_cli.structure.columns import MAX_CATEGORIES
from fmog_cli.tables.csv.tokens import is_number
from fmog_cli.tables.table import MIN_DISTINCT, Column, Table

_FEW_CATEGORIES = 30  # more than these must have `_ROWS_A_CATEGORY` on average, and fewer need have two
_ROWS_A_CATEGORY = 5

_DATE_OR_TIME = re.compile(r"\d{1,4}([-/.])\w{1,3}\1\d{2,4}\b|\d{1,2}:\d\d")
_OPEN_ENDED = re.compile(r"[<>]=? ?\d+|\d+\+")
_CODE = re.compile(  # of a name in snake case
    r"(?:.*[\W_])?(?:id|code|zip|zipcode|postcode|fips|phone|(?:user|subj|case|hh|p)id)|id[\W_].*"
    r"|(?:subject|patient|participant|respondent|person)(?:id|[\W_]?(?:no|nr|number))?"
)
_ROW_NAMES = re.compile(r"row[._]?names?|Unnamed: 0", re.IGNORECASE)  # as R and pandas save an index
_MANY_WORDS = 5
_HOW_TO_NAME = "with --columns (in a config, columns:)"


class _Kind(Enum):
    """What a column holds, in the words that messages use."""

    CONTINUOUS = "continuous"
    FEW_VALUES = f"fewer than {MIN_DISTINCT} distinct values"
    COUNTER = "a row counter"
    CODE = "an identifier or code"
    INDEX = "the row index"
    CONSTANT = "constant"
    EMPTY = "all blank"
    DATES = "dates or times"
    TEXT = "text"
    FREE_TEXT = f"free text, ids or over {MAX_CATEGORIES} categories"


_USABLE = (_Kind.FEW_VALUES, _Kind.COUNTER, _Kind.CODE, _Kind.INDEX)  # if asked for, with a note
_TYPED = (_Kind.CONTINUOUS, _Kind.FEW_VALUES, _Kind.TEXT)  # what `types: auto` models


@dataclass(frozen=True)
class ColumnChoice:
    names: tuple[str, ...]  # as the table spells them
    notes: tuple[str, ...]  # on the columns left out
    left_out: dict[str, str] = field(default_factory=dict)  # with the reason for each


def choose_columns(
    table: Table,
    requested: Sequence[str] | None,
    reserved: Sequence[str] = (),
    exclude: Sequence[str] = (),
    typed: Collection[str] | None = None,
) -> ColumnChoice:
    """The requested columns, or else every continuous one not in `exclude`. None may be `reserved`.

    `typed` has the columns whose types are named. Unless it is None, the default is all that have a type.
    """
    set_aside, excluded = ({table.resolve(name) for name in names} for names in (reserved, exclude))
    if requested is None:
        return _by_default(table, [name for name in table.names if name not in set_aside | excluded], typed)
    names = [table.resolve(name) for name in requested]
    if not names:
        raise InputError(f"{table.source}: no columns are named. Name at least one {_HOW_TO_NAME}.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{table.source}: column {name!r} is asked for twice. Name it once.")
        if name in set_aside:
            raise InputError(
                f"{table.source}: column {name!r} holds the folds, groups or weights, so it cannot be "
                "modelled. Leave it out."
            )
        if name in excluded:
            raise InputError(f"{table.source}: column {name!r} is both asked for and excluded. Choose one.")
    return _as_requested(table, names, typed)


def without_free_text(table: Table, names: Sequence[str]) -> ColumnChoice:
    """The named columns, less those of text that cannot be categories."""
    return _by_default(table, names, [name for name in names if not holds_text(table.columns[name])])


def holds_text(column: Column) -> bool:
    """Whether its words are no slips: they outnumber the numbers, are many, or are classes such as `3+`."""
    if not column.texts.size or column.is_boolean:
        return False
    numbers = column.values[~np.isnan(column.values)]
    words = [text for text in pd.unique(column.texts) if column.is_text or not is_number(text)]
    are_many = len(words) >= _MANY_WORDS and len(column.texts) >= 0.01 * len(numbers)
    are_classes = len(pd.unique(numbers)) < MIN_DISTINCT and (
        len(column.texts) > 1 or _OPEN_ENDED.fullmatch(column.texts[0])
    )
    return bool(words and (len(column.texts) > len(numbers) or are_many or are_classes))


def refuse_totals(table: Table, values: Matrix) -> None:
    """Refuse `values` (n_rows, n_vars) whose last row is a spreadsheet's sums, which no model should see."""
    with np.errstate(all="ignore"):
        sums = np.nansum(values[:-1], axis=0)
        is_total = np.isclose(values[-1], sums, rtol=1e-6, atol=0) & (sums != 0)
    has_many_terms = np.count_nonzero(np.nan_to_num(values[:-1, is_total]), axis=0) >= MIN_DISTINCT
    if has_many_terms.sum() >= 2:
        raise InputError(f"{table.place(-1)} holds the columns' totals. Delete that row.")


def _by_default(table: Table, names: Sequence[str], typed: Collection[str] | None) -> ColumnChoice:
    if typed is None:
        unused = _by_kind(table, names, but=[_Kind.CONTINUOUS])
        hint = " To model categories too, add --types auto." * bool(unused.keys() & _TYPED)
        wanted = "continuous column"
        remedy = f" A column of numbers that vary can still be modelled if you name it {_HOW_TO_NAME}."
    else:
        unused = _by_kind(table, [name for name in names if name not in typed], _typed_kind, but=_TYPED)
        can_vary = bool(unused.keys() - {_Kind.CONSTANT, _Kind.EMPTY})
        hint = " To model one, name its type, as in --types a=nominal." * can_vary
        wanted, remedy = "column to model", ""
    left_out = {name: kind.value for kind, group in unused.items() for name in group}
    if not (chosen := tuple(name for name in names if name not in left_out)):
        found = f": it has {_reasons(unused)}" if unused else ""
        raise InputError(f"{table.source} has no {wanted}{found}.{remedy}{hint}")
    notes = (f"{table.source}: left out {_reasons(unused)}.{hint}",) if unused else ()
    return ColumnChoice(chosen, notes, left_out)


def _as_requested(table: Table, names: Sequence[str], typed: Collection[str] | None) -> ColumnChoice:
    untyped = [name for name in names if name not in (typed or ())]
    groups = _by_kind(table, untyped, but=[_Kind.CONTINUOUS, _Kind.TEXT])
    if unusable := {kind: group for kind, group in groups.items() if kind not in _USABLE}:
        raise InputError(
            f"{table.source}: cannot model {_reasons(unusable)}. Name only columns of numbers or categories "
            "that vary."
        )
    return ColumnChoice(tuple(names), ())


def _reasons(groups: dict[_Kind, list[str]]) -> str:
    return "; ".join(f"{listing(names, len(names))} ({kind.value})" for kind, names in groups.items())


def _kind(table: Table, name: str) -> _Kind:
    """A column of numbers with a typo in it has no kind: it is refused."""
    column = table.columns[name]
    numbers = column.numbers[~np.isnan(column.numbers)]
    distinct = pd.unique(numbers)
    if holds_text(column):
        return _Kind.DATES if _DATE_OR_TIME.match(column.texts[0]) else _Kind.TEXT
    table.check_numbers(name)
    if len(distinct) <= 1:
        return _Kind.CONSTANT if len(distinct) else _Kind.EMPTY
    if len(distinct) < MIN_DISTINCT:
        return _Kind.FEW_VALUES
    if column.is_index:
        return _Kind.INDEX
    if np.array_equal(distinct, np.round(distinct)):
        is_code = _names_a_code(name)
        is_gapless = distinct.max() == distinct.min() + len(distinct) - 1
        if len(distinct) == len(numbers) and (is_gapless or is_code or name.lower() == "row"):
            return _Kind.COUNTER
        if is_code:
            return _Kind.CODE
    return _Kind.CONTINUOUS


def _by_kind(
    table: Table,
    names: Sequence[str],
    kind_of: Callable[[Table, str], _Kind] = _kind,
    *,
    but: Collection[_Kind],
) -> dict[_Kind, list[str]]:
    groups = defaultdict(list)
    for name in names:
        if (kind := kind_of(table, name)) not in but:
            groups[kind].append(name)
    return groups


def _typed_kind(table: Table, name: str) -> _Kind:
    """Text is `TEXT` only if it repeats enough to be categories."""
    column = table.columns[name]
    if _ROW_NAMES.fullmatch(name) and pd.Series(column.labels).is_unique:
        return _Kind.INDEX
    if (kind := _kind(table, name)) is not _Kind.TEXT:
        return _Kind.DATES if are_dates(pd.unique(column.values[~np.isnan(column.values)])) else kind
    counts = pd.Series(column.words).value_counts()
    if len(counts) < 2:
        return _Kind.CONSTANT
    if column.is_index:
        return _Kind.INDEX
    if len(counts) > _FEW_CATEGORIES and all(map(is_number, counts.index)) and "." in "".join(counts.index):
        table.check_numbers(name)  # measurements that are stored as text are refused, and not left out
    if len(counts) <= _FEW_CATEGORIES:
        return kind if len(counts) <= max(2, counts.sum() / 2) else _Kind.FREE_TEXT
    if _names_a_code(name):
        return _Kind.CODE
    return kind if len(counts) <= min(MAX_CATEGORIES, counts.sum() / _ROWS_A_CATEGORY) else _Kind.FREE_TEXT


def _names_a_code(name: str) -> bool:
    return bool(_CODE.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
