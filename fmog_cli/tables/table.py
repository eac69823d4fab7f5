"""A table that has been read, and its columns as numbers or labels."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import InputError, suggest
from fmog_cli.tables.csv.tokens import may_group_thousands, shorten


@dataclass(frozen=True, eq=False)
class Column:
    values: Vector  # (n_rows,), NaN at blanks and at text
    text_rows: Indices  # (n_texts,), the rows whose cells are neither numbers nor blanks
    texts: NDArray[np.object_]  # (n_texts,), those cells

    @property
    def blanks(self) -> Mask:
        blanks = np.isnan(self.values)
        blanks[self.text_rows] = False
        return blanks


@dataclass(frozen=True, eq=False)
class Table:
    source: str  # the file, as messages name it
    columns: Mapping[str, Column]
    lines: Indices  # (n_rows,), the line of the file on which each row starts
    notes: tuple[str, ...]  # what the reader decided that the user should know

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def n_rows(self) -> int:
        return len(self.lines)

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
            matrix[:, position] = self.columns[name].values
        return matrix

    def labels(self, name: str) -> list[str]:
        """A column as labels of groups. Equal numbers, such as `3` and `3.0`, give one label."""
        name = self.resolve(name)
        column = self.columns[name]
        if (rows := np.flatnonzero(column.blanks)).size:
            raise InputError(
                f"{self.place(rows[0], name)}: the cell is blank "
                f"(blanks in this column: {rows.size} of {self.n_rows}). Give every row a label."
            )
        labels = [repr(value + 0.0).removesuffix(".0") for value in column.values.tolist()]
        for row, text in zip(column.text_rows, column.texts, strict=True):
            labels[row] = unicodedata.normalize("NFC", text)
        return labels

    def check_numbers(self, name: str) -> None:
        """Refuse a column that holds anything but finite numbers and blanks."""
        column = self.columns[name]
        if column.texts.size:
            text = column.texts[0]
            remedy = (
                "Write numbers without thousands separators and with one decimal mark, which --decimal names."
                if may_group_thousands(text)
                else "Correct the cell, or leave the column out."
            )
            place = self.place(column.text_rows[0], name)
            raise InputError(f"{place}: {shorten(text)!r} is not a number. {remedy}")
        if (infinite := np.flatnonzero(np.isinf(column.values))).size:
            raise InputError(
                f"{self.place(infinite[0], name)}: {column.values[infinite[0]]} is not a finite number. "
                "Correct the cell, or leave the column out."
            )

    def place(self, row: int, name: str | None = None) -> str:
        """Where a row, or its cell in the column `name`, is: `t.csv, line 7, column 'a'`."""
        return f"{self.source}, line {self.lines[row]}" + (f", column {name!r}" if name else "")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()
