"""What every inference engine answers. `density_engines.engine_for` chooses among them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.model.cells import Cells


class Marginals(NamedTuple):
    """Each of the m blanks of a row is a mixture of Gaussians. All are (n_gaussians, n_rows, m)."""

    weights: Stack
    means: Stack
    sds: Stack


@dataclass(frozen=True)
class Gradient:
    """A function f of a pool, and its gradient: df = mean . d mu + tr(covariance dM).

    `leaves` (n_configs,) is its gradient in what weighs the configurations, and `rows` (n_rows, n_vars) its
    gradient in the rows, with 0 at blanks.
    """

    value: float
    mean: Vector
    covariance: Matrix
    leaves: Vector
    rows: Matrix


class Engine(Protocol):
    """Answers for one mixture. Threads never change an answer."""

    def log_density(self, cells: Cells, threads: int = 1) -> Vector:
        """The log of the density of each row's points, times the probability of its intervals."""

    def conditionals(self, cells: Cells) -> Iterator[tuple[Indices, Marginals]]:
        """The positions of a few rows at a time, and the distributions of their blanks."""

    def sample(self, cells: Cells, n_draws: int, rng: np.random.Generator) -> Matrix:
        """(n_rows * n_draws, n_vars): for each row in turn, draws that agree with its cells."""
