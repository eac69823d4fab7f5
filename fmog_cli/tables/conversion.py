"""From cells of any type to a `Column`."""

import unicodedata
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fmog_cli.tables.csv.tokens import BLANKS, WORD_BLANKS, Marks
from fmog_cli.tables.table import Column


def typed_column(cells: pd.Series) -> Column:
    """Cells that have a type keep it: text is never read as a number, and only empty text is a blank."""
    if str(cells.dtype) in ("float32", "Float32", "float[pyarrow]"):  # as the shortest decimal that gives it
        return Column(pa.array(cells.to_numpy("f", na_value=np.nan)).cast("str").cast("f8").to_numpy())
    if cells.dtype.kind in "iuf":
        return Column(cells.to_numpy(np.float64, na_value=np.nan))
    # Where only some numbers have a label, as 99 for "refused", the labels are not categories.
    if isinstance(cells.dtype, pd.CategoricalDtype) and "mixed" not in cells.cat.categories.inferred_type:
        categories = tuple(filter(None, map(text_of, cells.cat.categories)))
        return replace(_text_column(cells), categories=categories, is_ordered=bool(cells.cat.ordered))
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.StringDtype):
        return _text_column(cells)
    cells = cells.astype(object)
    if any(map(_is_number, cells.dropna())):
        return mixed_column(cells, Marks())
    return _text_column(cells.map(text_of, na_action="ignore"))


def mixed_column(cells: pd.Series, marks: Marks) -> Column:
    """Objects, as in a spreadsheet. Numbers are taken as they are, and the rest as if typed in."""
    is_number = cells.map(_is_number).to_numpy(bool)
    others = cells.mask(is_number).map(text_of, na_action="ignore").astype(object).fillna("")
    column = parsed_column(pa.array(others.tolist(), pa.string()), marks)
    return replace(column, values=np.where(is_number, cells.where(is_number, 0).astype(float), column.values))


def parsed_column(cells: pa.Array, marks: Marks) -> Column:
    """Text that may spell numbers and blanks, or numbers that Arrow has parsed."""
    if cells.type == pa.float64():
        return Column(cells.to_numpy())
    cells = pc.utf8_trim_whitespace(cells)
    found = {
        word: pc.indices_nonzero(pc.equal(cells, word)).to_numpy().astype(np.int64) for word in WORD_BLANKS
    }
    cells = pointed = pc.if_else(pc.is_in(cells, pa.array(BLANKS)), None, cells)
    if marks.decimal == ",":
        pointed = pc.replace_substring(pc.replace_substring(cells, ".", ";"), ",", ".")
    with suppress(pa.ArrowInvalid):
        pointed[:100].cast(pa.float64())  # Arrow is slow to fail on a long column of words
        return Column(pointed.cast(pa.float64()).to_numpy(zero_copy_only=False), word_blanks=found)
    return replace(_text_column(cells.to_pandas(), marks), word_blanks=found)


def text_of(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        text = cell.decode(errors="surrogateescape")
        return text if text.isprintable() else cell.hex()
    return unicodedata.normalize("NFC", str(cell.tolist() if isinstance(cell, np.ndarray) else cell))


def _text_column(cells: pd.Series, marks: Marks | None = None) -> Column:
    """With `marks`, the cells that spell numbers become numbers. Each distinct cell is looked at once."""
    codes, distinct = pd.factorize(cells)
    spelled = distinct.astype(str) if cells.dtype.kind == "M" else distinct
    texts = np.array([*map(text_of, spelled.tolist()), ""], dtype=object)  # a blank has the code -1
    values = np.array([marks.number(text) if marks else np.nan for text in texts])
    text_rows = np.flatnonzero((np.isnan(values) & (texts != ""))[codes])
    return Column(values[codes], text_rows, texts[codes[text_rows]], is_text=marks is None)


def _is_number(cell: object) -> bool:
    return isinstance(cell, float | int | Real | Decimal) and not isinstance(cell, bool)
