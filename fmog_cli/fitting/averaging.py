"""Averaging several fits of the leading clique, which predicts better than any one of them.

An average of densities does not keep their independences in general. It does if they differ only in the
levels of one shared clique, since it is then the same model with all of those levels. So the margins and the
other cliques stay as one fit left them, and the leading clique is fitted again from other starts.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Indices
from fmog_cli.fitting import gradient
from fmog_cli.fitting.base import Problem, Solution, Start
from fmog_cli.fitting.runtime import Stage
from fmog_cli.fitting.starts import clusters
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.encoding import Encoder
from fmog_cli.optimize.status import worst
from fmog_cli.parallel import in_order
from fmog_cli.spec.priors import ShrinkagePrior

_MOST_ENTRIES, _MOST_CONFIGS = 4000, 2000  # so that the result stays quick to use
_SHARE_OF_ROWS, _MOST_ROWS = 0.9, 10_000  # for one member
_BROAD_VARIANCE = 2.25  # of the level for rows unlike any seen
_OF_STRENGTH = 0.3  # an average can bear members that are shrunk less than a lone fit
_TOL = 5e-4  # nats a row


def member_levels(layout: Layout, most_members: int) -> list[int]:
    """The leading clique's levels in each further fit: by turns twice as many, and half as many again."""
    size, k = layout.sizes[0], layout.levels[0]
    levels = np.resize([2 * k, k + (k + 1) // 2], most_members if min(size, k) > 1 else 0)
    added = np.cumsum(levels) + 1
    small = (layout.n_entries + added * size <= _MOST_ENTRIES) & (
        layout.n_configs // k * (k + added) <= _MOST_CONFIGS
    )
    return list(map(int, levels[small]))


def average_refits(
    problem: Problem, first: Solution, n_members: int, rng: np.random.Generator, stage: Stage | None = None
) -> Solution:
    """The first solution, averaged with further fits, each a step of the `stage`, and one broad level."""
    batch, merged = problem.encoder.encoded(first.transforms), _merged(first.mixture)
    assert isinstance(problem.prior, ShrinkagePrior)
    prior = problem.prior.model_copy(update={"strength": problem.prior.numbers()[0] * _OF_STRENGTH})
    runtime = replace(problem.runtime, threads=1, tick=stage.interrupt if stage else problem.runtime.tick)
    loose = replace(problem, prior=prior, tol=max(problem.tol, _TOL), runtime=runtime, leading_only=True)
    jobs = enumerate(zip(member_levels(problem.layout, n_members), rng.spawn(n_members), strict=False))
    fits = in_order(lambda job: _member(loose, merged, batch, job[0], *job[1]), jobs, problem.runtime.threads)
    members = [first, *(stage.steps(fits) if stage else fits)]
    broad = 1 / (len(batch.rows) + 1)  # the chance that a new row is the most extreme yet
    shares = [(1 - broad) / len(members)] * len(members) + [broad]
    mixture = union([*(member.mixture for member in members), broad_level(merged)], shares)
    return replace(first, mixture=mixture, status=worst(member.status for member in members))


def _member(
    problem: Problem, merged: Mixture, batch: Batch, number: int, k: int, rng: np.random.Generator
) -> Solution:
    """A fit to a random part of the encoded rows, so that members differ even where starts do not."""
    n_rows = len(batch.rows)
    batch = batch.take(rng.permutation(n_rows)[: min(round(_SHARE_OF_ROWS * n_rows), _MOST_ROWS)])
    start = clusters.split(
        union([merged] * k, [1 / k] * k), [0], batch.rows, problem.floor, number // 2 + 1, rng
    )
    return gradient.fit(replace(problem, layout=start.pool.layout, encoder=Encoder(batch)), Start(start))


def _merged(mixture: Mixture) -> Mixture:
    """The leading block's levels as one, with the same mean and covariance."""
    pool, (log_weights, *others) = mixture.pool, mixture.indicators.log_weights
    weights, picks = np.exp(log_weights), _level_entries(pool.layout)
    mean, size = pool.mean[picks[0]], pool.layout.sizes[0]
    mean[:size] = weights @ pool.mean[picks[:, :size]]
    covariance = pool.covariance[np.ix_(picks[0], picks[0])]
    covariance[:size] = np.tensordot(weights, pool.covariance[picks[:, :size, None], picks[:, None, :]], 1)
    covariance[:, :size] = covariance[:size].T
    offsets = pool.mean[picks] - mean
    layout = pool.layout.led_by(1)
    return Mixture(
        Pool(layout, mean, covariance + offsets.T * weights @ offsets),
        Indicators.independent([np.zeros(1), *others]),
    )


def broad_level(mixture: Mixture) -> Mixture:
    """One leading level with more variance than them all, which cannot break a zero or the floor."""
    merged = _merged(mixture)
    pool, size = merged.pool, merged.pool.layout.sizes[0]
    covariance = pool.covariance.copy()
    covariance[:size, :size] *= _BROAD_VARIANCE
    return replace(merged, pool=replace(pool, covariance=covariance))


def union(mixtures: Sequence[Mixture], shares: Sequence[float]) -> Mixture:
    """The average of mixtures that agree outside the leading block."""
    pools, parts = [own.pool for own in mixtures], [own.pool.blocks for own in mixtures]
    means = [pool.mean[: len(part.border)] for pool, part in zip(pools, parts, strict=True)]
    mean = np.concatenate([*means, pools[0].mean[len(means[0]) :]])
    blocks, borders = [part.blocks for part in parts], [part.border for part in parts]
    covariance = Arrowhead(np.concatenate(blocks), np.concatenate(borders), parts[0].corner)

    log_weights = np.concatenate(
        [np.log(share) + m.indicators.log_weights[0] for m, share in zip(mixtures, shares, strict=True)]
    )
    indicators = Indicators.independent([log_weights, *mixtures[0].indicators.log_weights[1:]])
    return Mixture(Pool.of_blocks(pools[0].layout.led_by(len(log_weights)), mean, covariance), indicators)


def _level_entries(layout: Layout) -> Indices:
    """For each level of the leading block, its entries and then all those of the other blocks."""
    size, k = layout.sizes[0], layout.levels[0]
    return np.hstack(
        [np.arange(k * size).reshape(k, size), np.tile(np.arange(k * size, layout.n_entries), (k, 1))]
    )
