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
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.continuous import Continuous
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
    """The log density of each row's known cells, given its covariates. For intervals it is a probability.

    A cell that no draw could be, such as a new category, has the probability of half a training row.
    """
    n_surprises = density.types.is_surprise(density.columns, values[:, : len(density.columns)]).sum(axis=1)
    scores = latent_log_density(density, *checked_latent(density, values), threads)
    return scores + n_surprises * np.log(surprise_chance(density)) if n_surprises.any() else scores


def latent_log_density(density: Density, latent: Cells, log_jacobian: Vector, threads: int = 1) -> Vector:
    for columns, engine in engines_of(density):
        log_jacobian = log_jacobian + engine.log_density(latent.columns(columns), threads)
    return log_jacobian


def surprise_chance(density: Density) -> float:
    return 0.5 / max(density.types.n_rows, 1)


def sample(density: Density, n_rows: int, rng: np.random.Generator, given: Matrix | None = None) -> Matrix:
    """`n_rows` independent draws for each row of `given` in turn, which agree with its known cells."""
    given = np.full(len(density.inputs), np.nan) if given is None else given
    return sampler(density)(np.atleast_2d(given), n_rows, rng)


def sampler(density: Density) -> Callable[[Matrix, int, np.random.Generator], Matrix]:
    """`sample` as a function of (given, n_rows, rng), which keeps its engines between calls."""
    parts = engines_of(density)

    def draw(given: Matrix, n_draws: int, rng: np.random.Generator) -> Matrix:
        latent = checked_latent(density, given)[0]
        drawn = np.zeros((len(given), n_draws, len(density.floor)))
        for columns, engine in parts:
            own, most = latent.columns(columns), _CELLS_AT_ONCE // len(columns) ** 2
            unsettled = np.flatnonzero(own.is_blank.any(axis=1))
            for rows in (unsettled[at] for at in consecutive(len(unsettled), most // n_draws)):
                for draws in (np.arange(n_draws)[at] for at in consecutive(n_draws, most)):
                    found = engine.sample(own[rows], len(draws), rng)
                    drawn[rows[:, None, None], draws[:, None], columns] = found.reshape(
                        len(rows), len(draws), -1
                    )
        errors = density.to_errors(drawn.reshape(-1, len(density.floor)))
        return density.completed(np.repeat(given, n_draws, axis=0), errors)

    return draw


def engines_of(density: Density) -> list[tuple[list[int], Engine]]:
    """For each component, the positions of its coordinates and its engine."""
    parts = ((density.positions(names), mixture) for names, mixture in density.components.items())
    return [(columns, engine_for(mixture, density.floor[columns])) for columns, mixture in parts]


def checked_latent(density: Density, values: Matrix) -> tuple[Cells, Vector]:
    """z and the log Jacobian, or a `RowError`."""
    check_declared(density.arrows, values)
    if density.regression:
        check_regressors(density.regression.arrows, values)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        errors = density.errors(values)
        latent, log_jacobian = density.to_latent(errors)
    is_near = (latent.lower <= _FARTHEST) & (latent.upper >= -_FARTHEST)
    for row, at in np.argwhere(~errors.is_blank & ~is_near)[:1]:
        column = density.types.owners(density.columns)[at]
        raise RowError(
            f"The value {values[row, column]:g} in column {density.columns[column]!r} is over {_FARTHEST:g} "
            "standard deviations out, too far to use. Correct it.",
            int(row),
        )
    return latent, log_jacobian


def check_declared(arrows: Arrows, values: Matrix) -> None:
    """Refuse a number that its column's declared type rules out."""
    for row, at in np.argwhere(arrows.types.is_surprise(arrows.inputs, values)):
        name, value = arrows.inputs[at], values[row, at]
        if isinstance(kind := arrows.types[name], Continuous) and kind.is_declared:
            fault = (
                "is not a whole number"
                if kind.lower <= value <= kind.upper
                else f"is outside its bounds, {kind.lower:g} to {kind.upper:g}"
            )
            raise RowError(
                f"The value {value:.15g} in column {name!r} {fault}. Correct it, or the column's type.",
                int(row),
            )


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
