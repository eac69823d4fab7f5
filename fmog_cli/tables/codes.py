"""Cells that are no measurements: codes for a missing value, a row of totals, and wild slips."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping

import numpy as np

from fmog_cli.arrays import Indices, Mask, Vector
from fmog_cli.errors import InputError, listing
from fmog_cli.tables.conversion import text_of
from fmog_cli.tables.table import MIN_DISTINCT, Table

_CODE = re.compile(r"-?(9+[678]?|[78]|9+\.9+|6{2,}|7{2,}|8{2,}|3276[78]|65535)|-(10*|[2-6])")
_NINES = re.compile(r"-?9+([678]|\.9+)?")  # the codes that are seldom a new value
_LONG = 66  # a smaller code is a common value too
_FEWEST_REPEATS = 3  # of a code that might also be an honest value, such as 9 or 98
_NEAREST = 5  # distinct values that show how closely a column's values lie

_CHANCE = 1e-4  # how seldom an honest column may seem to have a wild cell
_WILD_RATIO = 10  # times as far from the median as any other cell
_MOST_WILD = 5  # distinct values in a column
_TAIL = 8, 30  # the fewest and the most distinct values from which a tail's weight is judged


def refuse_codes(table: Table, names: Collection[str], typed: Collection[str]) -> None:
    """Refuse values that are spelt like a code for a blank, and lie apart from the rest of their column.

    Columns that are `typed` have none. The remedy spares the same value in columns where it may be real.
    """
    columns = {name: table.columns[name].values for name in names}
    codes: dict[str, list[str]] = {}
    for name in (name for name in names if name not in typed):
        values, counts = np.unique(columns[name][np.isfinite(columns[name])], return_counts=True)
        for value in values[_are_codes(values, counts)]:
            codes.setdefault(text_of(value), []).append(name)
    blanks = []
    for code, coded in codes.items():
        is_also_real = any(float(code) in columns[name] for name in names if name not in coded)
        blanks += [f"{name}={code}" for name in coded] if is_also_real else [code]
    for code, (name, *_) in codes.items():
        seen = "; ".join(f"{value} in {listing(coded)}" for value, coded in codes.items())
        in_python = ", ".join(blank if blank in codes else repr(blank) for blank in blanks)
        raise InputError(
            f"{table.place(int(np.argmax(columns[name] == float(code))), name)}: {code} looks like a code "
            f"for a missing value ({seen}). If so, add --missing={shlex.quote(','.join(blanks))} (in Python, "
            f"missing=[{in_python}]). If it is real, name the column's type, as in --types "
            f"{name}=continuous."
        )


def plausible_range(column: Vector) -> tuple[float, float]:
    """Well beyond the column's own, and rounded so that it gives no cell away."""
    low, high = np.fmin.reduce(column).item(), np.fmax.reduce(column).item()
    ends = np.nan_to_num([low - (high - low) / (5 if low >= 0 else 1), high + (high - low)])
    ends = ends.clip(-1e300, 1e300)
    return float(f"{ends[0] - abs(ends[0]) / 20:.2g}"), float(f"{ends[1] + abs(ends[1]) / 20:.2g}")


def refuse_new_codes(table: Table, plausible: Mapping[str, tuple[float, float]]) -> None:
    """Refuse a code that a model's training table had nothing near, since answers would follow it.

    A positive one must come again, as one large cell may be just that, and then acts by its value. The
    remedy names the column, since the value may be real in another, even in rows that are not yet read.
    """
    for asked, (low, high) in plausible.items():
        values = table.columns[name].values if (name := table.match(asked)) else np.empty(0)
        far, counts = np.unique(
            values[(values < min(low, 0)) | (values > max(high, _LONG))], return_counts=True
        )
        for value in far[(far < 0) | (counts > 1)]:
            if _NINES.fullmatch(code := text_of(value)):
                raise InputError(
                    f"{table.place(int(np.argmax(values == value)), name)}: {code} looks like a code for a "
                    f"missing value. If so, add --missing={shlex.quote(f'{name}={code}')} (in Python, make "
                    "it NaN). If it is real, fit again with the column's type named."
                )


