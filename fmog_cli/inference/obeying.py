"""A density's answers under the exact rules of its table.

    p(row) = sum_c w_c p(inputs of c)        over the row's completions c, with their weights w_c

Nearly every row has one completion. Where sources are drawn, that is importance sampling from the density
given the row's other cells. `values` and `wanted` have the columns `rules.names`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.inference.average import Average
from fmog_cli.inference.distributions import Conditional, Distribution, empirical, mixed
from fmog_cli.inference.missing_parents.weighting import Audit
from fmog_cli.model.columns.recording import Recording
from fmog_cli.model.density import Density
from fmog_cli.model.ruleset import Completions, RuleSet

_DRAWS, _DRAWS_FOR_EACH = 400, 10  # of a row's sources, at least, and for each draw that is asked for
_SHUNNED = 30.0  # nats, for a completion that obeyed only until it was rounded


@dataclass(frozen=True)
class Obeying:
    average: Average
    rules: RuleSet
    recordings: Mapping[str, Recording] = field(default_factory=dict)

    @classmethod
    def of(cls, density: Density, threads: int, audit: Audit | None, rules: RuleSet | None) -> Self:
        return cls(Average(density, threads, audit), rules or RuleSet(density.arrows))

    def log_density(self, values: Matrix) -> Vector:
        if not self.rules.rules:
            return self.average.log_density(values)
        ways = self._completions(values, None, np.random.default_rng(0))
        scores = ways.log_weights + self.average.log_density(self.rules.inputs(ways.values))
        return np.logaddexp.reduceat(scores, np.searchsorted(ways.owners, np.arange(len(values))))

    def sample(self, values: Matrix, n_each: int, rng: np.random.Generator) -> Matrix:
        """(n_rows * n_each, n_names). Sources are recorded before anything is derived from them."""
        if not self.rules.rules:
            return self._drawn(values, n_each, rng)
        ways = self._completions(values, None, rng, max(_DRAWS, _DRAWS_FOR_EACH * n_each))
        ways.values[:] = self._rounded(ways.values, np.isnan(values)[ways.owners])
        ways.log_weights[self.rules.misses(ways.values).any(axis=1)] -= _SHUNNED
        chosen = np.empty((len(values), n_each), dtype=np.int64)
        for rows, at, weights in self._weighed(ways):
            chosen[rows] = np.repeat(at.ravel(), rng.multinomial(n_each, weights).ravel()).reshape(-1, n_each)
        picks = rng.permuted(chosen, axis=1).ravel()
        drawn, counts, order = ways.values[picks], np.bincount(picks), np.argsort(picks, kind="stable")
        for count in np.unique(counts[counts > 0]).tolist():
            rows = order[counts[picks[order]] == count]
            drawn[rows] = self._drawn(drawn[rows[::count]], count, rng)
        given = np.repeat(values, n_each, axis=0)
        drawn = self._rounded(self.rules.settled(drawn, np.isnan(given)), np.isnan(given))
        return self.rules.finished(given, drawn)

    def conditionals(self, values: Matrix, wanted: Mask) -> Iterator[Conditional]:
        n_columns = len(self.rules.arrows.columns)
        if not self.rules.rules:
            yield from self.average.conditionals(values, wanted[:, :n_columns])
            return
        ways = self._completions(values, wanted, np.random.default_rng(0))
        cells = self.rules.settled(ways.values, np.zeros(ways.values.shape, dtype=np.bool_))
        for rows, at, weights in self._weighed(ways):
            is_free = wanted[rows] & np.isnan(cells[at[:, 0]])
            for column in np.flatnonzero((is_set := wanted[rows] & ~is_free).any(axis=0)).tolist():
                some, kind = is_set[:, column], self.rules.types[self.rules.names[column]]
                yield Conditional(rows[some], column, empirical(kind, weights[some], cells[at[some], column]))
            size, parts = at.shape[1], defaultdict[int, list[tuple[Indices, Distribution]]](list)
            asked, places = np.repeat(is_free[:, :n_columns], size, axis=0), is_free.cumsum(axis=0) - 1
            for its, column, one, drew in self.average.conditionals(
                self.rules.inputs(cells[at.ravel()]), asked
            ):
                if size == 1:
                    yield Conditional(rows[its], column, one, drew)
                else:
                    parts[column].append((places[its // size, column] * size + its % size, one))
            for column, each in parts.items():
                some, kind = is_free[:, column], self.rules.types[self.rules.names[column]]
                yield Conditional(rows[some], column, mixed(kind, weights[some], each))

    def _weighed(self, ways: Completions) -> Iterator[tuple[Indices, Indices, Matrix]]:
        """Rows with equally many completions, where those are (n_rows, n_ways), and their probabilities."""
        counts = np.bincount(ways.owners)
        for count in np.unique(counts).tolist():
            rows = np.flatnonzero(counts == count)
            at = np.searchsorted(ways.owners, rows)[:, None] + np.arange(count)
            scores = ways.log_weights[at]
            if count > 1:
                scores += self.average.log_density(self.rules.inputs(ways.values[at.ravel()])).reshape(
                    at.shape
                )
            yield rows, at, np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))

    def _completions(
        self, values: Matrix, wanted: Mask | None, rng: np.random.Generator, n_draws: int = _DRAWS
    ) -> Completions:
        return self.rules.completions(values, wanted, partial(self._proposed, n_draws=n_draws, rng=rng))

    def _proposed(
        self, ways: Completions, is_drawn: Mask, n_draws: int, rng: np.random.Generator
    ) -> tuple[Completions, Indices]:
        """A row's completions share the draws. Equal draws are merged, since few categories repeat often."""
        counts = np.where(is_drawn.any(axis=1), -(-n_draws // np.bincount(ways.owners)[ways.owners]), 0)
        parents = np.repeat(np.arange(len(counts)), counts.clip(1))
        values = ways.values[parents]
        for count in np.unique(counts[counts > 0]).tolist():
            drawn = self._drawn(ways.values[counts == count], count, rng)
            at = counts[parents] == count
            values[at] = np.where(is_drawn[parents[at]], drawn, values[at])
        keys = np.column_stack([parents, np.nan_to_num(values[:, is_drawn.any(axis=0)])])
        _, firsts, repeats = np.unique(keys, axis=0, return_index=True, return_counts=True)
        parents, values = parents[firsts], values[firsts]
        log_weights = ways.log_weights[parents] + np.log(repeats / counts.clip(1)[parents])
        is_new = counts[parents] > 0
        before = self.average.log_density(self.rules.inputs(ways.values))[parents[is_new]]
        log_weights[is_new] += before - self.average.log_density(self.rules.inputs(values[is_new]))
        return Completions(ways.owners[parents], values, log_weights), parents

    def _drawn(self, values: Matrix, n_each: int, rng: np.random.Generator) -> Matrix:
        """With the blanks among the density's columns drawn and recorded."""
        drawn = np.repeat(values, n_each, axis=0)
        is_blank, inputs = np.isnan(drawn), self.rules.inputs(drawn)
        inputs[:] = self.average.sample(self.rules.inputs(values), n_each, rng).reshape(inputs.shape)
        for at, name in enumerate(self.rules.arrows.columns):
            if name in self.recordings:
                rows = is_blank[:, at]
                drawn[rows, at] = self.recordings[name].recorded(drawn[rows, at], self.rules.types[name], rng)
        return drawn

    def _rounded(self, values: Matrix, is_free: Mask) -> Matrix:
        """For cells that were solved for or derived, which cannot move to a favourite."""
        rounded = values.copy()
        for at, name in enumerate(self.rules.names):
            if name in self.recordings:
                rounded[:, at] = self.recordings[name].rounded(values[:, at], self.rules.types[name])
        return np.where(is_free, rounded, values)
