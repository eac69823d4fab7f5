"""The bootstrap: the model's parameters fitted again to rows, or whole groups, drawn with replacement.

The graph, the numbers of levels, the priors and the margins' knots stay as they are. So the copies of a row
reach no independence test and no held-out fold, either of which would take them for evidence.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Indices, Vector
from fmog_cli.errors import InputError
from fmog_cli.inference.quantities import Quantities
from fmog_cli.uncertainty.determinacy import Equations
from fmog_cli.uncertainty.estimators import Estimator

_AT_ONCE = 10  # resamples in one task of a worker


@dataclass(frozen=True)
class Bootstrap:
    """`groups` (n_rows,) are numbered from 0."""

    estimator: Estimator
    equations: Equations
    quantities: Quantities
    groups: Indices
    seed: int

    def replicates(self, n_resamples: int, jobs: int) -> Iterator[Vector | None]:
        """The quantities of each resample, with NaN for any that it leaves undetermined.

        A resample that has no fit gives None. `jobs` changes none of them.
        """
        shares = [range(n_resamples)[first : first + _AT_ONCE] for first in range(0, n_resamples, _AT_ONCE)]
        for found in Parallel(min(jobs, len(shares)), return_as="generator")(
            map(delayed(self._share), shares)
        ):
            yield from found

    def _share(self, numbers: range) -> list[Vector | None]:
        with threadpool_limits(1):
            return [self._replicate(np.random.default_rng([self.seed, number])) for number in numbers]

    def _replicate(self, rng: np.random.Generator) -> Vector | None:
        n_groups = self.groups.max() + 1
        times = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)
        rows = np.repeat(np.arange(len(self.groups)), times[self.groups])
        try:
            found = self.quantities(self.estimator.to_rows(rows, rng))
        except (ArithmeticError, np.linalg.LinAlgError, InputError):  # such as regressors made collinear
            return None
        if not np.isfinite(found).all():
            return None
        return np.where(self.equations.undetermined(self.quantities, rows), np.nan, found)
