"""Finding the column that says whose measurements each row holds."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.stats import f, rankdata

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.copies import copy_labels
from fmog_cli.model.rows import Rows, individuals
from fmog_cli.tables.columns import LONGEST_EXACT, SUBJECT_NAME, Reason, snake_case
from fmog_cli.tables.dates import TIME_NAME
from fmog_cli.tables.table import Column, Table

_LABELS = (Reason.CODE, Reason.FREE_TEXT, Reason.INDEX)
_FEWEST_SUBJECTS, _FEWEST_UNITS = 5, 10  # in a column that is named a subject's, and in any other
_ALIKE, _VERY_ALIKE = 0.05, 0.2  # intraclass correlations
_CHANCE = 1e-4  # how seldom independent rows may seem alike in a column
_RIDGE = 1e-3 / 12  # a thousandth of the variance of ranks between 0 and 1
_NUMBERED = re.compile(r"\D*\d+")


def group_codes(column: Column) -> Indices:
    """Numbered as they first come, so that how they are spelt changes nothing. A blank is a group of one."""
    codes, labels = pd.factorize((column.as_read or column).labels)
    return pd.factorize(np.where(codes < 0, len(labels) + np.arange(len(codes)), codes))[0]


def find_groups(table: Table, rows: Rows, names: Sequence[str], reasons: Mapping[str, Reason]) -> str | None:
    """The one of `names` whose labels repeat, in `rows` that are alike. Those are all of the table's.

    Taking an id for groups costs little if it is none, so one alike column is enough. But a column that could
    be modelled is lost to the model, so it must be laid out as an id is, and make two columns very alike.
    """
    counted, ranking = individuals(np.ones(table.n_rows) if rows.is_survey else rows.weights), {}
    for name in names:
        column, is_subject = table.columns[name], bool(SUBJECT_NAME.fullmatch(snake_case(name)))
        is_id = is_subject or reasons.get(name) in _LABELS
        has_fractions = np.any(np.floor(column.values) < column.values)
        is_label = reasons.get(name) in (None, Reason.NOT_CONTINUOUS) and not has_fractions
        if not (is_id or is_label) or not _repeats(column, _FEWEST_SUBJECTS if is_subject else _FEWEST_UNITS):
            continue
        others = [at for at, other in enumerate(rows.arrows.inputs) if other != name]
        n_modelled = len(rows.columns) - (name in rows.columns)
        if not n_modelled or not (is_id or _is_laid_out_as_id(table, name, reasons)):
            continue
        values, codes = rows.values[counted][:, others], group_codes(column)[counted]
        if len(np.unique(copy_labels(values))) <= codes.max() + 1:  # it numbers the originals of copies
            continue
        if is_ranked := not (is_id or column.texts.size):
            codes = pd.factorize(column.values[counted], sort=True)[0]
        views = zip(values.T[:n_modelled], _rank_residuals(values).T, strict=False)
        likeness = np.array([max(_likeness(cells, codes, is_ranked) for cells in view) for view in views])
        if likeness.max() >= _ALIKE if is_id else np.sum(likeness >= _VERY_ALIKE) >= 1 + (n_modelled > 2):
            ranking[name] = is_subject, is_id, likeness.sum()
    return max(ranking, key=ranking.__getitem__, default=None)


def _codes(column: Column) -> Indices:
    """Like `group_codes`, but -1 at blanks, and by value where that will do, since spellings are slow."""
    is_spelt = column.texts.size or np.any(np.abs(column.values) > LONGEST_EXACT)
    return pd.factorize(column.labels if is_spelt else column.values)[0]


def _repeats(column: Column, fewest: int) -> bool:
    """Whether nearly all rows have a label and many share theirs, among as many equal groups as `fewest`."""
    sizes = np.bincount(_codes(column) + 1)[1:]
    are_shared = sizes.sum() > 0.8 * len(column.values) and sizes[sizes > 1].sum() > sizes.sum() / 3
    return bool(are_shared and sizes.sum() ** 2 >= fewest * sizes @ sizes)


def _is_laid_out_as_id(table: Table, name: str, reasons: Mapping[str, Reason]) -> bool:
    """Whether each label comes once at each of some times, or numbers one of many runs of equal length."""
    times = [
        key for key in table.names if TIME_NAME.fullmatch(snake_case(key)) or reasons.get(key) == Reason.DATES
    ]
    if name in times:
        return False
    codes = _codes(table.columns[name])
    sizes = np.bincount(codes[codes >= 0])
    for time in (_codes(table.columns[key]) for key in times):
        if time.max() < len(codes) / 2 and pd.Index(codes * len(codes) + time).is_unique:
            return True
    are_runs = np.all(np.diff(codes) >= 0) and np.bincount(sizes).max() >= 0.8 * len(sizes)
    return bool(are_runs and all(map(_NUMBERED.fullmatch, pd.unique(table.columns[name].texts))))


def _rank_residuals(values: Matrix) -> Matrix:
    """What a ridge regression on the other columns' ranks leaves of each column's, up to a scale.

    Growth over time can hide that a subject's rows are alike, until it is taken out.
    """
    known = np.isfinite(values).astype(np.float64)
    centred = np.nan_to_num(rankdata(values, axis=0, nan_policy="omit") / (known.sum(axis=0) + 1) - 0.5)
    covariance = centred.T @ centred / np.maximum(known.T @ known, 1)
    precision = np.linalg.pinv(covariance + _RIDGE * np.eye(len(covariance)), hermitian=True)
    return np.where(known, centred @ precision, np.nan)


def _likeness(column: Vector, codes: Indices, is_ranked: bool) -> float:
    """(F - 1) / (F - 1 + rows a group), by the analysis of variance of ranks; 0 if chance explains F.

    Rows that tie in a measurement are alike too, but so are those with the next value. So codes that are
    ranked compare each group with its neighbours alone.
    """
    known = ~np.isnan(column) & (codes >= 0)
    _, group, sizes = np.unique(codes[known], return_inverse=True, return_counts=True)
    n_rows, n_groups = len(group), len(sizes)
    if not 2 < n_groups < n_rows:
        return 0.0
    ranks = rankdata(column[known]) - (n_rows + 1) / 2
    means = np.bincount(group, ranks) / sizes
    between = sizes @ means**2 / (n_groups - 1)
    if is_ranked:
        between = np.minimum(
            between, np.mean(np.diff(means, 2) ** 2 / np.convolve(1 / sizes, [1, 4, 1], "valid"))
        )
    within = np.sum((ranks - means[group]) ** 2) / (n_rows - n_groups)
    if between <= within * f.isf(_CHANCE, n_groups - 1, n_rows - n_groups):
        return 0.0
    return float((between - within) / (between + (n_rows / n_groups - 1) * within))
