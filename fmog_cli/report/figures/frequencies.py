"""How a table's cells fall among a model's: in categories, at whole numbers and bounds, and by their ranks.

Each result has a side named `model`, and one named `table` if the table has such cells.
"""

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.prediction import predict
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.objective.floor import recording_step
from fmog_cli.report.figures.plot_data import PlotData
from fmog_cli.report.predictions import checkable
from fmog_cli.report.text.parameters import LEAST_ATOM, bounds, chances, commonest, has_regressors

_MOST_BARS, _MOST_PAIRED = 12, 6
_BOX = (0.05, 0.25, 0.5, 0.75, 0.95)


def bars(data: PlotData, name: str) -> pd.DataFrame | None:
    """The shares of the commonest categories, or of a few whole numbers, and then of all other values.

    It is None for other numbers, and for whole ones unless nearly all of the model's lie in a short range.
    """
    kind = data.density.types[name]
    low, high = np.quantile(data.draws[:, data.density.columns.index(name)], [0.002, 0.998], method="nearest")
    if kind.categories:
        values, labels = commonest(kind, _MOST_BARS)
    elif isinstance(kind, Integer) and high - low < _MOST_BARS:
        values = np.arange(low, high + 1)
        labels = [f"{value:z.0f}" for value in values]
    else:
        return None
    shares = _shares(data, name, values).set_axis(labels)
    rest = (1 - shares.sum()).clip(lower=0).to_frame("(any other)").T
    return pd.concat([shares, rest]) if rest.to_numpy().max() > 1e-6 else shares


def atoms(data: PlotData, name: str) -> pd.DataFrame:
    """The shares at a number's bounds, where the model or the table has any to speak of."""
    shares = _shares(data, name, bounds(data.density.types[name]))
    return shares[(shares.model >= LEAST_ATOM) | (shares.get("table", 0) > 0)].rename("at {:.15g}".format)


def heat_map(data: PlotData, a: str, b: str) -> dict[str, pd.DataFrame]:
    (of_a, down), (of_b, across) = (commonest(data.density.types[name], _MOST_PAIRED) for name in (a, b))
    return {
        side: pd.DataFrame((rows[:, :1] == of_a).T * shares @ (rows[:, 1:] == of_b), down, across)
        for side, (rows, shares) in _sides(data, a, b).items()
    }


def boxes(data: PlotData, category: str, number: str) -> dict[str, pd.DataFrame]:
    """Five quantiles and the mean of the number within each category, or NaN if it has no rows."""
    codes, labels = commonest(data.density.types[category], _MOST_PAIRED)

    def box(numbers: Vector, weights: Vector) -> Vector:
        if not weights.any():
            return np.full(len(_BOX) + 1, np.nan)
        quantiles = np.quantile(numbers, _BOX, weights=weights, method="inverted_cdf")
        return np.append(quantiles, np.average(numbers, weights=weights))

    return {
        side: pd.DataFrame([box(rows[:, 1], shares * (rows[:, 0] == code)) for code in codes], labels)
        for side, (rows, shares) in _sides(data, category, number).items()
    }


def ranks_alone(data: PlotData, name: str) -> Vector:
    """The model's chance of less than each chosen cell. A true model makes these ranks uniform."""
    at = data.density.columns.index(name)
    drawn, cells = np.sort(data.draws[:, at]), data.values[data.chosen, at]
    low, high = _ends(data, name, cells[~np.isnan(cells)])
    return _between(np.searchsorted(drawn, low), np.searchsorted(drawn, high, "right"), at) / len(drawn)


def ranks_given_the_rest(data: PlotData, name: str) -> Vector:
    """The same, given the other cells of each row."""
    rows, at = checkable(data.density, data.values[data.chosen], name), data.density.columns.index(name)
    low, high = _ends(data, name, rows[:, at])
    ends = np.vstack([rows, rows[is_wide := low < high]])
    ends[:, at] = np.append(low, high[is_wide])
    prediction = predict(data.density, ends, [name], ())
    at_most = prediction.cdf[: len(rows), 0]
    at_most[is_wide] = prediction.cdf[len(rows) :, 0]
    return _between(prediction.below[: len(rows), 0], at_most, at)


def _ends(data: PlotData, name: str, cells: Vector) -> tuple[Vector, Vector]:
    """Of what each cell stands for. A measurement that comes again was rounded to the column's step."""
    kind, column = data.density.types[name], data.values[:, data.density.columns.index(name)]
    distinct, repeats = np.unique(column[~np.isnan(column)], return_counts=True)
    if not isinstance(kind, Continuous) or kind.half_width or len(distinct) < 2:
        return cells, cells
    reach = np.isin(cells, distinct[repeats > 1]) * recording_step(distinct) / 2
    return np.maximum(cells - reach, kind.lower), np.minimum(cells + reach, kind.upper)


def _between(low: Vector | Indices, high: Vector | Indices, seed: int) -> Vector:
    """The rank of a category, a whole number or a rounded value is drawn between those of its ends."""
    return low + np.random.default_rng(seed).random(len(low)) * (high - low)


def _sides(data: PlotData, *names: str) -> dict[str, tuple[Matrix, Vector]]:
    """Some columns of the drawn rows and of the table's rows that have them all, with each row's share."""
    at = data.density.graph.positions(names)
    sides = {"model": (data.draws[:, at], np.full(len(data.draws), 1 / len(data.draws)))}
    if (is_known := ~np.isnan(data.values[:, at]).any(axis=1)).any():
        sides["table"] = data.values[is_known][:, at], data.weights[is_known] / data.weights[is_known].sum()
    return sides


def _shares(data: PlotData, name: str, values: Vector) -> pd.DataFrame:
    shares = {side: weights @ (cells == values) for side, (cells, weights) in _sides(data, name).items()}
    if len(values) and not has_regressors(data.density, name):
        shares["model"] = chances(data.density, name, values)
    return pd.DataFrame(shares, values)
