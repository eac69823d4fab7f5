"""The distribution Pi of the mixture indicators."""

from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Indices, Vector


@dataclass(frozen=True)
class IndependentIndicators:
    """log Pi(c) = sum_b log_weights[b][c_b], with one distribution over levels for each block of columns."""

    log_weights: tuple[Vector, ...]

    def log_prior(self) -> Vector:
        """log Pi(c), (n_configs,)."""
        log_prior = np.zeros(1)
        for block in reversed(self.log_weights):
            log_prior = np.add.outer(block, log_prior).ravel()
        return log_prior

    def log_prior_of(self, levels: Indices) -> Vector:
        """log Pi(c) for each row of `levels` (n_configs, n_blocks)."""
        log_prior: Vector = np.sum(
            [b[level] for b, level in zip(self.log_weights, levels.T, strict=True)], axis=0
        )
        return log_prior

    def sample(self, n_rows: int, rng: np.random.Generator) -> Indices:
        """Levels, (n_rows, n_blocks)."""
        return np.column_stack([rng.choice(len(b), size=n_rows, p=np.exp(b)) for b in self.log_weights])
