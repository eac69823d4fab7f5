"""A density with its engines, for rows in which each known cell has its regressors.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks. They are not checked.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.base import Engine
from fmog_cli.inference.engines import engine_for
from fmog_cli.model.cells import Cells
from fmog_cli.model.density import Density
from fmog_cli.parallel import consecutive

_CELLS_AT_ONCE = 2**22  # bounds the stack of covariances that sampling factorises
_MOMENT_DRAWS = 2000


@dataclass(frozen=True)
class DensityEngines:
    """`engines` has, for each independent group of coordinates, their positions and their engine."""

    density: Density
    engines: list[tuple[list[int], Engine]]
    threads: int = 1

    @classmethod
    def of(cls, density: Density, threads: int = 1) -> Self:
        parts = ((density.positions(names), mixture) for names, mixture in density.components.items())
        engines = [(own, engine_for(mixture, density.floor[own])) for own, mixture in parts]
        return cls(density, engines, threads)

    def latent(self, values: Matrix) -> tuple[Cells, Vector]:
        """z, and the log Jacobian."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return self.density.to_latent(self.density.errors(values))

    def log_density(self, values: Matrix) -> Vector:
        return self.latent_log_density(*self.latent(values))

    def latent_log_density(self, latent: Cells, log_jacobian: Vector) -> Vector:
        for own, engine in self.engines:
            log_jacobian = log_jacobian + engine.log_density(latent.columns(own), self.threads)
        return log_jacobian

    def sample(self, values: Matrix, n_draws: int, rng: np.random.Generator) -> Matrix:
        """(n_rows * n_draws, n_inputs): for each row in turn, draws that agree with its known cells."""
        errors = self._errors(self.latent(values)[0], n_draws, rng)
        return self.density.completed(np.repeat(values, n_draws, axis=0), errors)

    @cached_property
    def error_moments(self) -> tuple[Vector, Matrix]:
        """Roughly the errors' mean and covariance, from seeded draws."""
        unknown = Cells.of(np.full((1, len(self.density.floor)), np.nan))
        errors = self._errors(
            unknown, max(_MOMENT_DRAWS, 4 * len(self.density.floor)), np.random.default_rng(0)
        )
        return errors.mean(axis=0), np.atleast_2d(np.cov(errors.T))

    def _errors(self, latent: Cells, n_draws: int, rng: np.random.Generator) -> Matrix:
        drawn = np.zeros((len(latent), n_draws, len(self.density.floor)))
        for columns, engine in self.engines:
            own, most = latent.columns(columns), _CELLS_AT_ONCE // len(columns) ** 2
            unsettled = np.flatnonzero(own.is_blank.any(axis=1))
            for rows in (unsettled[at] for at in consecutive(len(unsettled), most // n_draws)):
                for draws in (np.arange(n_draws)[at] for at in consecutive(n_draws, most)):
                    found = engine.sample(own[rows], len(draws), rng)
                    drawn[rows[:, None, None], draws[:, None], columns] = found.reshape(
                        len(rows), len(draws), -1
                    )
        return self.density.to_errors(drawn.reshape(-1, len(self.density.floor)))
