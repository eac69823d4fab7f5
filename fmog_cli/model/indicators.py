"""The distribution Pi of the mixture indicators."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from fmog_cli.arrays import Indices, Vector


@dataclass(frozen=True)
class IndependentIndicators:
    """Pi(c) = prod_b weights[b][c_b], with one vector of weights for each block of columns."""

    weights: tuple[Vector, ...]

    def log_prior(self) -> Vector:
        """log Pi(c), (n_configs,)."""
        return reduce(lambda before, block: np.add.outer(before, np.log(block)).ravel(), self.weights, np.zeros(1))

    def sample(self, n_rows: int, rng: np.random.Generator) -> Indices:
        """Levels, (n_rows, n_blocks)."""
        return np.column_stack([rng.choice(len(block), size=n_rows, p=block) for block in self.weights])
