"""A start from the fit of a like candidate to the same rows, which keeps what the two have in common."""

from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Indices, Vector
from fmog_cli.fitting.base import Attempt, ComponentFit, Problem, Start
from fmog_cli.fitting.starts import clusters
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.spec.candidate import Candidate

_APART = 0.6  # standard deviations along its longest axis, by which each half of a level moves


def is_near(fitted: Candidate, candidate: Candidate) -> bool:
    """Whether they differ only in the prior's weights or, with no hidden class, in their levels."""
    free: dict[str, object] = {"strength": None, "ridge": None, "k": {}}
    if candidate.classes and fitted.k != candidate.k:
        return False
    if not fitted.k:
        free |= {"leading": None}
    is_exact = not (candidate.particles or candidate.is_the_papers)
    return is_exact and fitted.replace(**free) == candidate.replace(**free, members=None)


def start(near: ComponentFit, problem: Problem, attempt: Attempt) -> Start:
    """A block that had one level is clustered. Others lose their lightest levels, or halve their heaviest."""
    mixture, layout = near.solution.mixture, problem.layout
    order = np.array(near.problem.graph.positions(problem.graph.nodes))
    transforms = near.transforms[order]
    old_blocks = mixture.pool.layout.block[order[np.cumsum(layout.sizes) - 1]]
    if near.candidate.k == attempt.candidate.k:
        return Start(mixture, transforms=transforms)

    old_weights = [np.exp(mixture.indicators.log_weights[block]) for block in old_blocks]
    sources = [_sources(weights, k) for weights, k in zip(old_weights, layout.levels, strict=True)]
    old_levels = np.concatenate(
        [np.repeat(own, size) for own, size in zip(sources, layout.sizes, strict=True)]
    )
    entries = mixture.pool.layout.entry[order[layout.column], old_levels]
    pool = Pool(layout, mixture.pool.mean[entries], mixture.pool.covariance[np.ix_(entries, entries)])
    shares = [weights[own] / np.bincount(own)[own] for weights, own in zip(old_weights, sources, strict=True)]
    mixture = Mixture(pool, Indicators.independent(np.log(own / own.sum()) for own in shares))

    fresh = [block for block, k in enumerate(layout.levels) if k > len(old_weights[block]) == 1]
    for block in {*range(len(sources))} - {*fresh}:
        mixture = replace(mixture, pool=_parted(mixture.pool, block, sources[block]))
    if fresh:
        rows = problem.encoder.at(transforms).rows
        mixture = clusters.split(mixture, fresh, rows, problem.floor, attempt.number, attempt.rng)
    return Start(mixture, transforms=transforms)


def _sources(weights: Vector, k: int) -> Indices:
    """The old level that each of k new ones comes from."""
    return np.resize(np.argsort(-weights, kind="stable"), k)


def _parted(pool: Pool, block: int, sources: Indices) -> Pool:
    """With the copies of each level spread along its longest axis."""
    mean, entries = pool.mean.copy(), pool.layout.entry[pool.layout.block == block]
    for source in np.flatnonzero(np.bincount(sources) > 1):
        copies = entries[:, np.flatnonzero(sources == source)]
        variances, axes = np.linalg.eigh(pool.covariance[np.ix_(copies[:, 0], copies[:, 0])])
        mean[copies] += np.outer(
            np.sqrt(variances[-1]) * axes[:, -1], np.linspace(-_APART, _APART, copies.shape[1])
        )
    return replace(pool, mean=mean)
