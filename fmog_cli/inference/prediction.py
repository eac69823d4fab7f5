"""What a fitted density says of some cells of a row given the others, in the table's own units.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import softmax

from fmog_cli.arrays import Indices, Mask, Matrix, Stack
from fmog_cli.inference.base import Engine, Marginals
from fmog_cli.inference.classes import Classes
from fmog_cli.inference.predictive import Predictive
from fmog_cli.inference.queries import checked_latent, engines_of, sampler, surprise_chance
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density

Fill = Literal["mean", "median", "draw"]
Distribution = Predictive | Classes

N_DRAWS = 4096

_NEGLIGIBLE = 1e-14  # a posterior weight that is not worth its integrals


@dataclass(frozen=True)
class Prediction:
    """Each target's distribution in each row, given the row's known cells outside the targets.

    The moments and quantiles of a column of text are NaN.
    """

    mean: Matrix  # (n_rows, n_targets)
    sd: Matrix  # (n_rows, n_targets)
    quantiles: Stack  # (n_rows, n_targets, n_probabilities)
    cdf: Matrix  # (n_rows, n_targets) the chance of at most the target's own value, or NaN at a blank
    below: Matrix  # like cdf, the chance of less than it
    classes: dict[str, Matrix]  # (n_rows, n_categories) the probabilities, for each ordinal or nominal target
    is_simulated: Mask  # (n_rows, n_targets) a parent is unknown too, so the answers come from draws


def impute(
    density: Density,
    values: Matrix,
    threads: int = 1,
    fill: Fill = "mean",
    rng: np.random.Generator | None = None,
) -> Matrix:
    """`values` with each row's blanks replaced by a joint draw, or each by its conditional mean or median.

    Unless they are drawn, categories get their mode and whole numbers their median. A blank parent's fill
    stands for it in its children's.
    """
    if fill == "draw":
        return sampler(density)(values, 1, rng or np.random.default_rng(0))
    latent, filled, arrows = checked_latent(density, values)[0], values.copy(), density.arrows
    left = np.isnan(values[:, : len(density.columns)])

    def estimate(rows: Indices, column: int, distribution: Distribution) -> None:
        filled[rows, column] = distribution.typical(fill == "median")

    while left.any():
        is_ready = left & ~(left @ arrows.mask()[: len(density.columns)]) if arrows.parents else left
        _Conditionals(density, latent, density.offsets(filled), estimate, threads).visit(is_ready)
        left = left & ~is_ready
    return filled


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
    is_simulated, shape = np.isnan(given) @ density.arrows.mask()[:, columns], (len(values), len(columns))
    classes = {
        name: np.zeros((len(values), n)) for name in targets if (n := len(density.types[name].categories))
    }
    mean, sd, cdf, below = np.empty((4, *shape))
    found = Prediction(mean, sd, np.empty((*shape, len(probabilities))), cdf, below, classes, is_simulated)

    def describe(rows: Indices, column: int, distribution: "Distribution | _Draws") -> None:
        target = columns.index(column)
        mean[rows, target], sd[rows, target] = distribution.moments()
        cdf[rows, target], at_least = distribution.tails(values[rows, column])
        below[rows, target] = 1 - at_least
        for at, probability in enumerate(probabilities):
            found.quantiles[rows, target, at] = distribution.quantile(probability)
        if isinstance(distribution, Classes):
            classes[targets[target]][rows] = distribution.probabilities

    wanted = np.zeros((len(values), len(density.columns)), dtype=np.bool_)
    wanted[:, columns] = ~is_simulated
    _Conditionals(
        density, checked_latent(density, given)[0], density.offsets(given), describe, threads
    ).visit(wanted)

    chained, draw = np.flatnonzero(is_simulated.any(axis=1)), sampler(density)
    for row in chained:  # each from the same seed, so that no answer depends on the row's place
        drawn = draw(given[[row]], N_DRAWS, np.random.default_rng(0))
        for column in np.array(columns)[is_simulated[row]].tolist():
            describe(np.array([row]), column, _empirical(density, column, drawn[:, column]))
    if not density.types.by_name:  # every column is linear in its errors, so its mean needs no draws
        mean[chained] = impute(density, given[chained], threads)[:, columns]
    return found


def cell_p_values(density: Density, values: Matrix, threads: int = 1) -> Matrix:
    """(n_rows, n_columns), the chance of a cell at least as extreme, given its row's other errors."""
    latent, offsets, own = (
        checked_latent(density, values)[0],
        density.offsets(values),
        values[:, : len(density.columns)],
    )
    is_surprise, owners = (
        density.types.is_surprise(density.columns, own),
        density.types.owners(density.columns),
    )
    p_values = np.where(is_surprise, surprise_chance(density), np.nan)

    def judge(rows: Indices, column: int, distribution: Distribution) -> None:
        p_values[rows, column] = distribution.p_values(values[rows, column])

    for is_own in np.eye(len(density.columns), dtype=np.bool_):
        conditionals = _Conditionals(density, latent.without(is_own[owners]), offsets, judge, threads)
        conditionals.visit(is_own & ~np.isnan(own) & ~is_surprise)
    return p_values


