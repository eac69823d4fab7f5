"""How a file lays out its table, and where its header is, worked out from its first rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from fmog_cli.errors import InputError
from fmog_cli.tables.csv.rows import SPACES, Row, usual_length
from fmog_cli.tables.csv.tokens import is_number, is_text
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.writing import unguard

MAX_COLUMNS = 20_000

_NO_NAME = re.compile(r"(?:Unnamed: \d+)?")  # pandas' name for a column that had none
_MANGLED_NUMBER = re.compile(r"[-+]?[\d.,]+")
_MIN_ROWS_FOR_CONTRAST = 10


@dataclass(frozen=True)
class Dialect:
    separator: str
    first_line: int  # of the data
    length: int  # the cells in a row of data, counting any empty ones after the last column
    has_header: bool
    has_index: bool  # whether a row's first cell is a label that belongs to no column
    names: tuple[str, ...]
    notes: tuple[str, ...]
    quotes_all: bool  # whether numbers are quoted too

    @property
    def positions(self) -> range:
        """Where in a row the named columns are."""
        return range(self.has_index, self.has_index + len(self.names))

    def data(
        self, every: Iterable[Row], source: str, keep_blank_rows: bool
    ) -> tuple[list[Row], tuple[str, ...]]:
        """The rows of data, and a note of any empty ones skipped among them. Ragged rows are refused."""
        width, rows, skipped = self.positions.stop, [], []
        for row in every:
            is_full = max(len(row.cells), 1) == self.length >= width
            if not any(row.cells) and not (keep_blank_rows and is_full):
                skipped.append(row.line)
            elif row.extent > width or (row.extent < width and not is_full):
                raise InputError(
                    f"{source}, line {row.line} ({row.excerpt}) has {row.extent} cell(s), but the table "
                    f"has {width} column(s). Complete or delete the row, and quote any cell that holds the "
                    "separator."
                )
            else:
                rows.append(row)
        skipped = [line for line in skipped if rows and line < rows[-1].line]
        return rows, tuple(
            f"{source}: skipped {len(skipped)} empty row(s), from line {at}." for at in skipped[:1]
        )


def find_dialect(rows: list[Row], separator: str, given: TableFormat, source: str) -> Dialect:
    """From the first rows that are not empty.

    Only comments and rows above a header are skipped, so a row of data is never taken for a title.
    """
    if not rows:
        raise InputError(f"{source} is empty. Save the table again, or check the command that wrote it.")
    length = usual_length(rows)
    line = _find_header(rows, length, given.missing or (), source) if given.header is None else given.header
    header = _row_at(line, rows, source)
    titles = rows[: rows.index(header)] if header else list(takewhile(lambda row: row.is_comment, rows))
    data = rows[len(titles) + bool(header) :]
    dashes = data.pop(0) if header and data and {*data[0].cells, ""} == {"-", ""} else None
    if not data:
        raise InputError(f"{source} has no rows of data below line {rows[-1].line}. Add the rows.")

    width = max((row.extent for row in data if len(row.cells) == length), default=length)
    labels = _labels(header, data, width, separator, source) if header else [""] * width
    has_index = header is not None and len(labels) > 1 and not labels[0]
    names = checked_names(labels[has_index:], source)
    notes = [*_header_decisions(titles, header, names)] if given.header is None else []
    if dashes:
        notes.append(f"skipped the dashes on line {dashes.line} as a row of units")
    if has_index:
        notes.append("skipped the first column, which has no name, as a row index")
    first_line = max((row.last_line for row in (*titles, header, dashes) if row), default=0) + 1
    placed = tuple(f"{source}: {note}." for note in notes)
    has_numbers = any(is_number(cell) for row in data for cell in row.cells[has_index:])
    quotes_all = has_numbers and all(row.text.count('"') >= 2 * row.n_filled for row in data)
    return Dialect(separator, first_line, length, header is not None, has_index, names, placed, quotes_all)


def _row_at(line: int, rows: Sequence[Row], source: str) -> Row | None:
    header = next((row for row in rows if row.line == line), None)
    if line and header is None:
        raise InputError(
            f"{source}: the header cannot be on line {line}, which is empty or not among the first "
            f"{len(rows)} rows. Correct --header."
        )
    return header


def _labels(header: Row, data: Sequence[Row], width: int, separator: str, source: str) -> list[str]:
    """The header's cell for each position in a row, empty where it gives no name."""
    labels = header.cells[: max(width, header.extent)]
    if not header.text.startswith('"'):  # NumPy writes its header as a comment
        labels[0] = re.sub(r"^#(?=.)" if separator == SPACES else r"^# +(?!of\b)", "", labels[0])
    if len(labels) < width:
        if not _has_row_names(data):
            raise InputError(
                f"{source}: the header on line {header.line} has {len(labels)} name(s), but the rows have "
                f"{width} cells. Name every column; if they are decimal commas, give --separator ';'."
            )
        labels = ["", *labels]
    return ["" if _NO_NAME.fullmatch(label) else unguard(label) for label in labels]


