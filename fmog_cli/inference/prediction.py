"""What a fitted density says of some cells of a row given the others, in the table's own units.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Stack
from fmog_cli.inference.base import Marginals
from fmog_cli.inference.predictive import Predictive
from fmog_cli.inference.queries import checked_latent, engines_of, sampler
from fmog_cli.model.density import Density

Fill = Literal["mean", "median", "draw"]

N_DRAWS = 4096

_NEGLIGIBLE = 1e-14  # a posterior weight that is not worth its integrals


@dataclass(frozen=True)
class Prediction:
    """Each target's distribution in each row, given the row's known cells outside the targets."""

    mean: Matrix  # (n_rows, n_targets)
    sd: Matrix  # (n_rows, n_targets)
    quantiles: Stack  # (n_rows, n_targets, n_probabilities)
    cdf: Matrix  # (n_rows, n_targets) at the target's own value, and NaN where that is blank
    is_simulated: Mask  # (n_rows, n_targets) a parent is unknown too, so all but the mean come from draws


def impute(
    density: Density,
    values: Matrix,
    threads: int = 1,
    fill: Fill = "mean",
    rng: np.random.Generator | None = None,
) -> Matrix:
    """`values` with each blank replaced by its conditional mean or median, or each row's by a joint draw."""
    if fill == "draw":
        checked_latent(density, values)
        draw, rng = sampler(density), rng or np.random.default_rng(0)
        return np.array([draw(row, 1, rng)[0] if np.isnan(row).any() else row for row in values]).reshape(
            values.shape
        )
    errors = np.full((len(values), len(density.columns)), np.nan)

    def estimate(rows: Indices, column: int, predictive: Predictive) -> None:
        errors[rows, column] = predictive.moments()[0] if fill == "mean" else predictive.quantile(0.5)

    _visit(density, values, range(len(density.columns)), estimate, threads)
    return density.completed(values, errors)


def predict(
    density: Density,
    values: Matrix,
    targets: Sequence[str],
    probabilities: Sequence[float] = (0.05, 0.5, 0.95),
    threads: int = 1,
) -> Prediction:
    """The `targets` are distinct modelled columns, and the `probabilities` lie strictly between 0 and 1."""
    columns, given = density.graph.positions(targets), values.copy()
    given[:, columns] = np.nan
    shape = len(values), len(columns)
    is_simulated = np.zeros(shape, dtype=np.bool_)
    if density.regression:
        is_simulated = np.isnan(given) @ density.regression.arrows.mask()[:, columns]
    mean, sd, cdf = np.empty((3, *shape))
    found = Prediction(mean, sd, np.empty((*shape, len(probabilities))), cdf, is_simulated)
    regressed = density.completed(given, np.zeros((len(values), len(density.columns))))

    def describe(rows: Indices, column: int, predictive: Predictive) -> None:
        target, shift = columns.index(column), regressed[rows, column]
        error, sd[rows, target] = predictive.moments()
        mean[rows, target], cdf[rows, target] = shift + error, predictive.cdf(values[rows, column] - shift)
        for at, probability in enumerate(probabilities):
            found.quantiles[rows, target, at] = shift + predictive.quantile(probability)

    _visit(density, given, columns, describe, threads)

    chained, draw = np.flatnonzero(is_simulated.any(axis=1)), sampler(density)
    mean[chained] = impute(density, given[chained], threads)[:, columns]
    for row in chained:  # each from the same seed, so that no answer depends on the row's place
        own = np.flatnonzero(is_simulated[row])
        drawn = draw(given[row], N_DRAWS, np.random.default_rng(0))[:, columns][:, own]
        sd[row, own], found.quantiles[row, own] = (
            drawn.std(axis=0),
            np.quantile(drawn, probabilities, axis=0).T,
        )
        cdf[row, own] = np.heaviside(values[row, columns][own] - drawn, 1).mean(axis=0)
    return found


def _visit(
    density: Density,
    values: Matrix,
    columns: Sequence[int],
    task: Callable[[Indices, int, Predictive], None],
    threads: int,
) -> None:
    """Hand `task` the rows, the column and the error's distribution for all the blanks in `columns`."""
    latent = checked_latent(density, values)[0]

    def split(own: list[int], asked: Indices, at: Indices, marginals: Marginals) -> None:
        blank = np.isnan(latent[asked[at]][:, own])
        slots = np.cumsum(blank, axis=1) - 1
        for place, column in enumerate(own):
            if column in columns and len(rows := np.flatnonzero(blank[:, place])):
                weights, means, sds = (part[:, rows, slots[rows, place]].T for part in marginals)
                weights[weights < _NEGLIGIBLE] = 0.0
                units = density.scaling.centre[column], density.scaling.scale[column]
                margin = density.margins.get(density.columns[column])
                task(asked[at][rows], column, Predictive(weights, means, sds, margin, *units))

    for own, engine in engines_of(density):
        asked = np.flatnonzero(np.isnan(latent[:, [at for at in own if at in columns]]).any(axis=1))
        if len(asked):
            engine.conditionals(latent[asked][:, own], partial(split, own, asked), threads)