def refuse_totals(table: Table, columns: Iterable[Vector]) -> None:
    """Refuse a last row that is a spreadsheet's sums, by two of them or by one and its label."""
    with np.errstate(all="ignore"):
        n_sums = sum(
            np.isclose(column[-1], np.nansum(column[:-1]), rtol=1e-6, atol=0) and column[-1] != 0
            for column in columns
            if np.count_nonzero(np.nan_to_num(column[:-1])) >= MIN_DISTINCT
        )
    last_texts = (text.casefold() for column in table.columns.values() for text in column.texts[-1:])
    if n_sums + any(text.endswith("total") for text in last_texts) >= 2:
        raise InputError(f"{table.place(-1)} holds the columns' totals. Delete that row.")


def wild_cell_warnings(table: Table, columns: Mapping[str, Vector]) -> tuple[str, ...]:
    warnings = []
    for name, column in columns.items():
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        is_wild = _are_wild(values, counts)
        warnings += [
            f"{name!r} is {text_of(value)} at {table.place(int(np.argmax(column == value)))}, far from its "
            f"other values ({values[~is_wild][0]:g} to {values[~is_wild][-1]:g}). If that is a mistake, "
            f"correct it, or blank it with --missing={shlex.quote(f'{name}={text_of(value)}')}."
            for value in values[is_wild]
        ]
    return tuple(warnings)


def _are_codes(values: Vector, counts: Indices) -> Mask:
    """Which of a column's distinct, rising values are spelt like a code and lie apart from the others."""
    low, high = 0, len(values)  # the others
    while low < high and values[low] < 0 and _CODE.fullmatch(text_of(values[low])):
        low += 1
    while low < high and _CODE.fullmatch(text_of(values[high - 1])):
        high -= 1
    if high - low < 2:
        return np.zeros(len(values), bool)
    step = min(np.diff(values[low:high]).min(), 1)
    while low > 0 and values[low] - values[low - 1] <= step:
        low -= 1
    while high < len(values) and values[high] - values[high - 1] <= step:
        high += 1
    rest, is_repeated = values[low:high], counts >= _FEWEST_REPEATS
    spans = np.maximum(rest[0] - values, values - rest[-1]) / (rest[-1] - rest[0])
    is_code: Mask = (np.abs(values) >= _LONG) & (spans > np.where(is_repeated & (len(rest) > 3), 0.5, 2))
    # Beside a rating scale, codes need only skip some points, where the scale's end is in use.
    is_scale = len(rest) <= MIN_DISTINCT + 1 and rest[0] in (0, 1) and np.all(np.diff(rest) == 1)
    if is_scale and is_repeated[high:].any() and (values[-1] > 8 or (values[-1] == 8 and rest[-1] <= 5)):
        is_code[high:] |= (values[high] - rest[-1] - 1) * counts[high - 1] >= MIN_DISTINCT
    # In a column that is otherwise never negative, they need only stand clear of its low end.
    if low and rest[0] >= 0 and (is_repeated[:low].any() or len(rest) >= _NEAREST):
        gap, clearance = rest[0] - values[low - 1], np.ptp(rest[:_NEAREST]) * (2 - is_repeated[:low].any())
        is_code[:low] |= gap > clearance or (is_scale and (gap - 1) * counts[low] >= MIN_DISTINCT)
    return is_code


def _are_wild(values: Vector, counts: Indices) -> Mask:
    """Which of a column's distinct values lie further out than even a power-law tail would put them.

    With the distances from the median in falling order, i log(d_i / d_i+1) are independent exponentials
    under such a tail. So a step s between logarithms, beside the sum S of the next k such terms, has the
    chance (1 + s / S)^-k at most.
    """
    if not len(values):
        return np.zeros(0, bool)
    distances = np.abs(values - np.median(np.repeat(values, counts)))
    falling = np.unique(distances[distances > 0])[::-1]
    n_tail = int(np.clip(len(falling) // 3, *_TAIL))
    steps = -np.diff(np.log(falling[: _MOST_WILD + n_tail + 1]))
    for at in np.flatnonzero(steps[:_MOST_WILD] > np.log(_WILD_RATIO))[::-1]:
        tail = steps[at + 1 :][:n_tail]
        weight = tail @ np.arange(1, len(tail) + 1)
        is_beyond: Mask = distances >= falling[at]
        is_unlikely = len(tail) >= _TAIL[0] and (1 + steps[at] / weight) ** -len(tail) < _CHANCE
        is_absurd = len(tail) > 0 and steps[at] > np.log(_WILD_RATIO**2) + tail.sum()
        if (is_unlikely or is_absurd) and counts[is_beyond].sum() < counts.sum() / 2:
            return is_beyond
    return np.zeros(len(values), bool)
