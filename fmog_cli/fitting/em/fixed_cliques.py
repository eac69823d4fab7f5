"""The other cliques B, held as a plain fit left them, as regressors for the leading clique.

In a configuration c of B, let x = t_c * inv(Sigma^c) (z_B - mu^c), where t scales each entry. A level of the
leading clique y is the regression y = mean + G x + e, with G zero off the edges. Its covariance with B is
then G diag(t_c), which has the graph's zeros, and its own covariance is cov(e) + G Q G'. Every Sigma - D is
definite if cov(e) - D is, and if Q is no less than t_c inv(Sigma^c - D) t_c for any c.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.fitting.em.levels import SCALES, Levels
from fmog_cli.inference.dense.budgeted import DenseGaussians
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool

_DECIMALS = 9  # far finer than the floor, and short in a model file


@dataclass(frozen=True)
class FixedCliques:
    plain: Mixture
    joined: Mask  # (size, n_others), the edges between the leading clique and B
    stretch: Vector  # t, (n_other_entries,)
    bound: Matrix  # Q, (n_others, n_others)

    @classmethod
    def of(cls, plain: Mixture, adjacency: Mask, floor: Vector) -> Self:
        size = plain.pool.layout.sizes[0]
        if size == len(floor):
            return cls(plain, adjacency[:, size:], np.empty(0), np.empty((0, 0)))
        pool = _others(plain).pool.minus_diagonal(floor[size:])
        picked = pool.layout.picked(levels := pool.layout.all_levels())
        precisions = np.linalg.inv(pool.gaussians(levels)[1])
        totals = np.bincount(picked.ravel(), np.einsum("cii->ci", precisions).ravel())
        stretch = np.sqrt(np.bincount(picked.ravel()) / totals)
        bound, *rest = precisions * stretch[picked][:, :, None] * stretch[picked][:, None, :]
        for precision in rest:
            excess, directions = np.linalg.eigh(precision - bound)
            bound = bound + directions * np.maximum(excess, 0) @ directions.T
        return cls(plain, adjacency[:size, size:], stretch, bound)

    def regressors(self, rows: Matrix) -> Matrix:
        """E(x | z_B), (n_rows, n_others), for complete rows of all the columns."""
        rows = rows[:, len(self.joined) :]
        if not rows.size:
            return rows
        others, x = _others(self.plain), np.zeros(rows.shape)
        levels = others.pool.layout.all_levels()
        posterior = softmax(DenseGaussians.of(others, levels).log_joint(rows), axis=0)
        stretches = self.stretch[others.pool.layout.picked(levels)]
        for weights, t, mean, covariance in zip(
            posterior, stretches, *others.pool.gaussians(levels), strict=True
        ):
            x += weights[:, None] * ((rows - mean) @ (np.linalg.inv(covariance) * t))
        return x

    def mixture(self, levels: Levels) -> Mixture:
        """The whole component's, with a level of the leading clique for each scale of each of `levels`."""
        pool, size, n_scales = self.plain.pool, len(self.joined), len(SCALES)
        end = pool.layout.leading_entries.size
        explained = levels.slopes @ self.bound @ levels.slopes.mT
        blocks = np.concatenate([scale * levels.covariances + explained for scale in SCALES])
        border = levels.slopes[:, :, pool.layout.column[end:] - size] * self.stretch
        covariance = Arrowhead(
            np.round((blocks + blocks.mT) / 2, _DECIMALS),
            np.tile(np.concatenate(border), (n_scales, 1)),
            pool.blocks.corner,
        )
        mean = np.append(np.tile(np.round(levels.means, _DECIMALS).ravel(), n_scales), pool.mean[end:])
        return Mixture(
            Pool.of_blocks(pool.layout.led_by(len(blocks)), mean, covariance),
            Indicators.independent([np.log(levels.weights).ravel(), *self.plain.indicators.log_weights[1:]]),
        )


def _others(mixture: Mixture) -> Mixture:
    layout = mixture.pool.layout
    return mixture.marginal(list(range(layout.sizes[0], layout.n_vars)))