def _has_row_names(data: Sequence[Row]) -> bool:
    """Whether each row starts with a quoted label of its own, as R's `write.table` saves them."""
    return len({row.cells[0] for row in data if row.text.startswith('"')}) == len(data)


def checked_names(labels: Sequence[str], source: str) -> tuple[str, ...]:
    """A name for each label, which for an empty one is made from its position."""
    if len(labels) > MAX_COLUMNS:
        raise InputError(
            f"{source} has {len(labels):,} columns, and the limit is {MAX_COLUMNS:,}. Save only those to "
            "model, with a row for each observation."
        )
    names = tuple(label or f"x{position}" for position, label in enumerate(labels, start=1))
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{source} has {count} columns named {name!r}. Give each a name of its own.")
    return names


def _header_decisions(titles: Sequence[Row], header: Row | None, names: Sequence[str]) -> Iterator[str]:
    """What was decided that the user might not expect."""
    if titles:
        first, last = titles[0].line, titles[-1].line
        lines = f"line {first}" if first == last else f"lines {first} to {last}"
        yield f"skipped the title on {lines} ({titles[0].excerpt})"
    if header is None:
        columns = "the column is named x1" if len(names) == 1 else f"the columns are named x1 to {names[-1]}"
        yield f"found no header, so the first row is data and {columns}"
    elif any(map(is_number, names)):
        yield f"took line {header.line} ({header.excerpt}) as the header, though it holds numbers"


def _find_header(rows: Sequence[Row], length: int, missing: Sequence[str], source: str) -> int:
    """The line above the data that has words where the data has numbers, or 0 if there is none.

    `length` is the number of cells in a row of data.
    """
    codes = set(filter(is_text, missing))
    rows = [row._replace(cells=["NA" if cell in codes else cell for cell in row.cells]) for row in rows]
    body = [row for row in rows if len(row.cells) == length]
    body = body[len(body) // 2 :]  # clear of titles and the header
    width = max(row.extent for row in body)
    numeric = [at for at in range(width) if _mostly_numbers([row.cells[at] for row in body])]
    full = [row for row in rows if _spans(row, width, length)]
    if not numeric:
        return max(full, key=lambda row: row.n_filled).line if full else 0

    if numeric == [0] and full and not full[0].cells[0] and all(row.cells[0].isdecimal() for row in full[1:]):
        return full[0].line  # the only numbers are a row index, which has no name

    candidates = []
    for row in full:
        cells = [row.cells[at] for at in numeric if at < len(row.cells)]
        numbers = [cell for cell in cells if is_number(cell) and not cell.isalpha()]  # `inf` may be a name
        if any(map(_is_word, cells)) and all(number.isdecimal() for number in numbers):
            candidates.append(row)
        elif numbers and len(row.cells) == length:
            if not candidates and _is_numbered_header(row, body, numeric):
                return row.line
            break
    return _wordiest(candidates, width, source).line if candidates else 0


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))


def _is_word(cell: str) -> bool:
    return is_text(cell) and not _MANGLED_NUMBER.fullmatch(cell)


def _spans(row: Row, width: int, length: int) -> bool:
    """Whether the row reaches across the table, as a title does not. R's headers are one cell short."""
    shortest = width if row.is_comment else width - 1
    return len(row.cells) >= shortest and row.extent <= length and 2 * row.n_filled >= width


def _wordiest(candidates: Sequence[Row], width: int, source: str) -> Row:
    """The last of the rows with most words, unless the line above it has as many or is all but full."""

    def n_words(row: Row) -> int:
        return sum(map(_is_word, row.cells[:width]))

    header = max(reversed(candidates), key=lambda row: (n_words(row), not row.is_comment))
    for row in candidates:
        rivals = n_words(row) == n_words(header) or row.n_filled >= max(width - 1, 3)
        if row.line == header.line - 1 and rivals and not row.is_comment:
            raise InputError(
                f"{source}: line {row.line} ({row.excerpt}) and line {header.line} ({header.excerpt}) could "
                "each be the header. Delete any row of units, or give the header's line with --header."
            )
    return header


def _is_numbered_header(row: Row, body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether the row is rising whole numbers above fractions: years, wavelengths or pandas' 0, 1, 2."""
    named = [at for at in numeric if at < len(row.cells) and row.cells[at]]
    if not all(row.cells[at].isdecimal() for at in named) or 2 * len(body) < _MIN_ROWS_FOR_CONTRAST:
        return False
    values = [float(row.cells[at]) for at in named]
    rising = len(values) >= 3 and all(left < right for left, right in pairwise(values))
    whole = [below.cells[at].lstrip("-").isdecimal() for below in body for at in named]
    return (rising or values == list(range(len(values)))) and sum(whole) < 0.1 * len(whole)
