"""The members of an ensemble: fits of the leading clique, with the margins and the other cliques held.

A member scores the held-out rows before it has seen them, and then takes a few more steps with them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fmog_cli.arrays import Indices, Vector
from fmog_cli.fitting import gradient
from fmog_cli.fitting.base import ComponentFit, Start
from fmog_cli.fitting.em.iteration import FastEM
from fmog_cli.fitting.runtime import timed
from fmog_cli.fitting.starts import clusters
from fmog_cli.inference.density_engines import engine_for
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.cells import Cells
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.encoding import Encoder
from fmog_cli.spec.priors import ShrinkagePrior

ROWS_A_COLUMN, _FEWEST_ROWS = 10, 20_000  # of the sample of one member, for each level and in all
_ITERATIONS, _LAST_ITERATIONS = 40, 5
_FIRST_TOL, _LAST_TOL = 2e-3, 5e-4  # nats a row
_SHARE_OF_ROWS = 0.9


# From encoded rows, of which so many are for training: the mixture of those, and then that of them all.
Proposer = Callable[[ComponentFit, "Size", Batch, int, np.random.Generator], Iterator[Mixture]]


class Size(NamedTuple):
    """How a member is fitted, how many levels it has, and how many rows its prior is worth to each."""

    propose: Proposer
    n_levels: int
    strength: float


class Member(NamedTuple):
    """`scores` are those of the held-out rows. One took `row_seconds`."""

    size: Size
    mixture: Mixture
    scores: Vector
    row_seconds: float


@dataclass(frozen=True)
class MemberFitter:
    """The `first` fit's problem has all the rows. Each member has its own sample of the `training` ones."""

    first: ComponentFit
    training: Indices
    held_out: Indices

    def fit(self, size: Size, rng: np.random.Generator) -> Member:
        n_rows = max(ROWS_A_COLUMN * self.first.problem.layout.n_vars * size.n_levels, _FEWEST_ROWS)
        sample = rng.choice(self.training, min(n_rows, len(self.training)), replace=False)
        mixtures = size.propose(
            self.first, size, self._encoded(np.append(sample, self.held_out)), len(sample), rng
        )
        scores, seconds = timed(partial(self.scores, next(mixtures)))
        return Member(size, next(mixtures), scores, seconds / len(scores))

    def scores(self, mixture: Mixture) -> Vector:
        return engine_for(mixture, self.first.problem.floor).log_density(self._held_out_cells)

    @cached_property
    def _held_out_cells(self) -> Cells:
        return self._encoded(self.held_out).cells

    def _encoded(self, rows: Indices) -> Batch:
        encoder = self.first.problem.encoder
        return replace(encoder, batch=encoder.batch.take(rows)).encoded(self.first.transforms)


def by_em(
    first: ComponentFit, size: Size, batch: Batch, n_training: int, rng: np.random.Generator
) -> Iterator[Mixture]:
    """From seeds at random rows. It is fast enough for thousands of levels."""
    ridge = first.candidate.ridge or 0.0
    em = FastEM(
        first.problem, first.solution.mixture, batch, size.strength, ridge / (ridge + batch.size), rng
    )
    levels = em.iterate(em.seeded(size.n_levels, n_training), n_training, _ITERATIONS)
    yield em.fixed.mixture(levels)
    yield em.fixed.mixture(em.iterate(levels, len(batch.rows), _LAST_ITERATIONS))


def by_gradient(
    first: ComponentFit, size: Size, batch: Batch, n_training: int, rng: np.random.Generator
) -> Iterator[Mixture]:
    """From clusters, on the exact likelihood and with the first fit's kind of prior.

    The last steps leave out other rows, so that members differ even where their starts do not.
    """
    k, training = size.n_levels, batch.take(np.arange(n_training))
    alike = union([merged(first.solution.mixture)] * k, [1 / k] * k)
    mixture = clusters.split(alike, [0], training.rows, first.problem.floor, int(rng.integers(2)), rng)
    prior = ShrinkagePrior(strength=size.strength, ridge=first.candidate.ridge)
    problem = replace(first.problem, layout=mixture.pool.layout, prior=prior, leading_only=True)
    most = batch.take(rng.permutation(len(batch.rows))[: round(_SHARE_OF_ROWS * len(batch.rows))])
    for rows, tol in (training, _FIRST_TOL), (most, _LAST_TOL):
        mixture = gradient.fit(replace(problem, encoder=Encoder(rows), tol=tol), Start(mixture)).mixture
        yield mixture


def merged(mixture: Mixture, widening: float = 1.0) -> Mixture:
    """The leading levels as one, with their mean and covariance. Widening it breaks no zero and no floor."""
    pool, (log_weights, *others) = mixture.pool, mixture.indicators.log_weights
    weights, stored, entries = np.exp(log_weights), pool.blocks, pool.layout.leading_entries
    centre = weights @ pool.mean[entries]
    offsets = pool.mean[entries] - centre
    covariance = np.tensordot(weights, stored.blocks, 1) + offsets.T * weights @ offsets
    border = np.tensordot(weights, stored.border[entries], 1)
    blocks = Arrowhead(widening * covariance[None], border, stored.corner)
    single = Pool.of_blocks(pool.layout.led_by(1), np.append(centre, pool.mean[entries.size :]), blocks)
    return Mixture(single, Indicators.independent([np.zeros(1), *others]))


def union(mixtures: Sequence[Mixture], shares: Sequence[float]) -> Mixture:
    """The average of mixtures that agree outside the leading block."""
    pools, parts = [mixture.pool for mixture in mixtures], [mixture.pool.blocks for mixture in mixtures]
    means = [pool.mean[: len(part.border)] for pool, part in zip(pools, parts, strict=True)]
    mean = np.concatenate([*means, pools[0].mean[len(means[0]) :]])
    blocks, borders = [part.blocks for part in parts], [part.border for part in parts]
    covariance = Arrowhead(np.concatenate(blocks), np.concatenate(borders), parts[0].corner)
    log_weights = np.concatenate(
        [np.log(share) + m.indicators.log_weights[0] for m, share in zip(mixtures, shares, strict=True)]
    )
    indicators = Indicators.independent([log_weights, *mixtures[0].indicators.log_weights[1:]])
    return Mixture(Pool.of_blocks(pools[0].layout.led_by(len(log_weights)), mean, covariance), indicators)
