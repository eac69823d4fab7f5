"""Answers that average over the posterior's draws, if a density has any.

    p(blanks | known) = sum_d w_d p_d(blanks | known)        w_d in proportion to p_d(known)

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks. They are not checked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import softmax

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.missing_parents.routes import routes
from fmog_cli.model.density import Density
from fmog_cli.parallel import consecutive

Fill = Callable[[DensityEngines, Matrix, Mask], Matrix]

_CELLS_AT_ONCE = 2**23  # that all the draws' answers hold for some rows


@dataclass(frozen=True)
class Single:
    """The answers of one set of parameters."""

    solver: DensityEngines

    def log_density(self, values: Matrix) -> Vector:
        scores = np.empty(len(values))
        for rows, route in routes(self.solver, values):
            scores[rows] = route.log_density(values[rows])
        return scores

    def sample(self, values: Matrix, n_each: int, rng: np.random.Generator) -> Stack:
        """(n_rows, n_each, n_inputs)."""
        drawn = np.empty((len(values), n_each, values.shape[1]))
        for rows, route in routes(self.solver, values):
            drawn[rows] = route.sample(values[rows], n_each, rng).reshape(len(rows), *drawn.shape[1:])
        return drawn

    def means(self, values: Matrix, wanted: Mask, fill: Fill) -> Matrix:
        """`values`, in whose `wanted` blanks `fill` has put means."""
        return fill(self.solver, values, wanted)


@dataclass(frozen=True)
class Averaged:
    """The same answers, over the `draws`."""

    density: Density
    draws: Sequence[Single]

    def log_density(self, values: Matrix) -> Vector:
        total: Vector = reduce(np.logaddexp, (draw.log_density(values) for draw in self.draws))
        return total - float(np.log(len(self.draws)))

    def sample(self, values: Matrix, n_each: int, rng: np.random.Generator) -> Stack:
        drawn = np.empty((len(values), n_each, values.shape[1]))
        for rows in self.shares(np.arange(len(values))):
            counts = rng.multinomial(n_each, self.weights(values[rows]))
            for draw, own, ends in zip(self.draws, counts.T, counts.cumsum(axis=1).T, strict=True):
                for count in np.unique(own[own > 0]).tolist():
                    at, places = rows[own == count], ends[own == count, None] - np.arange(count, 0, -1)
                    drawn[at[:, None], places] = draw.sample(values[at], count, rng)
        return np.take_along_axis(drawn, rng.random(drawn.shape[:2]).argsort(axis=1)[:, :, None], axis=1)

    def means(self, values: Matrix, wanted: Mask, fill: Fill) -> Matrix:
        filled = values.copy()
        for rows in self.shares(np.flatnonzero(wanted.any(axis=1))):
            pairs = zip(self.draws, self.weights(values[rows]).T, strict=True)
            filled[rows] = sum(w[:, None] * draw.means(values[rows], wanted[rows], fill) for draw, w in pairs)
        return np.where(np.isnan(values), filled, values)

    def weights(self, values: Matrix) -> Matrix:
        """(n_rows, n_draws)."""
        return softmax(np.column_stack([draw.log_density(values) for draw in self.draws]), axis=1)

    def shares(self, rows: Indices, cells_each: int = 1) -> list[Indices]:
        """Runs of the `rows` that are few enough for all the draws' answers to be held."""
        return [rows[at] for at in consecutive(len(rows), _CELLS_AT_ONCE // (cells_each * len(self.draws)))]


def answers_of(density: Density, threads: int = 1) -> Single | Averaged:
    if density.draws is None:
        return Single(DensityEngines.of(density, threads))
    return Averaged(density, [Single(DensityEngines.of(draw, threads)) for draw in density.draws.averaged()])


def one_draw(density: Density, rng: np.random.Generator) -> Density:
    """For one imputation, all of whose rows must share their parameters."""
    return density.draws[int(rng.integers(len(density.draws)))] if density.draws else density
