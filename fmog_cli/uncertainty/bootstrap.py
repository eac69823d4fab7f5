"""The bootstrap: the model fitted again, with the weights that drawing rows, or whole groups, gives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed, parallel_config

from fmog_cli.arrays import Indices, Vector
from fmog_cli.errors import InputError
from fmog_cli.fitting.refit import refit
from fmog_cli.inference.quantities import Quantities
from fmog_cli.model.rows import Rows
from fmog_cli.spec.record import FittedModel
from fmog_cli.uncertainty.determinacy import Equations

_AT_ONCE = 10  # resamples in one task of a worker


@dataclass(frozen=True)
class Bootstrap:
    """`groups` (n_rows,) are numbered from 0."""

    model: FittedModel
    rows: Rows
    equations: Equations
    quantities: Quantities
    groups: Indices
    seed: int

    def replicates(self, n_resamples: int, jobs: int) -> Iterator[Vector | None]:
        """The quantities of each resample, with NaN for any that it leaves undetermined.

        A resample that has no fit gives None. `jobs` changes none of them.
        """
        with parallel_config("loky", inner_max_num_threads=1):  # BLAS threads could change the last bits
            workers = Parallel(min(jobs, n_resamples // _AT_ONCE), batch_size=_AT_ONCE, return_as="generator")
        streams = (np.random.default_rng([self.seed, number]) for number in range(n_resamples))
        yield from workers(map(delayed(self._replicate), streams))

    def _weights(self, rng: np.random.Generator) -> Vector:
        rows, n_groups = self.rows, self.groups.max() + 1
        if rows.is_weighted and not rows.is_survey and rows.groups is None:  # each individual is drawn alone
            return rng.multinomial(rows.count, rows.weights / rows.size).astype(np.float64)
        return (
            rows.weights * np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)[self.groups]
        )

    def _replicate(self, rng: np.random.Generator) -> Vector | None:
        weights = self._weights(rng)
        try:
            replicate = self.quantities(
                refit(self.model, replace(self.rows, weights=weights), rng, as_member=True).density
            )
        except (ArithmeticError, np.linalg.LinAlgError, InputError):  # such as regressors made collinear
            return None
        if not np.isfinite(replicate).all():
            return None
        return np.where(
            self.equations.undetermined(self.quantities, np.flatnonzero(weights)), np.nan, replicate
        )
