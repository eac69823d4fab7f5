"""A fitted density: independent mixtures over groups of standardised columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import IndependentIndicators
from fmog_cli.model.pool import Pool


@dataclass(frozen=True)
class Mixture:
    """p(z) = sum_c Pi(c) N(z; mu^c, Sigma^c).

    After a budgeted fit, `kept` (n_kept, n_blocks) has the levels of the only configurations whose
    covariances are sure to be valid. The others are projected above the floor when they are used.
    """

    pool: Pool
    indicators: IndependentIndicators
    kept: Indices | None = None


@dataclass(frozen=True)
class Scaling:
    """z = (y - centre) / scale, with both (n_vars,)."""

    centre: Vector
    scale: Vector

    @classmethod
    def of(cls, values: Matrix) -> Self:
        """The z-scores of `values` (n_rows, n_vars), each column summed alone whatever its place."""
        columns = np.ascontiguousarray(values.T)
        return cls(columns.mean(axis=1), columns.std(axis=1))

    @property
    def log_jacobian(self) -> float:
        """log p(y) - log p(z)."""
        return -float(np.log(self.scale).sum())

    def apply(self, values: Matrix) -> Matrix:
        return (values - self.centre) / self.scale

    def undo(self, standardised: Matrix) -> Matrix:
        return standardised * self.scale + self.centre


@dataclass(frozen=True)
class Density:
    """p(y) = prod over components of their mixture's density at z, times the Jacobian of the scaling.

    `components` maps the columns of each connected component, in its pool's order, to their mixture.
    `floor` (n_vars,) is the variance floor of the standardised columns, in the order of `graph.nodes`.
    """

    graph: Graph
    scaling: Scaling
    floor: Vector
    components: dict[tuple[str, ...], Mixture]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.graph.nodes
