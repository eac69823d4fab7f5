"""The mixture of one connected component, and how its configurations are summed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.pool import Pool

MAX_LISTED = 2**14  # configurations that are factorised one by one


@dataclass(frozen=True)
class Exact:
    """Every configuration is valid, and all are summed."""


@dataclass(frozen=True)
class Budgeted:
    """Only the configurations in `kept` (n_kept, n_blocks) are sure to be valid. The rest are projected."""

    kept: Indices


@dataclass(frozen=True)
class Particles:
    """Answers are estimated from `n_particles`, and the pool is positive definite as a whole."""

    n_particles: int


@dataclass(frozen=True)
class Sourced:
    """The mixture gives only the other columns, given those of independent `parts` with their own."""

    parts: tuple[tuple[list[int], "Mixture"], ...]

    def marginal(self, columns: Sequence[int]) -> Self:
        parts = (
            ([columns.index(at[place]) for place in kept], part.marginal(kept))
            for at, part in self.parts
            if (kept := [place for place, column in enumerate(at) if column in columns])
        )
        return type(self)(tuple(parts))


@dataclass(frozen=True)
class Mixture:
    """p(z) = sum_c Pi(c) N(z; mu^c, Sigma^c)."""

    pool: Pool
    indicators: Indicators
    inference: Exact | Budgeted | Particles | Sourced = field(default_factory=Exact)

    def marginal(self, columns: Sequence[int]) -> Self:
        """The same model on the entries of `columns`, which are in rising order and few enough to sum."""
        pool, blocks = self.pool.marginal(columns), np.unique(self.pool.layout.block[columns]).tolist()
        inference: Exact | Budgeted | Sourced = Exact()
        if isinstance(self.inference, Budgeted):
            inference = Budgeted(pool.layout.all_levels())
        elif isinstance(self.inference, Sourced):
            inference = self.inference.marginal(columns)
        return type(self)(pool, self.indicators.marginal(blocks), inference)
