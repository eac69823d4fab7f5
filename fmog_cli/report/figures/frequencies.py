"""How often the model and a table have each category, whole number and bound, and what goes with a category.

Each `table` is None, or for boxes NaN, where the table has no such cells.
"""

from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.integer import Integer
from fmog_cli.report.figures.plot_data import PlotData
from fmog_cli.report.text.column_types import LEAST_ATOM, bounds, chances, has_regressors

_MOST_BARS, _MOST_COUNTS, _MOST_PAIRED = 12, 40, 6
_BOX = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Bars:
    labels: list[str]
    model: Vector
    table: Vector | None
    most: float  # the share that fills the width


@dataclass(frozen=True)
class Counts:
    values: Vector
    model: Vector
    table: Vector | None
    n_outside: int


@dataclass(frozen=True)
class HeatMap:
    down: list[str]
    across: list[str]
    model: Matrix
    table: Matrix | None
    most: float  # the share that has the darkest shade


@dataclass(frozen=True)
class Boxes:
    """Each side is (n_labels, 6): five quantiles, and the mean."""

    labels: list[str]
    model: Matrix
    table: Matrix


def categories(data: PlotData, name: str) -> Bars:
    """The commonest, and then all others together, new ones among them."""
    codes, labels = _commonest(data, name, _MOST_BARS)
    model, table = _shares(data, name, codes.astype(np.float64))
    if min(model.sum(), 1 if table is None else table.sum()) < 1 - 1e-6:
        labels, model = [*labels, "(any other)"], np.append(model, max(1 - model.sum(), 0))
        table = None if table is None else np.append(table, max(1 - table.sum(), 0))
    return Bars(labels, model, table, max(model.max(), 0 if table is None else table.max()))


def atoms(data: PlotData, name: str) -> Bars | None:
    """At a number's bounds, if the model or the table has any to speak of."""
    kind = data.density.types[name]
    if not (isinstance(kind, Continuous) and len(ends := bounds(kind))):
        return None
    model, table = _shares(data, name, ends)
    kept = (model >= LEAST_ATOM) | (table is not None and table > 0)
    labels = [f"at {end:.15g}" for end in ends[kept]]
    return Bars(labels, model[kept], None if table is None else table[kept], 1.0) if labels else None


def counts(data: PlotData, name: str) -> Counts | None:
    """For a column of whole numbers, if nearly all of the model's lie in a short range."""
    drawn, known = (own[:, 0] for own in _known(data, name))
    low, high = np.quantile(drawn, [0.002, 0.998], method="nearest")
    if not isinstance(data.density.types[name], Integer) or high - low >= _MOST_COUNTS:
        return None
    near = known[np.abs(known - (low + high) / 2) <= high - low + 1].round()
    values = np.arange(near.min(initial=low), near.max(initial=high) + 1)
    values = values[data.density.types[name].is_possible(values)]
    return Counts(values, *_shares(data, name, values), int(np.sum(~np.isin(known, values))))


def heat_map(data: PlotData, a: str, b: str) -> HeatMap:
    (of_a, down), (of_b, across) = _commonest(data, a, _MOST_PAIRED), _commonest(data, b, _MOST_PAIRED)

    def shares(rows: Matrix) -> Matrix:
        found: Matrix = (rows[:, :1] == of_a).T.astype(np.float64) @ (rows[:, 1:] == of_b) / len(rows)
        return found

    drawn, known = _known(data, a, b)
    model = shares(drawn)
    return HeatMap(down, across, model, shares(known) if len(known) else None, model.max() or 1.0)


def boxes(data: PlotData, category: str, number: str) -> Boxes:
    codes, labels = _commonest(data, category, _MOST_PAIRED)

    def summaries(rows: Matrix) -> Matrix:
        groups = (rows[rows[:, 0] == code, 1] for code in codes)
        blank = np.full(len(_BOX) + 1, np.nan)
        return np.array(
            [np.append(np.quantile(own, _BOX), own.mean()) if len(own) else blank for own in groups]
        )

    return Boxes(labels, *map(summaries, _known(data, category, number)))


def _commonest(data: PlotData, name: str, most: int) -> tuple[Indices, list[str]]:
    """Codes and names, in the order of the categories."""
    kind = data.density.types[name]
    assert isinstance(kind, Categorical)
    codes = np.sort(np.argsort(np.negative(kind.counts), kind="stable")[: min(most, len(kind.seen))])
    return codes, [kind.categories[code] for code in codes]


def _known(data: PlotData, *names: str) -> tuple[Matrix, Matrix]:
    """Some columns of the drawn rows, and of the table's rows that have them all."""
    own = data.density.graph.positions(names)
    return data.draws[:, own], data.values[:, own][~np.isnan(data.values[:, own]).any(axis=1)]


def _shares(data: PlotData, name: str, values: Vector) -> tuple[Vector, Vector | None]:
    drawn, known = _known(data, name)
    is_simulated = has_regressors(data.density, name)
    model = np.mean(drawn == values, axis=0) if is_simulated else chances(data.density, name, values)
    return model, np.mean(known == values, axis=0) if len(known) else None
