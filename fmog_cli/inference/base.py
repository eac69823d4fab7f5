"""What every inference engine answers. `engines.engine_for` chooses among them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector


class Marginals(NamedTuple):
    """Each of the m blanks of a row is a mixture of Gaussians. All are (n_gaussians, n_rows, m)."""

    weights: Stack
    means: Stack
    sds: Stack


Visitor = Callable[[Indices, Marginals], None]


class Engine(Protocol):
    """Answers for one mixture. Rows are (n_rows, n_vars), NaN at blanks. Threads never change an answer."""

    def log_density(self, rows: Matrix, threads: int = 1) -> Vector:
        """The log density of each row's known cells."""

    def conditionals(self, rows: Matrix, visit: Visitor, threads: int = 1) -> None:
        """Hand `visit` the positions of a few rows at a time, and the distributions of their blanks."""

    def sample(self, row: Vector, n_rows: int, rng: np.random.Generator) -> Matrix:
        """Copies of `row` (n_vars,), with the blanks drawn given the rest."""
