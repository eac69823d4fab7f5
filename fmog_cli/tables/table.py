"""A table that has been read, and its columns as numbers or labels."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import InputError, suggest
from fmog_cli.tables.csv.tokens import Marks, is_number, shorten

TextCells = NDArray[np.object_]

MIN_DISTINCT = 10  # numbers in a column that is not one of categories
TRUTHS = {"True": 1.0, "TRUE": 1.0, "true": 1.0, "False": 0.0, "FALSE": 0.0, "false": 0.0}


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

    @property
    def blanks(self) -> Mask:
        blanks = np.isnan(self.values)
        blanks[self.text_rows] = False
        return blanks

    @property
    def is_boolean(self) -> bool:
        has_truths = self.texts.size > 0 and all(text in TRUTHS for text in self.texts)
        return has_truths and bool(np.isnan(self.values).all())

    @property
    def numbers(self) -> Vector:
        """The values, with false and true as 0 and 1 if the column is boolean."""
        return np.array([*map(TRUTHS.get, self.labels)], np.float64) if self.is_boolean else self.values

    @property
    def labels(self) -> TextCells:
        """(n_rows,) of text, with None at a blank. Equal numbers, such as `3` and `3.0`, give one label."""
        codes, distinct = pd.factorize(self.values + 0.0)
        labels = np.array([*(repr(value).removesuffix(".0") for value in distinct.tolist()), None])[codes]
        labels[self.text_rows] = self.texts
        return labels

    @property
    def words(self) -> TextCells:
        """The labels of a column of text, in which `None` is a category, and so is `-` beside `+`."""
        return self.labels_among(("None", "-") if "+" in self.texts else ("None",))

    def labels_among(self, categories: Collection[str]) -> TextCells:
        """With no blank where a cell spells one of the `categories`."""
        labels = self.labels
        for word in self.word_blanks.keys() & categories:
            labels[self.word_blanks[word]] = word
        return labels

    def take(self, rows: Indices) -> Self:
        """The cells of those rows, which may repeat."""
        text_at = np.full(len(self.values), -1)
        text_at[self.text_rows] = np.arange(len(self.texts))
        text_rows = np.flatnonzero(text_at[rows] >= 0)
        return replace(
            self,
            values=self.values[rows],
            text_rows=text_rows,
            texts=self.texts[text_at[rows[text_rows]]],
            word_blanks={word: np.flatnonzero(np.isin(rows, at)) for word, at in self.word_blanks.items()},
        )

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
        )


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
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        return Table(self.source, columns, self.lines[rows], self.notes, self.unit)

    def without(self, missing: Sequence[str] | None) -> Self:
        """With more spellings of a blank."""
        if not missing:
            return self
        return replace(self, columns={name: own.without(missing) for name, own in self.columns.items()})

    def resolve(self, name: str) -> str:
        """The table's spelling of a name that it must have."""
        if (found := self.match(name)) is None:
            raise InputError(f"{self.source} has no column {name!r}. {suggest(name, self.columns)}")
        return found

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

    def labels(self, name: str) -> list[str]:
        """A column as labels of groups, which no row may lack. `Column.labels` allows blanks."""
        name = self.resolve(name)
        if (rows := np.flatnonzero(self.columns[name].blanks)).size:
            raise InputError(
                f"{self.place(rows[0], name)}: the cell is blank "
                f"(blanks in this column: {rows.size} of {self.n_rows}). Give every row a label."
            )
        return list(self.columns[name].labels)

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


def missing_codes(missing: Sequence[str]) -> dict[float, str]:
    """The value of each spelling of a blank, which is NaN for a word."""
    return {Marks().number(cell.replace(",", ".")): cell for cell in missing}


def _folded(name: str) -> str:
    """Without `# ` too, which a model may have in its first name if its table came from NumPy."""
    return unicodedata.normalize("NFC", name).removeprefix("# ").strip().casefold()
