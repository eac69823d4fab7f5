"""Each column's type: the one that the user names, or else the one that its cells show."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from math import inf

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import InputError, listing
from fmog_cli.model.columns.categorical import Categorical, Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import ColumnType, Types
from fmog_cli.model.regression import Arrows
from fmog_cli.spec.roles import Roles
from fmog_cli.spec.types import TypeSettings
from fmog_cli.structure.columns import MAX_CATEGORIES
from fmog_cli.tables.coding import coded_labels, decoded, meaning, positions
from fmog_cli.tables.columns import are_measurements, holds_codes, holds_text
from fmog_cli.tables.csv.tokens import shorten
from fmog_cli.tables.table import MIN_DISTINCT, Column, Table

_WIDEST_INTEGER = 1e8  # beyond such a range, a step of 1 is lost to rounding
_FEWEST_TIES = 5  # of a pile
_NEIGHBOURS = 3  # distinct values beside a pile, which show how common ties are there
_SCALES = (  # words whose order is beyond doubt
    "none,very low,low,mid,middle,medium,moderate,high,very high",
    "strongly disagree,disagree,somewhat disagree,neutral,neither agree nor disagree,somewhat agree,agree,"
    "strongly agree",
    "never,rarely,seldom,sometimes,often,very often,always",
    "very poor,poor,fair,good,very good,excellent",
    "none,mild,moderate,severe",
)


def choose_types(table: Table, arrows: Arrows, roles: Roles) -> Types:
    """Text is categorical. Numbers are plain in a covariate, and everywhere under `types: continuous`."""
    types: dict[str, ColumnType] = {}
    for name in arrows.inputs:
        column = table.columns[name]
        if name in roles.types:
            types[name] = _declared(table, name, roles.types[name])
            continue
        table.check_words(name)
        if holds_text(column) or (
            not roles.is_continuous and (column.is_boolean or holds_codes(name, column))
        ):
            if column.is_text and are_measurements(pd.unique(column.texts)):
                table.check_numbers(name)
            types[name] = _of_labels(table, name)
        elif name in arrows.columns and not roles.is_continuous:
            types[name] = _of_numbers(table.numbers([name])[:, 0])
    return _without_plain(types)


def retyped(arrows: Arrows, values: Matrix, roles: Roles, rows: Indices) -> tuple[Types, Matrix]:
    """What `choose_types` finds in those `rows` alone, and all the `values` coded by it."""
    types, recoded = dict(arrows.types.by_name), values.copy()
    for name, column in zip(arrows.inputs, recoded.T, strict=True):
        kind, settings, known = arrows.types[name], roles.types.get(name), Column(column[rows]).present
        if (settings and settings.categories) or not known.size:
            continue
        if isinstance(kind, Categorical):
            types[name] = replace(kind, categories=tuple(kind.categories[int(at)] for at in np.unique(known)))
        elif not (roles.is_continuous or settings) and name in arrows.columns:
            types[name] = _of_numbers(known)
        if isinstance(new_kind := types.get(name), Categorical):
            cells = decoded(column, kind).astype(object) if kind.categories else Column(column).labels
            column[:] = coded_labels(np.asarray(cells), new_kind)
    return _without_plain(types), recoded


def types_note(source: str, arrows: Arrows) -> str:
    """What each column is taken for, and how to change that."""
    groups = defaultdict(list)
    for name in arrows.inputs:
        groups[arrows.types[name].word].append(name + _details(arrows.types[name]))
    types = "; ".join(f"{word}: {listing(names)}" for word, names in groups.items())
    return f"{source}: the types are {types}. Change one with --types NAME=TYPE."


def worded(name: str, kind: ColumnType) -> str:
    return f"{name} as {kind.word}{_details(kind)}"


def spelling_notes(table: Table, types: Types) -> list[str]:
    """Which cells are taken for another spelling of a category."""
    respelt = [
        f"{label!r} as {word!r} in {name}"
        for name, kind in types.by_name.items()
        if kind.categories and (column := table.columns[table.resolve(name)]).texts.size
        for label, word in dict(zip(column.labels, column.words, strict=True)).items()
        if label not in (None, word)
    ]
    return [f"{table.source}: read {listing(respelt)}."] if respelt else []


def _declared(table: Table, name: str, settings: TypeSettings) -> ColumnType:
    if not settings.is_categorical:
        lower = -inf if settings.lower is None else settings.lower
        upper = inf if settings.upper is None else settings.upper
        return (Integer if settings.type == "integer" else Continuous)(lower, upper, is_declared=True)
    kind, column = Ordinal if settings.type == "ordinal" else Nominal, table.columns[name]
    if settings.categories:
        _check_count(table, name, len(settings.categories))
        labels = column.labels_among(settings.categories)
        for row in np.flatnonzero(positions(labels, settings.categories) == Categorical.NEW)[:1]:
            raise InputError(
                f"{table.place(row, name)}: {shorten(labels[row])!r} is not among the column's categories "
                f"({listing(settings.categories)}). Correct the cell, or add it to them."
            )
        return kind(settings.categories)
    if kind is Ordinal and not column.texts.size:  # numbers rank by value, and None below them
        ranks = (*filter(None, [column.doubtful_word]), *Column(np.unique(column.present)).labels)
        _check_count(table, name, len(ranks))
        return Ordinal(ranks)
    shown = _of_labels(table, name)
    if kind is Nominal:
        return Nominal(_categories(table, name))
    if isinstance(shown, Nominal) and len(shown.categories) > 2 and shown.numbers is None:
        raise InputError(
            f"{table.source}: column {name!r} is text, so ordinal needs its categories in order. List them "
            f"from least to most in a config, or in Python's types, as in {name}: {{type: ordinal, "
            "categories: [LEAST, ..., MOST]}. Or use nominal."
        )
    return Ordinal(shown.categories)


def _of_labels(table: Table, name: str) -> Categorical:
    """Ordinal if the file says so, or if the labels are three or more words of one well-known scale."""
    categories = _categories(table, name)
    if table.columns[name].is_ordered:
        return Ordinal(categories)
    spelling = {label.casefold(): label for label in categories}
    for scale in _SCALES:
        ranked = tuple(spelling[word] for word in scale.split(",") if word in spelling)
        if len(ranked) == len(categories) > 2:
            return Ordinal(ranked)
    return Nominal(categories)


def _categories(table: Table, name: str) -> tuple[str, ...]:
    """Those that occur: in the file's own order, or else sorted, with numbers by their values."""
    column = table.columns[name]
    labels = [label for label in pd.unique(column.words) if label is not None]
    _check_count(table, name, len(labels))
    if {*labels} <= {*column.categories}:
        return tuple(label for label in column.categories if label in labels)
    return tuple(sorted(labels, key=lambda label: (isinstance(meaning(label), str), meaning(label), label)))


