"""Blank parents integrated out by weighing completions of their row.

p(known) = sum_k w_k, with w_k = p(known, completion k) / (n q(completion k)) for n draws from q. Where only
categories are blank, every completion is listed and the sum is exact. Otherwise the draws are Sobol' points,
the same for every row, so that no answer depends on the rows around it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.distributions import Conditional, empirical, mixed
from fmog_cli.inference.missing_parents.proposal import Proposal
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.parallel import consecutive

Audit = list[Vector]  # gets the effective number of draws behind each answer that has any

MOST_DRAWS = 4096

_DRAWS_FOR_ONE = 1024  # blank column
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
    """Answers as `engines` would, for rows in which the `columns` are blank.

    `error_moments` gives those of the density. The number of draws is divided by `economy`, a power of two.
    """

    engines: DensityEngines
    error_moments: Callable[[], tuple[Vector, Matrix]]
    audit: Audit
    economy: int
    columns: Indices

    def log_density(self, values: Matrix) -> Vector:
        return np.concatenate([logsumexp(some.log_weights, axis=1) for some in self._completions(values)])

    def sample(self, values: Matrix, n_draws: int, rng: np.random.Generator) -> Matrix:
        """Completions picked by their weights, and the other blanks drawn given those."""
        n_sets = 1 if self._listed is not None else -(-n_draws // _PICKS)
        n_picks, owners = -(-n_draws // n_sets), np.repeat(np.arange(len(values)), n_sets)
        picked = [
            completions[rng.choice(len(weights), n_picks, p=weights)]
            for some in self._completions(values[owners], rng.random((len(owners), len(self.columns))))
            for completions, weights in zip(some.values, some.weights, strict=True)
        ]
        completed = np.reshape(picked, (len(values), -1, values.shape[1]))[:, :n_draws]
        return self.engines.sample(completed.reshape(-1, values.shape[1]), 1, rng)

    def conditionals(self, values: Matrix, wanted: Mask) -> Iterator[Conditional]:
        """One column is `wanted`. It is drawn too, unless it is a number and the completions are listed."""
        density, column = self.engines.density, int(wanted[0].argmax())
        kind = density.types[density.columns[column]]
        if self._listed is not None and not kind.categories:
            for some in self._completions(values):
                flat = some.values.reshape(-1, values.shape[1])
                parts = self.engines.conditionals(flat, np.tile(wanted[0], (len(flat), 1)))
                blend = mixed(kind, some.weights, [(part.rows, part.distribution) for part in parts])
                yield Conditional(some.rows, column, blend)
            return
        wider = replace(self, columns=np.union1d(self.columns, [column]))
        is_drawn = wider._listed is None
        is_forward = ~density.arrows.needed(values).any(axis=1) & is_drawn
        for row in np.flatnonzero(is_forward)[:, None]:  # plain draws need no weights, and share one seed
            drawn = self.engines.sample(values[row], MOST_DRAWS, np.random.default_rng(0))[None, :, column]
            self.audit.append(np.array([MOST_DRAWS], dtype=np.float64))
            yield Conditional(row, column, empirical(kind, np.full(drawn.shape, 1 / MOST_DRAWS), drawn), True)
        rest = np.flatnonzero(~is_forward)
        for some in wider._completions(values[rest]):
            distribution = empirical(kind, some.weights, some.values[..., column])
            yield Conditional(rest[some.rows], column, distribution, is_drawn)

    def _completions(self, values: Matrix, shifts: Matrix | None = None) -> Iterator[Completions]:
        """For a few rows at a time. `shifts` (n_rows, n_columns) move the points round the unit cube."""
        n_draws = (_DRAWS_FOR_ONE if len(self.columns) == 1 else MOST_DRAWS) // self.economy
        shifts = np.zeros((len(values), len(self.columns))) if shifts is None else shifts
        n_cells = values.shape[1] * (n_draws if self._listed is None else len(self._listed))
        for at in consecutive(len(values), _CELLS_AT_ONCE // n_cells):
            rows = np.arange(len(values))[at]
            if self._listed is None:
                some = Completions(rows, *self._drawn(values[rows], shifts[rows], n_draws))
                self.audit.append(1 / np.sum(some.weights**2, axis=1))
                yield some
            else:
                completed = np.repeat(values[rows, None], len(self._listed), axis=1)
                completed[..., self.columns] = self._listed
                yield Completions(rows, completed, self._scores(completed))

    def _drawn(self, values: Matrix, shifts: Matrix, n_draws: int) -> tuple[Stack, Matrix]:
        proposal = Proposal.of(self.engines.density, self.error_moments(), values, self.columns)
        for size in (*[min(_PILOT_DRAWS, n_draws // 4)] * _PILOTS, n_draws):
            uniforms = np.clip((_points(len(self.columns), size) + shifts[:, None]) % 1, _MARGIN, 1 - _MARGIN)
            completed, log_chances, white = proposal.draw(uniforms)
            log_weights = self._scores(completed) - log_chances - np.log(size)
            proposal = proposal.adapted(completed, white, softmax(log_weights, axis=1))
        return completed, log_weights

    def _scores(self, completed: Stack) -> Matrix:
        return self.engines.log_density(completed.reshape(-1, completed.shape[2])).reshape(len(completed), -1)

    @cached_property
    def _listed(self) -> Indices | None:
        """Every completion, if they are all of categories and no more than would be drawn."""
        kinds = [self.engines.density.types[self.engines.density.columns[at]] for at in self.columns]
        codes = [kind.seen for kind in kinds if isinstance(kind, Categorical)]
        is_few = len(codes) == len(kinds) and prod(map(len, codes)) <= MOST_DRAWS
        return np.array(list(product(*codes))) if is_few else None


@lru_cache(64)
def _points(n_columns: int, n_draws: int) -> Matrix:
    from scipy.stats import qmc  # which is slow to load, and few rows need

    return np.asarray(qmc.Sobol(n_columns, rng=0).random(n_draws))
