"""A clique's levels, beside a fitted mixture of the columns B that follow it.

In a configuration c of B, let x = t_c * inv(Sigma^c) (z_B - mu^c), where t scales each entry. A level of the
clique y is the regression y = mean + G x + e, with G zero off the edges. Its covariance with B is then
G diag(t_c), which has the graph's zeros, and its own covariance is cov(e) + G Q G'. Every Sigma - D is
definite if cov(e) - D is, and if Q is no less than t_c inv(Sigma^c - D) t_c for any c.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.fitting.em.levels import SCALES
from fmog_cli.inference.dense.budgeted import DenseGaussians
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.indicators import Indicators, choose
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool

_DECIMALS = 9  # far finer than the floor, and short in a model file


@dataclass(frozen=True)
class Others:
    """B. Only those of its columns that are `near` the clique, by an edge, give a regressor."""

    mixture: Mixture | None
    near: Indices
    stretch: Vector  # t, (n_entries,)
    bound: Matrix  # Q, (n_near, n_near)
    to_x: Stack  # (n_configs, n_near, n_others + 1), from (z_B, 1)
    gaussians: DenseGaussians

    @classmethod
    def of(cls, mixture: Mixture | None, near: Indices, floor: Vector) -> Self:
        if not mixture:
            none = DenseGaussians(np.empty((1, 0, 1)), np.zeros(1))
            return cls(None, near, np.empty(0), np.empty((0, 0)), none.whiten, none)
        pool = mixture.pool
        picked = pool.layout.picked(levels := pool.layout.all_levels())
        precisions = np.linalg.inv(pool.gaussians(levels)[1] - np.diag(floor))
        totals = np.bincount(picked.ravel(), np.einsum("cii->ci", precisions).ravel())
        stretch = np.sqrt(np.bincount(picked.ravel()) / totals)
        t = stretch[picked[:, near], None]
        bound, *rest = precisions[:, near[:, None], near] * t * t.mT
        for precision in rest:
            excess, directions = np.linalg.eigh(precision - bound)
            bound = bound + directions * np.maximum(excess, 0) @ directions.T
        gaussians = DenseGaussians.of(mixture, levels)
        return cls(
            mixture, near, stretch, bound, t * gaussians.whiten.mT[:, near] @ gaussians.whiten, gaussians
        )

    def regressors(self, rows: Matrix, rng: np.random.Generator) -> tuple[Matrix, Indices]:
        """For rows (z_B, 1): E(x | z_B), and a draw of c."""
        x = rows @ self.to_x.mT
        if len(x) == 1:
            return x[0], np.zeros(len(rows), dtype=np.int64)
        posterior = softmax(self.gaussians.log_joint(rows[:, :-1]), axis=0)
        return np.einsum("cr,crx->rx", posterior, x), choose(posterior.T, rng.random(len(rows)))

    def whole(self, quadratics: Stack) -> Stack:
        """From `Levels.quadratics`, those of all the columns in (z, 1), by configuration, scale and level."""
        n_configs, n_near, width = self.to_x.shape
        size = quadratics.shape[1] - n_near - 1
        to_v = np.zeros((n_configs, 1, size + n_near + 1, size + width))
        to_v[:, 0, :size, :size], to_v[:, 0, size:-1, size:], to_v[:, 0, -1, -1] = np.eye(size), self.to_x, 1
        of_levels = to_v.mT @ quadratics @ to_v if self.mixture else quadratics[None]
        whole = np.concatenate([of_levels / scale for scale in SCALES], axis=1)
        whole[:, :, size:, size:] += (self.gaussians.whiten.mT @ self.gaussians.whiten)[:, None]
        return whole.reshape(-1, size + width, size + width)

    def led_by(self, log_weights: Vector, means: Matrix, slopes: Stack, covariances: Stack) -> Mixture:
        """The mixture of all the columns, with these levels of the clique."""
        blocks, means = covariances + slopes @ self.bound @ slopes.mT, np.round(means, _DECIMALS)
        blocks = np.round((blocks + blocks.mT) / 2, _DECIMALS)
        layout = Layout((means.shape[1],), (len(means),))
        if not self.mixture:
            covariance = Arrowhead(blocks, np.empty((means.size, 0)), np.empty((0, 0)))
            return Mixture(
                Pool.of_blocks(layout, means.ravel(), covariance), Indicators.independent([log_weights])
            )
        pool = self.mixture.pool
        border = np.zeros((means.size, pool.layout.n_vars))
        border[:, self.near] = slopes.reshape(means.size, -1)
        covariance = Arrowhead(blocks, border[:, pool.layout.column] * self.stretch, pool.covariance)
        layout = Layout(layout.sizes + pool.layout.sizes, layout.levels + pool.layout.levels)
        return Mixture(
            Pool.of_blocks(layout, np.append(means, pool.mean), covariance),
            Indicators.independent([log_weights, *self.mixture.indicators.log_weights]),
        )
