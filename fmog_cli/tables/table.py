"""A table that has been read, and its columns as numbers or labels."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import InputError, suggest
from fmog_cli.tables.csv.tokens import AmountStyle, Marks, is_number, shorten

TextCells = NDArray[np.object_]

MIN_DISTINCT = 10  # numbers in a column that is not one of categories
TRUTHS = {"True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}

# Beside these, NA may be North America.
_REGIONS = {"EMEA", "APAC", "LATAM", "EU", "ROW", "SA", "APJ", "MEA", "ANZ"}
# Case tells genotypes (`AaBb`, `aBc`) and symbols (`mW`, `Co`) apart, but not words.
_WORD = re.compile(r"(?![a-z][A-Z])(?i:(?!(?:(\w)\1++\W?)+$).*(?:[^\W\d_]{3}|\b(?:no|ja|s[ií]|да)\b))")
_BOOLEAN = {"true": True, "1": True, "false": False, "0": False}
_PAIRS = [  # the spellings of each of a column's two answers
    dict.fromkeys(one.split(), True) | dict.fromkeys(other.split(), False)
    for one, other in (
        ("true 1", "false 0"),
        ("true T t", "false F f"),
        ("yes Y y", "no N n"),
        ("male M m", "female F f"),
    )
]


@dataclass(frozen=True, eq=False)
class Column:
    values: Vector  # (n_rows,), NaN at blanks and at text
    # (n_texts,) each: the rows whose cells are neither numbers nor blanks, and those cells
    text_rows: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    texts: TextCells = field(default_factory=lambda: np.empty(0, object))
    categories: tuple[str, ...] = ()  # those that the file declares, in its order, used or not
    is_ordered: bool = False  # whether it declares that this order is a ranking
    is_text: bool = False  # whether it declares that the cells are not numbers, whatever they look like
    is_index: bool = False  # whether it declares that they label the rows
    word_blanks: Mapping[str, Indices] = field(default_factory=dict)  # the rows of each of `WORD_BLANKS`
    spell: Callable[[], TextCells] | None = None  # gives `cells`, which are slow to make and seldom needed
    style: AmountStyle | None = None  # if the numbers are written with a unit
    as_read: "Column | None" = None  # before `without` made any cell blank

    def cells(self) -> TextCells:
        """(n_rows,), each as the file has it, except that bare numbers have plain marks."""
        return self.spell() if self.spell else _shortest((self.as_read or self).values)

    @property
    def blanks(self) -> Mask:
        blanks = np.isnan(self.values)
        blanks[self.text_rows] = False
        return blanks

    @property
    def is_boolean(self) -> bool:
        """Whether it has true or false, however spelt, and besides them only 1 and 0."""
        if not self.texts.size or not all(_plain(text) in _BOOLEAN for text in self.texts):
            return False
        return not all(map(str.isdigit, self.texts)) and bool(np.isin(self.present, (0, 1)).all())

    @cached_property
    def is_padded(self) -> bool:
        """Whether it has only digits, which leading zeros fill to a width, as in `026` and `250`."""
        if self.texts.size or np.any(self.present != np.abs(np.floor(self.present))):
            return False
        labels = [*filter(None, pd.unique(self.labels))]
        widths = [len(label) for label in labels if re.fullmatch(r"0\d+", label)]
        return bool(widths) and min(widths) == min(map(len, labels))

    @property
    def numbers(self) -> Vector:
        """The values, with false and true as 0 and 1 if the column is boolean."""
        if not self.is_boolean:
            return self.values
        numbers = self.values.copy()
        numbers[self.text_rows] = [_BOOLEAN[_plain(text)] for text in self.texts]
        return numbers

    @property
    def labels(self) -> TextCells:
        """(n_rows,) of text as it is spelt, with None at a blank. Among whole numbers, `3.0` is `3`."""
        return self._labels(".0" if np.array_equal(self.present, np.floor(self.present)) else "")

    @property
    def words(self) -> TextCells:
        """The labels as categories: each in its commonest spelling, with the blanks that can be answers."""
        labels = self.labels
        for word, rows in self.word_blanks.items():
            is_answer = {"None": not self.is_boolean and self.texts.size > 0, "-": "+" in self.texts}
            if is_answer.get(word) or word == self.doubtful_word:
                labels[rows] = word
        commonest = pd.Series(labels).value_counts(sort=False).sort_values(ascending=False, kind="stable")
        return _respelt(labels, sorted(commonest.index, key=str.isdigit))

    def labels_among(self, categories: Collection[str]) -> TextCells:
        """With each cell that is one of the `categories`, in any spelling, spelt as it is there."""
        labels = self._labels()
        for word in self.word_blanks.keys() & categories:
            labels[self.word_blanks[word]] = word
        if self.style:
            by_value = ~np.isnan(self.values) & ~pd.Series(labels).isin(categories).to_numpy()
            labels[by_value] = _shortest(self.values[by_value])
        return _respelt(labels, categories, categories)

    @property
    def doubtful_word(self) -> str | None:
        """A word that was read as a blank but could be an answer: None beside 1, 2, 3, or NA beside EU."""
        if "NA" in self.word_blanks and (codes := {*self.texts}):
            n_like_it = sum(bool(re.fullmatch("[A-Z]{2}", code)) for code in codes)
            return "NA" if 2 * n_like_it > len(codes) or codes & _REGIONS else None
        if "None" in self.word_blanks and not self.texts.size and (distinct := np.unique(self.present)).size:
            are_few = distinct.size < min(MIN_DISTINCT, self.present.size / 2)
            are_counts = np.isin(distinct, range(1, 2 * MIN_DISTINCT + 1)).all()
            return "None" if are_counts or (are_few and distinct[0] > 0) else None
        return None

    def without(self, missing: Sequence[str]) -> Self:
        """With the cells that are spelled as in `missing`, or that have the value of one, made blank."""
        kept = ~np.isin(self.texts, missing)
        return replace(
            self,
            values=np.where(np.isin(self.values, [*missing_codes(missing)]), np.nan, self.values),
            text_rows=self.text_rows[kept],
            texts=self.texts[kept],
            word_blanks={word: rows for word, rows in self.word_blanks.items() if word not in missing},
            categories=tuple(category for category in self.categories if category not in missing),
            as_read=self.as_read or self,
        )

    def take(self, rows: Indices) -> Self:
        """The cells of those rows, which may repeat."""
        text_at = np.full(len(self.values), -1)
        text_at[self.text_rows] = np.arange(len(self.texts))
        text_rows = np.flatnonzero(text_at[rows] >= 0)
        words = {word: np.flatnonzero(np.isin(rows, at)) for word, at in self.word_blanks.items()}
        return replace(
            self,
            values=self.values[rows],
            text_rows=text_rows,
            texts=self.texts[text_at[rows[text_rows]]],
            word_blanks={word: at for word, at in words.items() if at.size},
            spell=lambda: self.cells()[rows],
            as_read=self.as_read and self.as_read.take(rows),
        )

    @property
    def present(self) -> Vector:
        return self.values[~np.isnan(self.values)]

    def _labels(self, end: str = "") -> TextCells:
        """As they are spelt, less any such `end` of a number."""
        labels = np.full(len(self.values), None)
        if (is_number := ~np.isnan(self.values)).any():
            codes, cells = pd.factorize(self.cells()[is_number])
            labels[is_number] = np.array([cell.strip().removesuffix(end) for cell in cells], object)[codes]
        labels[self.text_rows] = self.texts
        return labels


@dataclass(frozen=True, eq=False)
class Table:
    source: str  # the file, as messages name it
    columns: Mapping[str, Column]
    lines: NDArray[Any]  # (n_rows,), the line on which each row starts, or else its number or label
    notes: tuple[str, ...] = ()  # what the reader decided that the user should know
    unit: str = "line"  # what `lines` count

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def n_rows(self) -> int:
        return len(self.lines)

    def place(self, row: int, name: str | None = None) -> str:
        """Where a row, or its cell in the column `name`, is: `t.csv, line 7, column 'a'`."""
        return f"{self.source}, {self.unit} {self.lines[row]}" + (f", column {name!r}" if name else "")

    def take(self, rows: Indices) -> "Table":
        """Those rows, which may repeat. Messages still name them by their lines."""
        if np.array_equal(rows, np.arange(self.n_rows)):
            return self
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Table(self.source, columns, self.lines[rows], self.notes, self.unit)

    def without(self, missing: Sequence[str] | None) -> Self:
        """With more spellings of a blank."""
        if not missing:
            return self
        columns = {
            name: self.columns[name].without(missing_in(name, self.columns, missing)) for name in self.names
        }
        return replace(self, columns=columns)

    def resolve(self, name: str) -> str:
        """The table's spelling of a name that it must have."""
        if (known := self.match(name)) is None:
            raise InputError(f"{self.source} has no column {name!r}. {suggest(name, self.columns)}")
        return known

    def match(self, name: str) -> str | None:
        """The table's spelling of a name: the same, or else the only one that differs in case or padding."""
        if name in self.columns:
            return name
        matches = [known for known in self.columns if _folded(known) == _folded(name)]
        if len(matches) > 1:
            choices = " or ".join(map(repr, matches))
            raise InputError(f"{self.source}: {name!r} could be column {choices}. Spell it exactly.")
        return matches[0] if matches else None

    def numbers(self, names: Sequence[str]) -> Matrix:
        """The named columns, in that order: (n_rows, len(names)), finite, or NaN at a blank."""
        matrix = np.empty((self.n_rows, len(names)))
        asked_as: dict[str, str] = {}
        for position, asked in enumerate(names):
            name = self.resolve(asked)
            if asked_as.setdefault(name, asked) != asked:
                raise InputError(
                    f"{self.source}: {asked_as[name]!r} and {asked!r} both match column {name!r}. "
                    "Give each a column of its own."
                )
            self.check_numbers(name)
            matrix[:, position] = self.columns[name].numbers
        return matrix

    def labels(self, name: str, positions: Indices | None = None) -> list[str]:
        """A column as labels of groups, which no row at `positions` may lack. No code stands for a blank."""
        name, rows = self.resolve(name), np.arange(self.n_rows) if positions is None else positions
        column = (self.columns[name].as_read or self.columns[name]).take(rows)
        if (blanks := rows[column.blanks]).size:
            raise InputError(
                f"{self.place(blanks[0], name)}: the cell is blank "
                f"(blanks in this column: {blanks.size} of {rows.size}). Give every row a label."
            )
        return list(column.labels)

    def check_words(self, name: str) -> None:
        """Refuse a column that has a `doubtful_word`."""
        if word := (column := self.columns[name]).doubtful_word:
            texts = (other for other in self.columns.values() if other.texts.size and not other.doubtful_word)
            blank = shlex.quote(f"{name}={word}") if any(word in other.words for other in texts) else word
            raise InputError(
                f"{self.place(column.word_blanks[word][0], name)}: {word} could be an answer or a blank. "
                f"Give --missing {blank} for a blank, or fit with --types {name}=nominal for an answer."
            )

    def check_numbers(self, name: str) -> None:
        """Refuse a column that holds anything but finite numbers and blanks."""
        column = self.columns[name]
        remedy = "Correct the cell, name it with --missing if it means a blank, or leave the column out."
        if column.texts.size and not column.is_boolean:
            text, place = column.texts[0], self.place(column.text_rows[0], name)
            if column.is_text:
                remedy = "The column is stored as text or categories. Convert it, or leave it out."
            elif is_number(text):
                remedy = "Name the mark that groups digits with --thousands, or the other with --decimal."
            elif len(pd.unique(column.values)) <= MIN_DISTINCT:  # with the NaN of this cell
                remedy += f" If it is a category, add --types {name}=nominal."
            raise InputError(f"{place}: {shorten(text)!r} is not a number. {remedy}")
        if (rows := np.flatnonzero(np.isinf(column.values))).size:
            value = column.values[rows[0]]
            raise InputError(f"{self.place(rows[0], name)}: {value} is not a finite number. {remedy}")


