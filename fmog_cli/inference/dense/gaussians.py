"""Inference over a list of configurations, each with a factorisation of its own.

The tree is faster, but it visits every configuration and never forms their moments. EM needs the moments,
and a budget needs to leave most configurations out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.model.mixture import Mixture
from fmog_cli.parallel import consecutive

MAX_LISTED = 2**14

_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class DenseGaussians:
    """Pi(c) N(y; mu^c, Sigma^c) = exp(log_heights[c] - |whiten[c] (y, 1)|^2 / 2) for each listed c."""

    whiten: Stack  # (n_configs, n_vars, n_vars + 1)
    log_heights: Vector  # (n_configs,)

    @classmethod
    def of(cls, mixture: Mixture, levels: Indices, covariances: Stack | None = None) -> Self:
        """The configurations in the rows of `levels`, with the pool's covariances unless others are given."""
        means, own = mixture.pool.gaussians(levels)
        inverse = np.linalg.inv(np.linalg.cholesky(own if covariances is None else covariances))
        log_norms = np.log(np.einsum("cii->ci", inverse) / np.sqrt(2 * np.pi)).sum(axis=1)
        whiten = np.concatenate([inverse, -inverse @ means[:, :, None]], axis=2)
        return cls(whiten, mixture.indicators.log_prior_of(levels) + log_norms)

    def log_joint(self, rows: Matrix) -> Matrix:
        """(n_configs, n_rows)."""
        return np.concatenate([log_joint for _, log_joint in self._batches(rows)], axis=1)

    def expect(self, rows: Matrix) -> tuple[float, Stack]:
        """The E-step: the log-likelihood, and the moments sum_y q(c | y) (y, 1)(y, 1)' of each c."""
        n_configs, _, size = self.whiten.shape
        total, moments = 0.0, np.zeros((n_configs, size * size))
        for batch, log_joint in self._batches(rows):
            peak = log_joint.max(axis=0)
            resp = np.exp(np.maximum(log_joint - peak, -200))  # clear of the slow subnormal numbers
            sums = resp.sum(axis=0)
            total += float(np.sum(peak + np.log(sums)))
            moments += resp / sums @ (batch[:, :, None] * batch[:, None, :]).reshape(len(batch), -1)
        return total, moments.reshape(n_configs, size, size)

    def _batches(self, rows: Matrix) -> Iterator[tuple[Matrix, Matrix]]:
        """Some rows with a 1 appended, and their log joint densities (n_configs, n_rows)."""
        n_configs, n_vars, size = self.whiten.shape
        for at in consecutive(len(rows), _CELLS_AT_ONCE // (size * max(n_configs, size))):
            batch = np.pad(rows[at], ((0, 0), (0, 1)), constant_values=1)
            white = (self.whiten.reshape(-1, size) @ batch.T).reshape(n_configs, n_vars, -1)
            yield batch, self.log_heights[:, None] - np.einsum("cir,cir->cr", white, white) / 2