def _check_count(table: Table, name: str, n_categories: int) -> None:
    if n_categories > MAX_CATEGORIES:
        raise InputError(
            f"{table.source}: column {name!r} has {n_categories:,} categories, and the limit is "
            f"{MAX_CATEGORIES}. Merge the rare ones, or leave the column out. If it holds numbers, name "
            "the words that mean a blank with --missing."
        )


def _of_numbers(numbers: Vector) -> ColumnType:
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) < MIN_DISTINCT and len(values) <= max(2, counts.sum() / 2):
        return Ordinal(tuple(Column(values).labels))
    is_whole = np.array_equal(values, np.round(values)) and values[-1] <= values[0] + _WIDEST_INTEGER
    return (Integer if is_whole else Continuous)(*_bounds(values, counts, is_whole))


def _bounds(values: Vector, counts: Indices, is_whole: bool) -> tuple[float, float]:
    """From a column's distinct, rising values: a pile at either end, or else 0 if none is negative."""

    def is_pile(inwards: Indices) -> bool:
        # Whole numbers tie everywhere, so it is enough that their counts do not tail off.
        usual = inwards[1 : 1 + _NEIGHBOURS].mean()
        return bool(inwards[0] >= max(_FEWEST_TIES, usual if is_whole else 3 * usual + 2))

    lower = values[0] if is_pile(counts) else 0.0 if values[0] >= 0 else -inf
    if is_whole and values[0] == 1 and counts[0] >= _FEWEST_TIES and 2 * counts[0] >= counts[1:4].mean():
        lower = 1.0  # as days and ranks are numbered
    return float(lower) + 0.0, float(values[-1]) if is_pile(counts[::-1]) else inf


def _without_plain(types: Mapping[str, ColumnType]) -> Types:
    plain = (Continuous(), Continuous(is_declared=True))
    return Types({name: kind for name, kind in types.items() if kind not in plain})


def _details(kind: ColumnType) -> str:
    if not isinstance(kind, Continuous):
        return f" ({len(kind.categories)} categories)"
    return f" ({kind.wording})" if kind.wording else ""
