"""Warnings about rows that can be fitted, but would mislead: codes, wild cells, dates and repeats."""

import re
from collections.abc import Callable, Mapping

import numpy as np
from scipy.stats import f, rankdata

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.model.rows import Rows

_CHANCE = 1e-4  # how seldom an honest column may set off a warning

_CODE = re.compile(r"-?(9*[789]|9+\.9+|7{2,}|8{2,}|3276[78]|65535)|-(10*|[2-6])")
_FEWEST_REPEATS = 3  # of a code that might also be an honest value, such as 9 or 98
_NEAREST = 5  # distinct values that show how closely a column's values lie

_WILD_RATIO = 10  # times as far from the median as any other cell
_MOST_WILD = 5  # distinct values in a column
_TAIL = 8, 30  # the fewest and the most distinct values from which a tail's weight is judged

_DATE = re.compile(r"(1[89]|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_FEWEST_DATES = 10

_UNIT_NAME = re.compile(r"(?i:subj|patient|participant|person|respondent|household|(\b|_)id\b)|[a-z]I[Dd]\b")
_FEWEST_NAMED_UNITS, _FEWEST_UNITS, _MANY_UNITS = 4, 12, 35
_ALIKE = 0.2  # an intraclass correlation
_RIDGE = 1e-3 / 12  # a thousandth of the variance of ranks between 0 and 1


def measurements(observations: Rows) -> Matrix:
    """The values, with blanks for categories, whose positions measure nothing."""
    is_categorical = [bool(observations.arrows.types[name].categories) for name in observations.arrows.inputs]
    return (
        np.where(is_categorical, np.nan, observations.values) if any(is_categorical) else observations.values
    )


def table_warnings(observations: Rows, place_of_row: Callable[[int], str]) -> list[str]:
    """Name the values that seem to stand for a blank, and the lone cells far from all the others."""
    codes: dict[float, list[str]] = {}
    cells, dates = [], []
    for name, column in zip(observations.arrows.inputs, measurements(observations).T, strict=True):
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if are_dates(values):
            dates.append(_date_warning(name, values[0]))
        is_suspect = _are_codes(values, counts)
        is_suspect[~is_suspect] = _are_wild(values[~is_suspect], counts[~is_suspect])
        for value, count in zip(values[is_suspect], counts[is_suspect], strict=True):
            place = place_of_row(int(np.argmax(column == value)))
            if count > 1:
                codes.setdefault(value, []).append(f"{name!r} ({count} cells)")
            else:
                cells.append((value, f"{name!r} is {_spelt(value)} at {place}", values[~is_suspect]))
    return [_code_warning(codes)] * bool(codes) + [_cell_warning(*cell) for cell in cells] + dates


def are_dates(distinct: Vector) -> bool:
    """Whether many distinct numbers are all spelt like 20200131."""
    return len(distinct) >= _FEWEST_DATES and all(_DATE.fullmatch(_spelt(value)) for value in distinct)


def _spelt(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def _remedy(values: list[float]) -> str:
    spellings = list(map(_spelt, values))
    return f"--missing={','.join(spellings)} (in Python, missing=[{', '.join(spellings)}])"


def _code_warning(codes: Mapping[float, list[str]]) -> str:
    found = "; ".join(f"{_spelt(value)} in {listing(columns)}" for value, columns in codes.items())
    return (
        f"A repeated value far from the rest looks like a code for a missing value: {found}. It is taken "
        "as a real number, which can give false edges and distort fits, fills and draws. If it means a "
        f"blank, add {_remedy(list(codes))}."
    )


def _cell_warning(value: float, cell: str, rest: Vector) -> str:
    return (
        f"{cell}, far from its other values ({rest[0]:g} to {rest[-1]:g}). One such cell can drag means, "
        f"slopes and fills towards it. If it is a mistake, correct it or blank it with {_remedy([value])}. "
        "If it is real, prefer medians (impute --fill median)."
    )


def _date_warning(name: str, example: float) -> str:
    return (
        f"{name!r} seems to hold dates, such as {_spelt(example)}. They are taken as numbers, which jump at "
        "the end of each month and year, so fits are distorted and draws and fills need not be dates. Turn "
        "them into days since a start, or leave the column out."
    )


def _are_codes(values: Vector, counts: Indices) -> Mask:
    """Which of a column's distinct, rising values are spelt like a code and lie apart from the others."""
    is_spelt = np.zeros(len(values), bool)
    for step in (1, -1):
        for at in range(len(values))[::step]:
            if not _CODE.fullmatch(_spelt(values[at])):
                break
            is_spelt[at] = True
    rest = values[~is_spelt]
    if len(rest) < 2:
        return np.zeros_like(is_spelt)
    gaps = np.maximum(rest[0] - values, values - rest[-1])
    spans = gaps / (rest[-1] - rest[0])
    is_repeated = (counts >= _FEWEST_REPEATS) & (len(rest) >= _NEAREST - 1)
    is_long = np.abs(values) >= 99
    is_far = np.where(is_long, spans > np.where(is_repeated, 0.5, 2), is_repeated & (spans >= 1))
    # A negative code in a column that is otherwise never negative need only stand clear of its low end.
    clearance = np.ptp(rest[:_NEAREST]) * np.where(is_repeated, 1, 2)
    is_apart = (rest[0] >= 0) & (len(rest) >= _NEAREST) & (values < 0) & (gaps > clearance)
    found: Mask = is_spelt & (is_far | is_apart)
    return found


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


def repeated_measures_warnings(observations: Rows, others: Mapping[str, Indices]) -> list[str]:
    """Name the column, if any, that seems to say whose measurements each row holds.

    `others` has codes (n_rows,), with -1 at blanks, for each column of the table that is not modelled.
    Those of numbers rise with them.
    """
    if observations.groups is not None:
        return []
    units = {
        name: codes
        for name, codes in others.items()
        if _could_name_units(name, codes) and not any(_restates(codes, own) for own in observations.values.T)
    }
    if not units:
        return []
    n_columns = len(observations.columns)
    views = observations.values.T[:n_columns], _rank_residuals(observations.values).T[:n_columns]
    likeness = {
        name: np.max(
            [
                [_intraclass_correlation(own, codes, not _UNIT_NAME.search(name)) for own in view]
                for view in views
            ],
            axis=0,
        )
        for name, codes in units.items()
    }
    # It takes two such columns to make a false edge.
    enough = 2 if n_columns > 2 else 1
    suspects = [name for name, each in likeness.items() if np.count_nonzero(each >= _ALIKE) >= enough]
    if not suspects:
        return []
    name = max(suspects, key=lambda name: (bool(_UNIT_NAME.search(name)), likeness[name].sum()))
    codes = others[name][others[name] >= 0]
    return [
        f"{name!r} repeats ({len(np.unique(codes))} values in {len(codes)} rows), and rows that share a "
        "value are alike. Rows are taken to be independent, so repeated measures give false edges and "
        f"held-out scores that are too good. If that is what they are, add --groups {name} (in Python, "
        "groups=)."
    ]


def _rank_residuals(values: Matrix) -> Matrix:
    """What a ridge regression on the other columns' ranks leaves of each column's, up to a scale.

    Growth over time can hide that a subject's rows are alike, until it is taken out.
    """
    known = np.isfinite(values).astype(np.float64)
    centred = np.nan_to_num(rankdata(values, axis=0, nan_policy="omit") / (known.sum(axis=0) + 1) - 0.5)
    covariance = centred.T @ centred / np.maximum(known.T @ known, 1)
    precision = np.linalg.pinv(covariance + _RIDGE * np.eye(len(covariance)), hermitian=True)
    return np.where(known, centred @ precision, np.nan)


def _could_name_units(name: str, codes: Indices) -> bool:
    """Subjects are many and each has few rows, whereas classes are few and each has many."""
    sizes = np.unique(codes[codes >= 0], return_counts=True)[1]
    if sizes[sizes > 1].sum() <= len(codes) / 2:
        return False
    n_units = sizes.sum() ** 2 / (sizes @ sizes)  # as many equal groups would be as concentrated
    if _UNIT_NAME.search(name):
        return bool(n_units >= _FEWEST_NAMED_UNITS)
    return bool(n_units >= np.clip(sizes.sum() / n_units, _FEWEST_UNITS, _MANY_UNITS))


def _restates(codes: Indices, column: Vector) -> bool:
    """Whether the codes are in the very order of the column, or its reverse, as with its logarithm."""
    known = ~np.isnan(column) & (codes >= 0)
    ranks, own = rankdata(codes[known]), column[known]
    return bool(known.any()) and any(np.array_equal(ranks, rankdata(side)) for side in (own, -own))


def _intraclass_correlation(column: Vector, codes: Indices, beyond_trend: bool) -> float:
    """(F - 1) / (F - 1 + rows a group), by the analysis of variance of ranks; 0 if chance explains F.

    Rows that tie in a measurement are alike too, but so are those with the next value. So `beyond_trend`
    compares each group with its neighbour alone.
    """
    known = ~np.isnan(column) & (codes >= 0)
    _, group, sizes = np.unique(codes[known], return_inverse=True, return_counts=True)
    n_rows, n_groups = len(group), len(sizes)
    if not 1 < n_groups < n_rows:
        return 0.0
    ranks = rankdata(column[known]) - (n_rows + 1) / 2
    means = np.bincount(group, ranks) / sizes
    between = sizes @ means**2 / (n_groups - 1)
    if beyond_trend:
        between = np.minimum(between, np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])))
    within = np.sum((ranks - means[group]) ** 2) / (n_rows - n_groups)
    if between <= within * f.isf(_CHANCE, n_groups - 1, n_rows - n_groups):
        return 0.0
    return float((between - within) / (between + (n_rows / n_groups - 1) * within))