def missing_in(name: str, names: Collection[str], missing: Sequence[str]) -> list[str]:
    """The spellings of a blank in one of a table's columns. `a=9` is 9 in the column `a` alone."""

    def spelling(cell: str) -> str:
        scope, _, code = cell.partition("=")
        is_meant = scope == name or (scope not in names and _folded(scope) == _folded(name))
        return code if code and is_meant else cell

    return [*map(spelling, missing)]


def missing_codes(missing: Sequence[str]) -> dict[float, str]:
    """The value of each spelling of a blank, which is NaN for a word."""
    return {Marks().number(cell.replace(",", ".")): cell for cell in missing}


def _shortest(values: Vector) -> TextCells:
    codes, distinct = pd.factorize(values + 0.0)
    return np.array([*(repr(value).removesuffix(".0") for value in distinct.tolist()), ""], object)[codes]


@lru_cache
def _plain(label: str) -> str:
    """Without padding, full-width letters or a final full stop, and with a word in lower case."""
    plain = " ".join(unicodedata.normalize("NFKC", label).split()).removesuffix(".")
    return plain.casefold() if _WORD.match(plain) else plain


def _respelt(labels: TextCells, preferred: Iterable[str], kept: Collection[str] = ()) -> TextCells:
    """With the spellings of one thing, except those `kept`, replaced by the first that is `preferred`."""
    codes, distinct = pd.factorize(labels)
    keys = {label: _plain(label) for label in (*preferred, *distinct)}
    for pair in _PAIRS:
        if {pair.get(key) for key in keys.values()} == {True, False}:
            keys = {label: str(pair[key]) for label, key in keys.items()}
    first = {key: label for label, key in reversed(keys.items())}
    return np.array([*(label if label in kept else first[keys[label]] for label in distinct), None])[codes]


def _folded(name: str) -> str:
    """Without `# ` too, which a model may have in its first name if its table came from NumPy."""
    return unicodedata.normalize("NFC", name).removeprefix("# ").strip().casefold()


@dataclass(frozen=True, eq=False, kw_only=True)
class Chunk(Table):
    """Some rows of a table, which can be written back with their blanks filled."""

    index: Sequence[Callable[[], TextCells]] = ()  # each gives the cells of a leading column with no name
    has_header: bool = True
    is_first: bool = False
