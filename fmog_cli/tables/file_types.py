"""Files and frames whose columns have types. Each kind of file is read by a library's own reader."""

import codecs
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.io.stata import StataReader

from fmog_cli.errors import InputError
from fmog_cli.tables.chunk import Chunk
from fmog_cli.tables.conversion import typed_column
from fmog_cli.tables.csv.dialect import checked_names
from fmog_cli.tables.table import TextCells, missing_codes

_CELLS_IN_A_CHUNK = 2**19
_LABELS = "value labels"


class FileType(NamedTuple):
    name: str
    start: bytes  # a pattern for the first bytes
    frames: Callable[[Any], Iterable[pd.DataFrame]]  # with any columns' value labels in their `attrs`


def frame_chunk(frame: pd.DataFrame, source: str) -> Chunk:
    """Messages name its rows by their index."""
    named = frame.set_axis(list(checked_names([str(label) for label in frame.columns], source)), axis=1)
    columns = {str(name): typed_column(cells) for name, cells in named.items()}

    def cells() -> TextCells:
        written = [  # whole numbers may be too long for a float
            own.astype("string").fillna("") if own.dtype.kind in "iu" else columns[str(name)].labels
            for name, own in named.items()
        ]
        return np.column_stack(written)

    return Chunk(source, columns, frame.index.to_numpy(), unit="row", cells=cells)


def typed_chunks(
    file: IO[bytes] | Path, file_type: FileType, source: str, missing: Sequence[str]
) -> Iterator[Chunk]:
    """A pandas index that was saved under a name becomes a column, and one without is dropped."""
    n_rows = 0
    for frame in _frames(file, file_type, source, missing):
        levels = () if isinstance(frame.index, pd.RangeIndex) else frame.index.names
        index = [level for level in levels if level is not None and level not in frame.columns]
        flat = frame.reset_index(index).set_axis(range(n_rows + 1, n_rows + len(frame) + 1))
        chunk, n_rows = frame_chunk(flat, source), n_rows + len(frame)
        marked = {name: replace(chunk.columns[name], is_index=True) for name in chunk.names[: len(index)]}
        yield replace(chunk, columns={**chunk.columns, **marked})


def _frames(
    file: IO[bytes] | Path, file_type: FileType, source: str, missing: Sequence[str]
) -> Iterator[pd.DataFrame]:
    import_module("pandas.core.arrays.arrow.extension_types")  # or Arrow reads a period as a number
    try:
        for frame in file_type.frames(file):
            _apply_labels(frame, missing)
            step = _CELLS_IN_A_CHUNK // (frame.shape[1] + 1) + 1
            yield from (frame.iloc[at : at + step] for at in range(0, len(frame) if frame.size else 0, step))
    except Exception as error:  # the readers pass on whatever their parsers raise
        raise InputError(
            f"{source} is a damaged {file_type.name} file, or an unusual one ({error!s:.200}). "
            "Save it again, or as CSV."
        ) from error


def _apply_labels(frame: pd.DataFrame, missing: Sequence[str]) -> None:
    """A code that is `missing` takes that spelling for its label, and so becomes a blank like any other."""
    for name, own in frame.attrs.pop(_LABELS, {}).items():
        if frame[name].isin(own).any():
            codes, labels = frame[name].astype("category"), own | missing_codes(missing)
            frame[name] = codes.map({code: labels.get(code, code) for code in codes.cat.categories})


def _of_arrow(batches: Iterable[pa.RecordBatch]) -> Iterator[pd.DataFrame]:
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # not floats, if there are blanks
    for batch in batches:
        batch.validate(full=True)
        signed = pa.table(
            list(map(_signed, batch.columns)), batch.schema.names, metadata=batch.schema.metadata
        )
        yield signed.to_pandas(types_mapper=whole.get, use_threads=False)


def _signed(cells: pa.Array) -> pa.Array:
    """Polars numbers its categories without a sign, which older Arrow cannot pass to pandas."""
    if not pa.types.is_dictionary(cells.type):
        return cells
    return pa.DictionaryArray.from_arrays(
        cells.indices.cast("i4"), cells.dictionary, ordered=cells.type.ordered
    )


def _parquet(file: IO[bytes] | Path) -> Iterator[pd.DataFrame]:
    from pyarrow import dataset, parquet

    if isinstance(file, Path):
        return _of_arrow(dataset.dataset(file, partitioning="hive").to_batches(use_threads=False))
    return _of_arrow(parquet.ParquetFile(file).iter_batches())


def _stata(file: IO[bytes]) -> list[pd.DataFrame]:
    """pandas' own labelling refuses codes that share a label, and makes categories where none has one."""
    reader: Any = StataReader(file, convert_categoricals=False)
    with warnings.catch_warnings(action="ignore"), reader:  # of encodings and dates, which it settles itself
        frame, label_sets = reader.read(), reader.value_labels()
    sets = zip(frame.columns, reader._lbllist, strict=True)
    frame.attrs[_LABELS] = {name: label_sets[own] for name, own in sets if own in label_sets}
    return [frame]


def _arff(file: IO[bytes]) -> list[pd.DataFrame]:
    text = file.read().decode("utf-8-sig")
    content = arff.loads(re.sub(r"(?im)^(@attribute\s+(?:'.*?'|\S+)\s+)date\b.*", r"\1string", text))
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    nominal = {name: pd.CategoricalDtype(kind) for name, kind in content["attributes"] if type(kind) is list}
    return [frame.astype(nominal)]


def _json(file: IO[bytes]) -> list[pd.DataFrame]:
    text = file.read().removeprefix(codecs.BOM_UTF8)
    try:
        content = json.loads(text)
    except json.JSONDecodeError:
        content = list(map(json.loads, filter(bytes.strip, text.splitlines())))
    is_row = isinstance(content, dict) and not all(isinstance(own, dict | list) for own in content.values())
    return [pd.DataFrame([content] if is_row else content)]


PARQUET = FileType("Parquet", rb"PAR1\x15", _parquet)
FILE_TYPES = (
    PARQUET,
    FileType("Feather", rb"ARROW1\0", lambda file: _of_arrow(pa.ipc.open_file(file).read_all().to_batches())),
    FileType("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", _stata),
    FileType("ARFF", rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%.*\n)*+@relation\s", _arff),
    FileType("JSON", rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"', _json),
)