@dataclass(frozen=True)
class _Conditionals:
    """Hands `task` some rows, a column, and its distribution in them given the `latent` cells."""

    density: Density
    latent: Cells
    offsets: Matrix
    task: Callable[[Indices, int, Distribution], None]
    threads: int

    def visit(self, wanted: Mask) -> None:
        """For the `wanted` (n_rows, n_columns) of the blank cells."""
        owners = self.density.types.owners(self.density.columns)
        for own, engine in engines_of(self.density):
            self._numbers(engine, own, owners[own], wanted[:, owners[own]] & ~self.latent.is_category[own])
            for column in np.unique(owners[own][self.latent.is_category[own]]).tolist():
                if len(rows := np.flatnonzero(wanted[:, column])):
                    self.task(rows, column, self._classes(engine, own, column, rows))

    def _numbers(self, engine: Engine, own: list[int], columns: Indices, wanted: Mask) -> None:
        density, asked = self.density, np.flatnonzero(wanted.any(axis=1))
        cells = self.latent[asked].columns(own)

        def split(at: Indices, marginals: Marginals) -> None:
            slots = np.cumsum(cells[at].is_blank, axis=1) - 1
            for place in np.flatnonzero(wanted[asked[at]].any(axis=0)):
                rows, name = np.flatnonzero(wanted[asked[at], place]), density.columns[columns[place]]
                weights, means, sds = (part[:, rows, slots[rows, place]].T for part in marginals)
                weights[weights < _NEGLIGIBLE] = 0.0
                rows, kind, scaling = asked[at][rows], density.types[name], density.scaling
                assert isinstance(kind, Continuous)
                units = self.offsets[rows, own[place]] + scaling.centre[own[place]], scaling.scale[own[place]]
                self.task(
                    rows,
                    int(columns[place]),
                    Predictive(weights, means, sds, density.margins.get(name), *units, kind),
                )

        engine.conditionals(cells, split, self.threads)

    def _classes(self, engine: Engine, own: list[int], column: int, rows: Indices) -> Classes:
        """In proportion to the scores of the rows with each category in turn."""
        name = self.density.columns[column]
        kind, alone, at = (
            self.density.types[name],
            self.density.marginal([name]),
            self.density.coordinates_of(name),
        )
        assert isinstance(kind, Categorical)
        scores, offsets = np.full((len(rows), len(kind.categories)), -np.inf), self.offsets[rows][:, at]
        for code in kind.seen:
            answer = alone.to_latent(
                kind.encode(np.full(len(rows), float(code))).map(lambda ends: ends - offsets)
            )[0]
            scores[:, code] = engine.log_density(
                self.latent[rows].with_columns(at, answer).columns(own), self.threads
            )
        return Classes(softmax(scores, axis=1), kind)


@dataclass(frozen=True)
class _Draws:
    """A numeric column's distribution in one row, as `values` (1, n_draws) drawn from it."""

    values: Matrix

    def moments(self) -> tuple[Matrix, Matrix]:
        return self.values.mean(axis=1), self.values.std(axis=1)

    def quantile(self, probability: float) -> Matrix:
        return np.quantile(self.values, probability, axis=1, method="inverted_cdf")

    def tails(self, own: Matrix) -> tuple[Matrix, Matrix]:
        return np.heaviside(own - self.values, 1).mean(axis=1), np.heaviside(self.values - own, 1).mean(
            axis=1
        )


def _empirical(density: Density, column: int, drawn: Matrix) -> Classes | _Draws:
    if isinstance(kind := density.types[density.columns[column]], Categorical):
        return Classes(
            np.bincount(drawn.astype(np.int64), minlength=len(kind.categories))[None] / len(drawn), kind
        )
    return _Draws(drawn[None])
