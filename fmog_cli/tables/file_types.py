"""Files and frames whose columns have types. Each kind of file is read by a library's own reader."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple

import pandas as pd
import pyarrow as pa

from fmog_cli.errors import InputError, listing
from fmog_cli.tables.conversion import typed_column
from fmog_cli.tables.csv.dialect import checked_names
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.table import MIN_DISTINCT, Chunk, missing_codes, missing_in

_CELLS_IN_A_CHUNK = 2**19
_ARFF_ATTRIBUTE = r"""(?im)^\s*@attribute\s+('.*?'|".*?"|[^'"\s]+)"""
_NO_ANSWER = re.compile(
    r"(?i)refus|don.?t know|do not know|no answer|not (?:applic|ask|answ|stated|ascert)|missing|unknown"
    r"|prefer not|^(?:dk|n/?a|iap)$"
)


class FileType(NamedTuple):
    name: str
    start: bytes  # a pattern for the first bytes
    frames: Callable[[Any], Iterable[pd.DataFrame]]  # with any columns' value labels in their `attrs`


def frame_chunk(frame: pd.DataFrame, source: str) -> Chunk:
    """Messages name its rows by their index."""
    names = checked_names([str(label) for label in frame.columns], source)
    columns = {name: typed_column(cells) for name, (_, cells) in zip(names, frame.items(), strict=True)}
    return Chunk(source, columns, frame.index.to_numpy(), unit="row")


def typed_chunks(
    file: IO[bytes] | Path, file_type: FileType, source: str, given: TableFormat
) -> Iterator[Chunk]:
    """A pandas index that was saved under a name becomes a column, and one without is only passed on."""
    n_rows = 0
    for frame in _frames(file, file_type, source, given.missing or ()):
        is_counter = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
        levels = [] if is_counter else [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
        named = [level.name for level in levels if level.name is not None and level.name not in frame.columns]
        index = [typed_column(level.to_series()).cells for level in levels if level.name is None]
        flat = frame.reset_index(named).set_axis(range(n_rows + 1, n_rows + len(frame) + 1))
        chunk, n_rows = frame_chunk(flat, source), n_rows + len(frame)
        marked = {name: replace(chunk.columns[name], is_index=True) for name in chunk.names[: len(named)]}
        yield replace(chunk, columns={**chunk.columns, **marked}, index=index)


def folder_chunks(folder: Path, given: TableFormat) -> Iterator[Chunk]:
    """Of the Parquet files at any depth, except where a name starts with `.` or `_`, as Spark's own do."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    are_parts = {name: _is_part(folder / name) for name in names if not re.search("(^|/)[._]", name)}
    if not (parts := [folder / name for name in are_parts if are_parts[name]]):
        raise InputError(f"{folder} is a folder with no Parquet parts. Name a file in it.")
    others = listing((name for name in are_parts if not are_parts[name]), 5)
    notes = (f"{folder}: skipped what is not Parquet ({others}).",) if others else ()
    for chunk in typed_chunks(
        folder, FileType("Parquet", b"", partial(_parquet_parts, parts)), str(folder), given
    ):
        yield replace(chunk, notes=notes)
        notes = ()


def _is_part(path: Path) -> bool:
    """By its name too, so that a damaged part is refused and not skipped."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".parq", ".pq") or file.read(4) == b"PAR1"


def _frames(
    file: IO[bytes] | Path, file_type: FileType, source: str, missing: Sequence[str]
) -> Iterator[pd.DataFrame]:
    import_module("pandas.core.arrays.arrow.extension_types")  # or Arrow reads a period as a number
    try:
        for frame in file_type.frames(file):
            for name, (labels, measure) in frame.attrs.pop("labels", {}).items():
                frame[name] = _labelled(
                    frame[name], labels, measure, missing_in(name, frame.columns, missing)
                )
            step = _CELLS_IN_A_CHUNK // (frame.shape[1] + 1) + 1
            yield from (frame.iloc[at : at + step] for at in range(0, len(frame) if frame.size else 0, step))
    except Exception as error:  # the readers pass on whatever their parsers raise
        raise InputError(
            f"{source} is a damaged {file_type.name} file, or an unusual one ({error!s:.200}). "
            "Save it again, or as CSV."
        ) from error


def _labelled(codes: pd.Series, labels: Mapping[Any, str], measure: str, missing: Sequence[str]) -> pd.Series:
    """Categories if most codes have a label. Otherwise numbers, but for words that say there is no answer.

    A code that is `missing` takes that spelling for its label, and so becomes a blank like any other.
    """
    spellings = {**labels, **missing_codes(missing), **{code: code for code in missing}}
    words = {code: spellings.get(code) or code for code in sorted(codes.dropna().unique().tolist())}
    skips = {code: word for code, word in words.items() if word in missing or _NO_ANSWER.search(str(word))}
    answers = words.keys() - skips.keys()
    if len(labels) < 2 or 2 * len(answers & labels.keys()) <= len(answers):
        return codes.astype(object).replace(skips)
    can_rank = str not in map(type, words) and measure != "nominal" and {*skips.values()} <= {*missing}
    is_ordered = can_rank and (measure == "ordinal" or len(answers) < MIN_DISTINCT)
    return codes.map(words).astype(pd.CategoricalDtype([*dict.fromkeys(words.values())], is_ordered))


def _of_arrow(batches: Iterable[pa.RecordBatch], *, is_whole: bool = True) -> Iterator[pd.DataFrame]:
    """pandas saves an evenly spaced index as its start and step, which hold only for a whole table."""
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # not floats, if there are blanks
    n_rows = 0
    for batch in batches:
        batch.validate(full=True)
        signed = pa.table([*map(_signed, batch.columns)], batch.schema.names, metadata=batch.schema.metadata)
        frame = signed.to_pandas(types_mapper=whole.get, use_threads=False)
        for saved in (batch.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(saved, dict):
                frame.index = pd.RangeIndex(n_rows, n_rows := n_rows + len(frame))
                if is_whole and (saved["name"], saved["start"], saved["step"]) != (None, 0, 1):
                    labels = saved["start"] + saved["step"] * frame.index.to_numpy()
                    frame.index = pd.Index(labels, name=saved["name"])
        yield frame


def _signed(cells: pa.Array) -> pa.Array:
    """Polars numbers its categories without a sign, which older Arrow cannot pass to pandas."""
    if not pa.types.is_dictionary(kind := cells.type):
        return cells
    return pa.DictionaryArray.from_arrays(cells.indices.cast("i4"), cells.dictionary, ordered=kind.ordered)


def _parquet(file: IO[bytes]) -> Iterator[pd.DataFrame]:
    from pyarrow import parquet

    return _of_arrow(parquet.ParquetFile(file).iter_batches())


def _parquet_parts(parts: Sequence[Path], folder: Path) -> Iterator[pd.DataFrame]:
    """With every column that any of them has, and those that subfolders name, as in `year=2020`."""
    from pyarrow.dataset import dataset

    read = partial(dataset, [*map(str, parts)], partitioning="hive", partition_base_dir=str(folder))
    first = read()
    schemas = [first.schema, *(part.physical_schema for part in first.get_fragments())]
    whole = read(pa.unify_schemas(schemas, promote_options="permissive"))
    return _of_arrow(whole.to_batches(use_threads=False), is_whole=False)


def _readstat(reader: str, file: IO[bytes]) -> list[pd.DataFrame]:
    """The codes that the file declares to be missing are blanks."""
    frame, about = getattr(import_module("pyreadstat"), reader)(file)
    frame = frame.astype(
        {name: "f4" for name, kind in about.readstat_variable_types.items() if kind == "float"}
    )
    labels = about.variable_value_labels
    frame.attrs["labels"] = {name: (labels[name], about.variable_measure.get(name)) for name in labels}
    return [frame]


def _arff(file: IO[bytes]) -> list[pd.DataFrame]:
    """To Weka an integer is any number. The library would round it down, and knows no dates or ranges."""
    import arff

    text = file.read().decode("utf-8-sig")
    for kind, known in (("(?:integer|real|numeric)", "real"), ("date", "string")):
        text = re.sub(rf"{_ARFF_ATTRIBUTE}\s+{kind}\b.*", rf"@attribute \1 {known}", text)
    content = arff.loads(text)
    frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
    nominal = {name: pd.CategoricalDtype(kind) for name, kind in content["attributes"] if type(kind) is list}
    return [frame.astype(nominal)]


def _json(file: IO[bytes]) -> list[pd.DataFrame]:
    text = file.read().removeprefix(codecs.BOM_UTF8)
    try:
        content = json.loads(text)
    except json.JSONDecodeError:
        content = list(map(json.loads, filter(bytes.strip, text.splitlines())))
    is_row = isinstance(content, dict) and not all(isinstance(part, dict | list) for part in content.values())
    return [pd.DataFrame([content] if is_row else content, dtype=object)]  # so that no id becomes a float


FILE_TYPES = (
    FileType("Parquet", rb"PAR1\x15", _parquet),
    FileType("Feather", rb"ARROW1\0", lambda file: _of_arrow(pa.ipc.open_file(file).read_all().to_batches())),
    FileType("Stata", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", partial(_readstat, "read_dta")),
    FileType("SPSS", rb"\$FL[23]@\(#\)", partial(_readstat, "read_sav")),
    FileType("SPSS portable", rb"(?s).{40}ASCII SPSS PORT FILE", partial(_readstat, "read_por")),
    FileType("SAS", rb"\0{12}\xc2\xea\x81\x60", partial(_readstat, "read_sas7bdat")),
    FileType("SAS transport", rb"HEADER RECORD\*{7}LIB", partial(_readstat, "read_xport")),
    FileType("ARFF", rb"(?i)(?:\xef\xbb\xbf)?(?:\s|%.*\n)*+@relation\s", _arff),
    FileType("JSON", rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"', _json),
)
