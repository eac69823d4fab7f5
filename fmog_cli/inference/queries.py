"""A fitted density's scores and samples, in the table's own units.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks. With `rules`, the
columns that those derive come after them.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference.missing_parents.routes import Router
from fmog_cli.inference.missing_parents.weighting import Audit
from fmog_cli.inference.obeying import Obeying
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.recording import Recording
from fmog_cli.model.density import Density
from fmog_cli.model.regression import Arrows
from fmog_cli.model.ruleset import RuleSet

_FARTHEST = 1e100  # its square must not overflow
_LARGEST_COVARIATE = 1e120
_ECONOMY = 8  # a round of a fit needs fewer draws than an answer does


class RowError(InputError):
    """A refusal of one row. A caller that knows where `row` came from puts that before the message."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def log_density(
    density: Density,
    values: Matrix,
    threads: int = 1,
    audit: Audit | None = None,
    rules: RuleSet | None = None,
) -> Vector:
    """The log density of each row's known cells, given its covariates. For intervals it is a probability."""
    check_rows(density, values)
    return Obeying.of(density, threads, audit, rules).log_density(values)


def sample(
    density: Density,
    n_rows: int,
    rng: np.random.Generator,
    given: Matrix | None = None,
    audit: Audit | None = None,
    rules: RuleSet | None = None,
    recordings: Mapping[str, Recording] = {},
) -> Matrix:
    """`n_rows` independent draws for each row of `given` in turn, which agree with its known cells."""
    given = np.full((1, len(density.inputs)), np.nan) if given is None else np.atleast_2d(given)
    check_rows(density, given, np.isnan(given[:, : len(density.columns)]))
    return replace(Obeying.of(density, 1, audit, rules), recordings=recordings).sample(given, n_rows, rng)


def draw_blank_parents(
    density: Density, values: Matrix, rng: np.random.Generator, threads: int = 1
) -> tuple[Matrix, Vector]:
    """`values` with each blank parent of a known cell drawn, and the log density of each row as it was."""
    router, drawn = Router(density, threads, economy=_ECONOMY), values.copy()
    is_needed = density.arrows.needed(values)
    rows = np.flatnonzero(is_needed.any(axis=1))
    drawn[rows] = router.sample(values[rows], 1, rng)[:, 0]
    return np.where(is_needed, drawn, values), router.log_density(values)


def check_rows(density: Density, values: Matrix, wanted: Mask | None = None) -> None:
    """Refuse a row that has no answer, for its known cells or for its `wanted` (n_rows, n_columns) blanks."""
    values = values[:, : len(density.inputs)]
    check_declared(density.arrows, values)
    if density.regression:
        check_regressors(density.regression.arrows, values, wanted)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        offsets = density.offsets(np.where(np.isnan(values), 0, values))
        errors = density.arrows.cells(values).map(lambda ends: ends - offsets)
        suspects = np.flatnonzero(
            (~errors.is_blank & ~_is_near(errors.map(density.scaling.apply))).any(axis=1)
        )
        latent = density.to_latent(errors[suspects])[0]  # a margin may bring them back
    for suspect, at in np.argwhere(~errors[suspects].is_blank & ~_is_near(latent))[:1]:
        row, column = suspects[suspect], density.types.owners(density.columns)[at]
        raise RowError(
            f"The value {values[row, column]:g} in column {density.columns[column]!r} is over {_FARTHEST:g} "
            "standard deviations out, too far to use. Correct it.",
            int(row),
        )


def _is_near(cells: Cells) -> Mask:
    return (cells.lower <= _FARTHEST) & (cells.upper >= -_FARTHEST)


def check_declared(arrows: Arrows, values: Matrix) -> None:
    """Refuse a number that its column's declared type rules out."""
    is_number = np.array([not arrows.types[name].categories for name in arrows.inputs])
    for row, at in np.argwhere(arrows.types.is_unseen(arrows.inputs, values) & is_number):
        name, value = arrows.inputs[at], values[row, at]
        if isinstance(kind := arrows.types[name], Continuous) and kind.is_declared:
            fault = (
                "is not a whole number"
                if kind.lower <= value <= kind.upper
                else f"is outside its bounds, {kind.wording}"
            )
            raise RowError(
                f"The value {value:.15g} in column {name!r} {fault}. Correct it, or the column's type.",
                int(row),
            )


def check_regressors(arrows: Arrows, values: Matrix, wanted: Mask | None = None) -> None:
    """Refuse an absurd covariate, and a blank one that a known cell or a `wanted` blank depends on."""
    n_vars = len(arrows.columns)
    for row, at in np.argwhere(arrows.needed(values, wanted)[:, n_vars:])[:1]:
        raise RowError(
            f"The covariate {arrows.covariates[at]!r} is unknown, and the model has no distribution for it. "
            "Give it a value or delete the row, or else fit again with the column modelled, as a parent.",
            int(row),
        )
    for row, at in np.argwhere(np.abs(values[:, n_vars:]) > _LARGEST_COVARIATE)[:1]:
        raise RowError(f"The covariate {arrows.covariates[at]!r} is too large to use. Correct it.", int(row))
