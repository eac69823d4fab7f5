"""From cells of any type to a `Column`."""

import unicodedata
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fmog_cli.tables.csv.tokens import BLANKS, WORD_BLANKS, Marks, read_amounts
from fmog_cli.tables.table import Column, TextCells


def typed_column(cells: pd.Series) -> Column:
    """Cells that have a type keep it: text is never read as a number, and only empty text is a blank."""
    if str(cells.dtype) in ("float32", "Float32", "float[pyarrow]"):  # as the shortest decimal that gives it
        return Column(pa.array(cells.to_numpy("f", na_value=np.nan)).cast("str").cast("f8").to_numpy())
    if cells.dtype.kind in "iuf":  # whole numbers may be too long for a float
        spell = None if cells.dtype.kind == "f" else partial(_spelt, cells)
        return Column(cells.to_numpy(np.float64, na_value=np.nan), spell=spell)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        categories = tuple(filter(None, (_composed(text_of(cell)) for cell in cells.cat.categories)))
        return replace(_text_column(cells), categories=categories, is_ordered=bool(cells.cat.ordered))
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.StringDtype):
        return _text_column(cells)
    if pd.api.types.infer_dtype(cells := cells.astype(object)) == "floating":
        return Column(cells.to_numpy(np.float64, na_value=np.nan))
    if any(map(_is_number, cells.dropna())):
        return mixed_column(cells, Marks())
    return _text_column(cells.map(text_of, na_action="ignore"))


def mixed_column(cells: pd.Series, marks: Marks) -> Column:
    """Objects, as in a spreadsheet. Numbers are taken as they are, and the rest as if typed in."""
    texts = [
        text_of(cell).replace(".", marks.decimal) if _is_number(cell) else text_of(cell)
        for cell in cells.where(cells.notna(), "")
    ]
    return parsed_column(pa.array(texts, pa.string()), marks)


def parsed_column(written: pa.Array, marks: Marks, is_word: pa.Array | None = None) -> Column:
    """Text that may spell numbers, amounts and blanks. No cell that `is_word` is a blank."""
    cells = pc.utf8_trim_whitespace(written)
    is_blank = pc.is_in(cells, pa.array(BLANKS))
    is_blank = is_blank if is_word is None else pc.and_not(is_blank, is_word)
    words = {word: np.flatnonzero(pc.and_(is_blank, pc.equal(cells, word))) for word in WORD_BLANKS}
    column = _parsed(pc.if_else(is_blank, None, cells), marks)
    word_blanks = {word: rows for word, rows in words.items() if rows.size}
    return replace(column, word_blanks=word_blanks, spell=partial(plain_cells, written, marks))


def plain_cells(written: pa.Array, marks: Marks) -> TextCells:
    """With a decimal point, and no groups of digits, in each bare number."""
    cells: TextCells = written.to_numpy(zero_copy_only=False)
    return cells if marks == Marks() else np.array([marks.plain(c.strip()) or c for c in cells], object)


def _parsed(cells: pa.Array, marks: Marks) -> Column:
    pointed = cells
    if marks.decimal == ",":
        pointed = pc.replace_substring(pc.replace_substring(cells, ".", ";"), ",", ".")
    with suppress(pa.ArrowInvalid):
        pointed[:100].cast(pa.float64())  # Arrow is slow to fail on a long column of words
        if not pc.any(pc.is_nan(numbers := pointed.cast(pa.float64()))).as_py():  # Nan is a name
            return Column(numbers.to_numpy(zero_copy_only=False))
    return _text_column(cells.to_pandas(), marks)


def _text_column(cells: pd.Series, marks: Marks | None = None) -> Column:
    """With `marks`, the cells that spell numbers become numbers. Each distinct cell is looked at once."""
    codes, distinct = pd.factorize(cells)
    distinct = distinct.astype(str) if cells.dtype.kind == "M" else distinct
    written = np.array([*map(text_of, distinct.tolist()), ""], object)  # a blank has the code -1
    texts = np.array([*map(_composed, written)], object)
    values, style = np.full(len(texts), np.nan), None
    if marks:
        values[:] = [*map(marks.number, texts)]
        is_rest = np.isnan(values)
        amounts, style = read_amounts(texts[is_rest], values[~is_rest], marks.decimal)
        values[is_rest] = [amounts.get(text, np.nan) for text in texts[is_rest]]
    rows = np.flatnonzero((np.isnan(values) & (texts != ""))[codes])
    spell = partial(written.take, codes)
    return Column(values[codes], rows, texts[codes[rows]], is_text=not marks, spell=spell, style=style)


def _spelt(wholes: pd.Series) -> TextCells:
    return wholes.astype("string").fillna("").to_numpy(object, copy=True)


def text_of(cell: Any) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        text = cell.decode(errors="surrogateescape")
        return text if text.isprintable() else cell.hex()
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def _is_number(cell: object) -> bool:
    return isinstance(cell, float | int | Real | Decimal) and not isinstance(cell, bool)


_composed = partial(unicodedata.normalize, "NFC")
