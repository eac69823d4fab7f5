"""Testing each column against sets of its non-neighbours, for dependence that no pair shows."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import combinations
from math import prod

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.structure import lowrank
from fmog_cli.structure.columns import Sample
from fmog_cli.structure.embedding import Embedding, Shuffled, leading_axes
from fmog_cli.structure.learnt import JointTest

MAX_COLUMNS = 50  # the number of tests grows with their cube
MAX_ROWS = 5000  # drawn from a longer table

_LANDMARKS, _MOST_AXES = 200, 64
_SINGULAR = 1e-8

_Members = tuple[int, ...]


def joint_tests(
    sample: Sample, names: Sequence[str], adjacent: Mask, alpha: float, rng: np.random.Generator
) -> tuple[JointTest, ...]:
    """The rejections, each of which asks for an edge from its column to each of its others.

    `adjacent` (n_vars, n_vars) has the edges so far. Each column is tested against every two non-neighbours,
    and then against all those that are left. Each stage spends half of `alpha`, by Bonferroni's rule.
    """
    tester, apart = _SetTester(sample, rng), ~adjacent & ~np.eye(len(names), dtype=bool)
    findings = []
    for stage in (_against_twos, _against_all):
        hypotheses = list(stage(apart))
        n_shares = 2 * len(hypotheses)
        for column, members in hypotheses:
            if tester.p_value(column, members) <= alpha / n_shares:
                needed = tester.needed(column, members, alpha / n_shares)
                p_value, others = tester.p_value(column, needed), tuple(names[at] for at in needed)
                findings.append(JointTest(names[column], others, p_value, p_value * n_shares))
                apart[column, needed] = apart[needed, column] = False
    return tuple(findings)


def _against_twos(apart: Mask) -> Iterator[tuple[int, _Members]]:
    for a, b in combinations(range(len(apart)), 2):
        yield from ((column, (a, b)) for column in np.flatnonzero(apart[a] & apart[b]).tolist())


def _against_all(apart: Mask) -> Iterator[tuple[int, _Members]]:
    for column, others in enumerate(apart):
        if others.sum() > 2:
            yield column, tuple(np.flatnonzero(others).tolist())


class _SetTester:
    """HSIC between a column and a set of others, in the rows that have them all."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        if len(sample.weights) > MAX_ROWS:
            sample = sample.rows(rng.permutation(len(sample.weights)) < MAX_ROWS)
        self._sample, self._priority = sample, rng.permutation(len(sample.weights))
        self._features = [self._column_features(at) for at in range(len(sample.columns))]
        self._embedding = lru_cache(maxsize=2 * len(sample.columns))(self._embed)

    def p_value(self, column: int, members: _Members) -> float:
        rows = self._sample.known[[column, *members]].all(axis=0)
        one, other = (self._embedding(side, rows.tobytes()) for side in ((column,), members))
        return one[1].test(other[1], one[0].p_value(other[0])).p_value if one and other else 1.0

    def needed(self, column: int, members: _Members, level: float) -> _Members:
        """Drop members one at a time, the most useless first, for as long as the rest are rejected."""
        while len(members) > 1:
            fewer = min(combinations(members, len(members) - 1), key=partial(self.p_value, column))
            if self.p_value(column, fewer) > level:
                break
            members = fewer
        return members

    def _column_features(self, at: int) -> Matrix:
        """(rank, n_rows), scaled so that the first axis has variance 1."""
        known = self._sample.known[at]
        if not known.any():
            return np.zeros((0, len(known)))
        column, weights = self._sample.columns[at][known], self._sample.weights[known]
        axes = leading_axes(lowrank.kernel_features(lowrank.ranked(column, weights), weights), weights)
        features = np.zeros((len(axes), len(known)))
        features[:, known] = axes / np.sqrt(axes**2 @ weights / weights.sum()).max(initial=0)
        return features

    def _embed(self, members: _Members, row_bytes: bytes) -> tuple[Shuffled, Embedding] | None:
        rows = np.frombuffer(row_bytes, bool)
        if not (sample := self._sample.complete([]).rows(rows)).has():
            return None
        factors = [self._features[at][:, rows] for at in members]
        product = _product(factors, self._priority[rows], sample.weights) if len(factors) > 1 else factors[0]
        return Shuffled(product, sample.weights), Embedding(product.T, lowrank.kernel_features, sample)


def _product(factors: Sequence[Matrix], priority: Indices, weights: Vector) -> Matrix:
    """Nystrom features of the product of the kernels 1 + F'F, on the rows that come first in `priority`.

    For two factors the 1 is left out, and with it what either column would show on its own.
    """
    landmarks, offset = np.argsort(priority)[:_LANDMARKS], float(len(factors) > 2)
    kernel = np.asarray(prod(offset + factor[:, landmarks].T @ factor for factor in factors))
    values, vectors = np.linalg.eigh(kernel[:, landmarks])
    kept = values > _SINGULAR * values[-1]
    return leading_axes((vectors[:, kept] / np.sqrt(values[kept])).T @ kernel, weights)[-_MOST_AXES:]
