"""Choosing the columns to model: every one that has a type, unless the user names them."""

import re
from collections.abc import Collection, Mapping
from enum import StrEnum

import numpy as np
import pandas as pd

from fmog_cli.errors import InputError, listing
from fmog_cli.spec.roles import Roles
from fmog_cli.structure.columns import MAX_CATEGORIES
from fmog_cli.tables.csv.tokens import is_number
from fmog_cli.tables.dates import TIME_NAME, holds_dates
from fmog_cli.tables.table import MIN_DISTINCT, Column, Table

MAX_COLUMNS = 2000
LONGEST_EXACT = 2**53  # beyond which distinct ids can have one value
SUBJECT_NAME = re.compile(  # in snake case
    r"id|(subj|subject|patient|participant|respondent|person|individual|household|hh|family|firm|animal|cluster)"
    r"_?(id|no|nr|num|number)?"
)

_FEW_CATEGORIES = 30  # more than these must have `_ROWS_A_CATEGORY` on average, and fewer need have two
_ROWS_A_CATEGORY = 5
_MANY_WORDS = 5
_OPEN_ENDED = re.compile(r"[<>]=? ?\d+|\d+\+")
_SURE_CODE_NAME = re.compile(
    r"(.*_)?(id|code|zip|zipcode|postcode|fips|phone|(user|case|school|fam|p)id)|id_.*"
)
_CODE_NAME = re.compile(rf"{_SURE_CODE_NAME.pattern}|.*[^aeiour]{{2}}id|{SUBJECT_NAME.pattern}")
_HEAP = 0.15  # the share of the rows at one number, which a count of aphids may have but no subject does
_ROW_NAMES = re.compile(r"row_?names?|unnamed_0")  # as R and pandas save an index


class Reason(StrEnum):
    """Why a column is left out, in the words that notes and model files use."""

    ASKED = "as asked"
    COUNTER = "a row counter"
    CODE = "an identifier or code"
    INDEX = "the row index"
    TIME_INDEX = "the time of each row"
    DATES = "dates or times"
    CONSTANT = "constant"
    EMPTY = "all blank"
    FREE_TEXT = f"free text, ids or over {MAX_CATEGORIES} categories"
    NOT_CONTINUOUS = "text, which cannot be continuous"
    REDUNDANT = "a covariate that the others determine"


_UNUSABLE = (Reason.DATES, Reason.CONSTANT, Reason.EMPTY)  # even if asked for by name
_NO_LOSS = {Reason.CONSTANT, Reason.EMPTY, Reason.INDEX, Reason.COUNTER, Reason.REDUNDANT}


def choose_columns(
    table: Table, roles: Roles, reasons: Mapping[str, Reason], reserved: Collection[str]
) -> tuple[str, ...]:
    """The columns that are named, or else all that have no other role and no reason to be left out."""
    if roles.columns is None:
        taken = {*reserved, *roles.exclude, *roles.covariates}
        unused = {name: reason for name, reason in reasons.items() if name not in taken}
        if not (names := tuple(name for name in table.names if name not in taken and name not in unused)):
            detail = f": it has {explained(unused)}" if unused else "."
            raise InputError(f"{table.source} has no column to model{detail}")
    elif not (names := roles.columns):
        raise InputError(f"{table.source}: no columns are named. Name at least one with --columns.")
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{table.source}: {len(names):,} columns would be modelled, and the limit is {MAX_COLUMNS:,}. "
            "Choose fewer with --columns."
        )
    for name in names:
        place = f"{table.source}: column {name!r}"
        if names.count(name) > 1:
            raise InputError(f"{place} is asked for twice. Name it once.")
        if name in reserved:
            raise InputError(f"{place} holds the folds, groups or weights, so it cannot be modelled too.")
        if name in roles.exclude:
            raise InputError(f"{place} is both asked for and excluded. Choose one.")
    numeric = [name for name in roles.covariates if not table.columns[name].texts.size]
    if unusable := {name: reasons[name] for name in (*names, *numeric) if reasons.get(name) in _UNUSABLE}:
        raise InputError(f"{table.source}: cannot model {explained(unusable)}")
    return names


def around_target(
    table: Table, roles: Roles, reasons: Mapping[str, Reason], reserved: Collection[str]
) -> Roles:
    """With the target as the columns, and by default every other usable column as a covariate.

    A covariate can have no blanks, so one that has is modelled too, as a parent of each target.
    """
    taken = {*reserved, *reasons, *roles.exclude, *roles.target}.union(*roles.parents.values())
    others = roles.covariates or tuple(name for name in table.names if name not in taken)
    modelled, added = list[str](), list(roles.target)
    while added:
        modelled += added
        is_used = ~np.all([table.columns[name].blanks for name in modelled], axis=0)
        added = [
            name for name in others if name not in modelled and table.columns[name].blanks[is_used].any()
        ]
    holed = tuple(modelled[len(roles.target) :])
    parents = roles.parents | {name: roles.parents.get(name, ()) + holed for name in roles.target}
    covariates = tuple(name for name in others if name not in holed)
    return roles.replace(columns=tuple(modelled), covariates=covariates, parents=parents)


