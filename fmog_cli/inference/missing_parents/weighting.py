"""Blank parents integrated out by weighing completions of their row.

p(known) = sum_k w_k, with w_k = p(known, completion k) / (n q(completion k)) for n draws from q. Where only
categories are blank, every completion is listed and the sum is exact. Otherwise the draws are Sobol' points,
the same for every row, so that no answer depends on the rows around it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.missing_parents.audit import record
from fmog_cli.inference.missing_parents.proposal import Proposal
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.parallel import consecutive

_DRAWS_FOR_ONE, _DRAWS_FOR_MORE = 1024, 4096  # blank columns
_PILOTS, _PILOT_DRAWS = 2, 256
_PICKS = 128  # the most samples that one set of completions gives
_CELLS_AT_ONCE = 2**20
_MARGIN = 1e-9  # keeps uniforms off 0 and 1


class Completions(NamedTuple):
    rows: Indices
    values: Stack  # (n_rows, n_completions, n_inputs)
    log_weights: Matrix  # (n_rows, n_completions)

    @property
    def weights(self) -> Matrix:
        """They sum to 1 in each row."""
        return np.asarray(softmax(self.log_weights, axis=1))


@dataclass(frozen=True)
class Weighting:
    """For rows in which the `columns` are blank, and `solver` could answer if they were not.

    The number of draws is divided by `economy`, a power of two.
    """

    solver: DensityEngines
    columns: Indices
    economy: int = 1

    @property
    def is_exact(self) -> bool:
        return self._listed is not None

    def log_density(self, values: Matrix) -> Vector:
        return np.concatenate([logsumexp(found.log_weights, axis=1) for found in self.completions(values)])

    def sample(self, values: Matrix, n_draws: int, rng: np.random.Generator) -> Matrix:
        """Completions picked by their weights, and the other blanks drawn given those."""
        n_sets = 1 if self.is_exact else -(-n_draws // _PICKS)
        n_picks, owners = -(-n_draws // n_sets), np.repeat(np.arange(len(values)), n_sets)
        picked = [
            own[rng.choice(len(own), n_picks, p=weights)]
            for found in self.completions(values[owners], rng.random((len(owners), len(self.columns))))
            for own, weights in zip(found.values, found.weights, strict=True)
        ]
        completed = np.reshape(picked, (len(values), -1, values.shape[1]))[:, :n_draws]
        return self.solver.sample(completed.reshape(-1, values.shape[1]), 1, rng)

    def completions(self, values: Matrix, shifts: Matrix | None = None) -> Iterator[Completions]:
        """For a few rows at a time. `shifts` (n_rows, n_columns) move the points round the unit cube."""
        n_draws = (_DRAWS_FOR_ONE if len(self.columns) == 1 else _DRAWS_FOR_MORE) // self.economy
        shifts = np.zeros((len(values), len(self.columns))) if shifts is None else shifts
        n_cells = values.shape[1] * (n_draws if self._listed is None else len(self._listed))
        for rows in (
            np.arange(len(values))[at] for at in consecutive(len(values), _CELLS_AT_ONCE // n_cells)
        ):
            if self._listed is None:
                found = Completions(rows, *self._drawn(values[rows], shifts[rows], n_draws))
                record(1 / np.sum(found.weights**2, axis=1))
                yield found
            else:
                completed = np.repeat(values[rows, None], len(self._listed), axis=1)
                completed[..., self.columns] = self._listed
                yield Completions(rows, completed, self._scores(completed))

    def _drawn(self, values: Matrix, shifts: Matrix, n_draws: int) -> tuple[Stack, Matrix]:
        proposal = Proposal.of(self.solver, values, self.columns)
        for size in (*[min(_PILOT_DRAWS, n_draws // 4)] * _PILOTS, n_draws):
            uniforms = np.clip((_points(len(self.columns), size) + shifts[:, None]) % 1, _MARGIN, 1 - _MARGIN)
            completed, log_chances, white = proposal.draw(uniforms)
            log_weights = self._scores(completed) - log_chances - np.log(size)
            proposal = proposal.adapted(completed, white, softmax(log_weights, axis=1))
        return completed, log_weights

    def _scores(self, completed: Stack) -> Matrix:
        return self.solver.log_density(completed.reshape(-1, completed.shape[2])).reshape(len(completed), -1)

    @cached_property
    def _listed(self) -> Indices | None:
        """Every completion, if they are all of categories and no more than would be drawn."""
        kinds = [self.solver.density.types[self.solver.density.columns[at]] for at in self.columns]
        codes = [kind.seen for kind in kinds if isinstance(kind, Categorical)]
        is_few = len(codes) == len(kinds) and prod(map(len, codes)) <= _DRAWS_FOR_MORE
        return np.array(list(product(*codes))) if is_few else None


@lru_cache(64)
def _points(n_columns: int, n_draws: int) -> Matrix:
    from scipy.stats import qmc  # which is slow to load, and few rows need

    return np.asarray(qmc.Sobol(n_columns, rng=0).random(n_draws))
