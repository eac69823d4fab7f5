"""What fixes the location and the scale of the coordinates of categories, whatever the other prior.

A level that has only one category would move off to infinity, so each mean is N(0, 1 / `_OF_MEANS`), where 0
gives the frequencies of the whole table. One threshold tells nothing of a scale, so such a coordinate's
variances are held near 1, which changes no probability.
"""

import numpy as np

from fmog_cli.model.cells import Cells
from fmog_cli.model.pool import Pool
from fmog_cli.objective.parameters import Parameters
from fmog_cli.objective.priors.base import Curvature, Prior, Term

_OF_MEANS = 0.3
_OF_LOG_VARIANCES = 10.0


class Anchored:
    def __init__(self, prior: Prior, parameters: Parameters, cells: Cells) -> None:
        has_scale = np.isfinite(cells.upper - cells.lower).any(axis=0)
        self.keeps_definite = prior.keeps_definite
        self._prior = prior
        self._is_variance = parameters.is_variance
        self._of_means = _OF_MEANS * cells.is_category[parameters.layout.column]
        self._of_variances = _OF_LOG_VARIANCES * (cells.is_category & ~has_scale)[parameters.layout.column]

    def evaluate(self, pool: Pool) -> Term:
        term, variances = self._prior.evaluate(pool), np.diag(pool.covariance)
        on_means, on_logs = self._of_means * pool.mean, self._of_variances * np.log(variances)
        return term._replace(
            value=term.value - float(on_means @ pool.mean + on_logs @ np.log(variances)) / 2,
            d_covariance=term.d_covariance - np.diag(on_logs / variances),
            d_mean=term.d_mean - on_means,
        )

    def curvature(self, pool: Pool) -> Curvature:
        curvature, diagonal = self._prior.curvature(pool), 0.0 * self._is_variance
        diagonal[self._is_variance] = self._of_variances / np.diag(pool.covariance) ** 2
        return Curvature(
            curvature.diagonal + diagonal, curvature.barrier, curvature.of_means + self._of_means
        )
