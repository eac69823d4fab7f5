"""A fitted density's scores and samples, in the table's own units.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks.
"""

from collections.abc import Callable

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference.base import Engine
from fmog_cli.inference.engines import engine_for
from fmog_cli.inference.shares import consecutive
from fmog_cli.model.density import Density
from fmog_cli.model.regression import Arrows

_FARTHEST = 1e100  # its square must not overflow
_LARGEST_COVARIATE = 1e120
_CELLS_AT_ONCE = 2**22  # bounds the stack of covariances that sampling factorises


class RowError(InputError):
    """A refusal of one row. A caller that knows where `row` came from puts that before the message."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def log_density(density: Density, values: Matrix, threads: int = 1) -> Vector:
    """The log density of each row's known cells, given its covariates."""
    rows, scores = checked_latent(density, values)
    for columns, engine in engines_of(density):
        scores += engine.log_density(rows[:, columns], threads)
    return scores


def sample(density: Density, n_rows: int, rng: np.random.Generator, given: Vector | None = None) -> Matrix:
    """Independent draws (n_rows, n_inputs) that agree with `given` (n_inputs,) wherever it is not NaN."""
    return sampler(density)(np.full(len(density.inputs), np.nan) if given is None else given, n_rows, rng)


def sampler(density: Density) -> Callable[[Vector, int, np.random.Generator], Matrix]:
    """`sample` as a function of (given, n_rows, rng), which keeps its factorisations between calls."""
    parts = engines_of(density)

    def draw(given: Vector, n_rows: int, rng: np.random.Generator) -> Matrix:
        latent = checked_latent(density, given[None])[0][0]
        rows = np.empty((n_rows, len(latent)))
        for columns, engine in parts:
            for at in consecutive(n_rows, _CELLS_AT_ONCE // len(columns) ** 2):
                rows[at, columns] = engine.sample(latent[columns], len(rows[at]), rng)
        return density.completed(np.tile(given, (n_rows, 1)), density.to_errors(rows))

    return draw


def engines_of(density: Density) -> list[tuple[list[int], Engine]]:
    """For each component, the positions of its columns and its engine."""
    parts = ((density.graph.positions(names), mixture) for names, mixture in density.components.items())
    return [(columns, engine_for(mixture, density.floor[columns])) for columns, mixture in parts]


def checked_latent(density: Density, values: Matrix) -> tuple[Matrix, Vector]:
    """`density.to_latent`, or a `RowError`."""
    if density.regression:
        check_regressors(density.regression.arrows, values)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        rows, log_jacobian = density.to_latent(values)
    known = ~np.isnan(values[:, : rows.shape[1]])
    for row, column in np.argwhere(known & ~(np.abs(rows) <= _FARTHEST))[:1]:
        raise RowError(
            f"The value {values[row, column]:g} in column {density.columns[column]!r} is over {_FARTHEST:g} "
            "standard deviations out, too far to use. Correct it.",
            int(row),
        )
    return rows, log_jacobian


def check_regressors(arrows: Arrows, values: Matrix) -> None:
    """Refuse a blank or absurd covariate, and a blank that has a known descendant."""
    blank, mask, n_vars = np.isnan(values), arrows.mask(), len(arrows.columns)
    for row, at in np.argwhere(blank[:, n_vars:])[:1]:
        raise RowError(
            f"The covariate {arrows.covariates[at]!r} is unknown, and the model has no distribution for it. "
            "Give it a value.",
            int(row),
        )
    for row, at in np.argwhere(np.abs(values[:, n_vars:]) > _LARGEST_COVARIATE)[:1]:
        raise RowError(f"The covariate {arrows.covariates[at]!r} is too large to use. Correct it.", int(row))
    for row, child in np.argwhere(~blank[:, :n_vars] & (blank @ mask))[:1]:
        parent = arrows.inputs[np.argmax(blank[row] & mask[:, child])]
        raise RowError(
            f"Column {parent!r} is unknown but its child {arrows.columns[child]!r} is known, and the model "
            "cannot reason against an arrow. Give both, or leave both unknown.",
            int(row),
        )
