"""What a fitted density says of some cells of a row given the others, in the table's own units.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Stack
from fmog_cli.inference.blended import visit_blended
from fmog_cli.inference.classes import Classes
from fmog_cli.inference.conditionals import Conditionals, Distribution
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.over_draws import answers_of, one_draw
from fmog_cli.inference.queries import check_rows, sampler, unseen_chance
from fmog_cli.model.density import Density

__all__ = ["Fill", "Prediction", "cell_p_values", "impute", "predict"]

Fill = Literal["mean", "median", "draw"]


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
    is_simulated: Mask  # (n_rows, n_targets) the answers come from draws of a parent that is unknown too


def impute(
    density: Density,
    values: Matrix,
    threads: int = 1,
    fill: Fill = "mean",
    rng: np.random.Generator | None = None,
) -> Matrix:
    """`values` with each row's blanks replaced by a joint draw, or each by its conditional mean or median.

    Unless they are drawn, categories get their mode and whole numbers their median.
    """
    if fill == "draw":
        rng = rng or np.random.default_rng(0)
        return sampler(one_draw(density, rng))(values, 1, rng)
    answers, wanted = answers_of(density, threads), np.isnan(values[:, : len(density.columns)])
    check_rows(density, values, wanted)
    is_linear = _is_linear(density, values)[:, None] & (fill == "mean")
    filled = answers.means(values, wanted & is_linear, _linear_means)

    def estimate(rows: Indices, column: int, distribution: Distribution) -> None:
        filled[rows, column] = distribution.typical(fill == "median")

    visit_blended(answers, values, wanted & ~is_linear, estimate)
    return filled


def predict(
    density: Density,
    values: Matrix,
    targets: Sequence[str],
    probabilities: Sequence[float] = (0.05, 0.5, 0.95),
    threads: int = 1,
) -> Prediction:
    """The `targets` are distinct modelled columns, and the `probabilities` lie strictly between 0 and 1."""
    columns, given, shape = density.graph.positions(targets), values.copy(), (len(values), len(targets))
    given[:, columns] = np.nan
    answers, wanted = answers_of(density, threads), np.zeros((len(values), len(density.columns)), np.bool_)
    wanted[:, columns] = True
    check_rows(density, given, wanted)
    classes = {
        name: np.zeros((len(values), n)) for name in targets if (n := len(density.types[name].categories))
    }
    (mean, sd, cdf, below), is_simulated = np.empty((4, *shape)), np.zeros(shape, dtype=np.bool_)
    found = Prediction(mean, sd, np.empty((*shape, len(probabilities))), cdf, below, classes, is_simulated)

    def describe(rows: Indices, column: int, distribution: Distribution) -> None:
        target = columns.index(column)
        mean[rows, target], sd[rows, target] = distribution.moments()
        cdf[rows, target], at_least = distribution.tails(values[rows, column])
        below[rows, target] = 1 - at_least
        for at, probability in enumerate(probabilities):
            found.quantiles[rows, target, at] = distribution.quantile(probability)
        if isinstance(distribution, Classes):
            classes[targets[target]][rows] = distribution.probabilities

    is_simulated[:] = visit_blended(answers, given, wanted, describe)[:, columns]
    linear = np.flatnonzero(is_simulated.any(axis=1) & _is_linear(density, given))
    mean[linear] = answers.means(given[linear], wanted[linear], _linear_means)[:, columns]
    return found


def cell_p_values(density: Density, values: Matrix, threads: int = 1) -> Matrix:
    """(n_rows, n_columns), the chance of a cell at least as extreme, given its row's other cells."""
    check_rows(density, values)
    answers, own = answers_of(density, threads), values[:, : len(density.columns)]
    is_unseen = density.types.is_unseen(density.columns, own)
    p_values = np.where(is_unseen, unseen_chance(density), np.nan)

    def judge(rows: Indices, column: int, distribution: Distribution) -> None:
        p_values[rows, column] = distribution.p_values(values[rows, column])

    for is_own in np.eye(len(density.columns), len(density.inputs), dtype=np.bool_):
        wanted = (is_own & ~np.isnan(values))[:, : len(density.columns)] & ~is_unseen
        visit_blended(answers, np.where(is_own, np.nan, values), wanted, judge)
    return p_values


def _is_linear(density: Density, values: Matrix) -> Mask:
    """(n_rows,), where each blank is a sum of errors, and no known cell has a blank parent."""
    return np.asarray(~density.arrows.needed(values).any(axis=1) & (not density.types.by_name))


def _linear_means(solver: DensityEngines, values: Matrix, wanted: Mask) -> Matrix:
    """`values` with the `wanted` filled. A blank parent's mean stands for it, and so no draws are needed."""
    arrows, filled, n_columns = solver.density.arrows, values.copy(), wanted.shape[1]
    left = wanted | (arrows.needed(values, wanted)[:, :n_columns] & wanted.any(axis=1, keepdims=True))

    def estimate(rows: Indices, column: int, distribution: Distribution) -> None:
        filled[rows, column] = distribution.typical(False)

    while left.any():
        is_ready = left & ~(left @ arrows.mask()[:n_columns]) if arrows.parents else left
        Conditionals(solver, solver.latent(values)[0], solver.density.offsets(filled), estimate).visit(
            is_ready
        )
        left = left & ~is_ready
    return filled
