"""Answers that average over a list of densities, such as a posterior's draws.

    p(blanks | known) = sum_d w_d p_d(blanks | known)        w_d in proportion to p_d(known)

`values` and `wanted` are as `DensityEngines` takes them, but any parent may be blank.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy.special import softmax

from fmog_cli.arrays import Indices, Mask, Matrix, Stack, Vector
from fmog_cli.inference.distributions import Conditional, Distribution, mixed
from fmog_cli.inference.missing_parents.routes import Router
from fmog_cli.inference.missing_parents.weighting import MOST_DRAWS, Audit
from fmog_cli.model.density import Density
from fmog_cli.model.draws import MOST_AVERAGED, evenly
from fmog_cli.parallel import consecutive

_CELLS_AT_ONCE = 2**23  # that all the members' answers hold for some rows


class Average:
    """Over the density's draws, of which it needs only a sequence. Without any, it is its own one member."""

    def __init__(self, density: Density, threads: int = 1, audit: Audit | None = None) -> None:
        self._density = density
        draws = density.draws or [density]
        self._members = [Router(draws[at], threads, audit) for at in evenly(len(draws), MOST_AVERAGED)]

    def log_density(self, values: Matrix) -> Vector:
        total: Vector = reduce(np.logaddexp, (member.log_density(values) for member in self._members))
        return total - float(np.log(len(self._members)))

    def sample(self, values: Matrix, n_each: int, rng: np.random.Generator) -> Stack:
        """(n_rows, n_each, n_inputs)."""
        if len(self._members) == 1:
            return self._members[0].sample(values, n_each, rng)
        drawn = np.empty((len(values), n_each, values.shape[1]))
        for rows, weights in self._weighed(values, np.arange(len(values))):
            counts = rng.multinomial(n_each, weights)
            for member, its, ends in zip(self._members, counts.T, counts.cumsum(axis=1).T, strict=True):
                for count in np.unique(its[its > 0]).tolist():
                    at, places = rows[its == count], ends[its == count, None] - np.arange(count, 0, -1)
                    drawn[at[:, None], places] = member.sample(values[at], count, rng)
        return np.take_along_axis(drawn, rng.random(drawn.shape[:2]).argsort(axis=1)[:, :, None], axis=1)

    def conditionals(self, values: Matrix, wanted: Mask) -> Iterator[Conditional]:
        if len(self._members) == 1:
            yield from self._members[0].conditionals(values, wanted)
            return
        density = self._density
        n_terms = max(most_configs(density), MOST_DRAWS * bool(density.arrows.needed(values, wanted).any()))
        cells_each = n_terms * int(wanted.sum(axis=1).max(initial=1))
        for rows, weights in self._weighed(values, np.flatnonzero(wanted.any(axis=1)), cells_each):
            parts = defaultdict[int, list[tuple[Indices, Distribution]]](list)
            firsts, is_drawn = (wanted[rows].cumsum(axis=0) - 1) * len(self._members), wanted[rows] & False
            for number, member in enumerate(self._members):
                for at, column, distribution, drew in member.conditionals(values[rows], wanted[rows]):
                    parts[column].append((firsts[at, column] + number, distribution))
                    is_drawn[at, column] = drew
            for column, of_members in parts.items():
                at, kind = wanted[rows, column], density.types[density.columns[column]]
                yield Conditional(
                    rows[at], column, mixed(kind, weights[at], of_members), is_drawn[at, column]
                )

    def linear_means(self, values: Matrix) -> Matrix:
        filled = np.zeros_like(values)
        for rows, weights in self._weighed(values, np.arange(len(values))):
            for member, weight in zip(self._members, weights.T, strict=True):
                filled[rows] += weight[:, None] * member.engines.linear_means(values[rows])
        return np.where(np.isnan(values), filled, values)

    def _weighed(
        self, values: Matrix, rows: Indices, cells_each: int = 1
    ) -> Iterator[tuple[Indices, Matrix]]:
        """So few `rows` at a time that all the members' answers can be held, and (n_rows, n_members)."""
        members = self._members
        for run in consecutive(len(rows), _CELLS_AT_ONCE // (cells_each * len(members))):
            at = rows[run]
            scores = [one.log_density(values[at]) for one in members] if members[1:] else [0.0 * at]
            yield at, softmax(np.column_stack(scores), axis=1)


def most_configs(density: Density) -> int:
    return max(mixture.pool.layout.n_configs for mixture in density.components.values())


def one_draw(density: Density, rng: np.random.Generator) -> Density:
    """For one imputation, all of whose rows must share their parameters."""
    return density.draws[int(rng.integers(len(density.draws)))] if density.draws else density