def reasons_to_leave_out(table: Table, roles: Roles) -> dict[str, Reason]:
    """For each column whose type is not named, and that would not be modelled by default."""
    reasons = {}
    for name, column in table.columns.items():
        if name not in roles.types and (reason := _reason(snake_case(name), column)):
            reasons[name] = reason
        elif name not in roles.types and roles.is_continuous and holds_text(column):
            reasons[name] = Reason.NOT_CONTINUOUS
    return reasons


def explained(reasons: Mapping[str, Reason]) -> str:
    """As in `a, b (constant); c (dates or times).`, and how to model those that can be."""
    groups = {reason: [name for name in reasons if reasons[name] == reason] for reason in reasons.values()}
    text = "; ".join(f"{listing(names)} ({reason})" for reason, names in groups.items())
    hint = " To model one, name its type, as in --types NAME=nominal."
    return f"{text}." if groups.keys() <= _NO_LOSS else f"{text}.{hint}"


def holds_text(column: Column) -> bool:
    """Whether its words are no slips: they outnumber the numbers, are many, or are classes such as `3+`."""
    if not column.texts.size or column.is_boolean:
        return False
    numbers = column.present
    words = [text for text in pd.unique(column.texts) if column.is_text or not is_number(text)]
    are_many = len(words) >= _MANY_WORDS and len(column.texts) >= 0.01 * len(numbers)
    are_classes = len(pd.unique(numbers)) < MIN_DISTINCT and (
        len(column.texts) > 1 or _OPEN_ENDED.fullmatch(column.texts[0])
    )
    return bool(words and (len(column.texts) > len(numbers) or are_many or are_classes))


def holds_codes(name: str, column: Column) -> bool:
    """Whether leading zeros show that its numbers are labels. Months and hours have them too."""
    return not TIME_NAME.fullmatch(snake_case(name)) and column.is_padded


def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")


def _reason(name: str, column: Column) -> Reason | None:
    """A column of numbers with a typo in it has none, and is refused when it is read as numbers."""
    if column.is_index or (_ROW_NAMES.fullmatch(name) and not column.blanks.any()):
        return Reason.INDEX
    if holds_text(column):
        return Reason.DATES if holds_dates(name, column) else _reason_of_text(name, column)
    if (column.texts.size and not column.is_boolean) or column.doubtful_word:
        return Reason.CODE if column.texts.size and _CODE_NAME.fullmatch(name) else None
    numbers = column.numbers[~np.isnan(column.numbers)]
    distinct, is_time = pd.unique(numbers), bool(TIME_NAME.fullmatch(name))
    if (is_long := np.abs(distinct) > LONGEST_EXACT).any() and (
        _CODE_NAME.fullmatch(name)
        or (is_long.mean() > 0.9 and all(map(str.isdecimal, filter(None, column.labels))))
    ):
        return Reason.CODE
    if len(distinct) <= 1:
        return Reason.CONSTANT if len(distinct) else Reason.EMPTY
    if holds_dates(name, column):
        return Reason.DATES
    is_whole, is_unique = np.array_equal(distinct, np.round(distinct)), len(distinct) == len(numbers)
    is_many = len(distinct) >= MIN_DISTINCT
    is_counter = is_whole and is_unique and is_many and distinct.max() == distinct.min() + len(distinct) - 1
    if is_time and is_counter:
        return Reason.TIME_INDEX if distinct.min() <= 1 else None
    is_measured = 1 < distinct.min() <= 100 or distinct.min() < 0 or "age" in name.split("_")
    if (is_counter and not is_measured) or (is_whole and is_unique and name == "row"):
        return Reason.COUNTER
    if not (is_whole and (is_many or is_unique) and _CODE_NAME.fullmatch(name)):
        return _reason_of_text(name, column) if holds_codes(name, column) else None
    is_heaped = not is_unique and pd.Series(numbers).value_counts(normalize=True).max() > _HEAP
    return None if is_heaped and not _SURE_CODE_NAME.fullmatch(name) else Reason.CODE


def _reason_of_text(name: str, column: Column) -> Reason | None:
    """Text is modelled only if it repeats enough to be categories."""
    counts = pd.Series(column.words).value_counts()
    if len(counts) < 2:
        return Reason.CONSTANT
    if len(counts) <= _FEW_CATEGORIES:
        return None if len(counts) <= max(2, counts.sum() / 2) else Reason.FREE_TEXT
    if _CODE_NAME.fullmatch(name):
        return Reason.CODE
    is_few = len(counts) <= min(MAX_CATEGORIES, counts.sum() / _ROWS_A_CATEGORY)
    return None if is_few or are_measurements(counts.index) else Reason.FREE_TEXT


def are_measurements(labels: Collection[str]) -> bool:
    """Whether these are many fractions that were stored as text, which are refused and not left out."""
    return len(labels) > _FEW_CATEGORIES and all(map(is_number, labels)) and "." in "".join(labels)
