"""The ensemble: further fits of the leading clique, weighed on held-out rows and joined to the first.

An average of densities does not keep their independences in general. It does if they differ only in the
levels of one shared clique, since it is then the same model with all of those levels. So the margins and the
other cliques stay as the first fit left them.

Members come in a few sizes, and each leaves out one fold of the rows. The first folds are tried with every
size, and the rest with those that earned weight. Each member depends on its number and on those pilots alone,
so a fit that was stopped is repeated by stopping at the same one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.fitting.cost import EffortLimits, swept_work
from fmog_cli.fitting.em.chain import ROWS_A_COLUMN, Clique
from fmog_cli.fitting.em.levels import Size
from fmog_cli.fitting.runtime import Stage, timed
from fmog_cli.inference.density_engines import engine_for
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.parallel import in_order
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.priors import ShrinkagePrior

_ITERATIONS = 40
_FOLDS, _HELD_OUT = 5, 1500  # a longer table has more folds, of so many rows
_PILOT_ROWS = 400  # held out, before any size is dropped
_FEWEST_ROWS = 6  # for each column and level of the largest members
_MOST_WORK = 2**31  # rows times levels times features, in one iteration
_MOST_LEVELS, _MOST_ALONE = 600, 12  # of one member, and of one that has a single column
_CONFIGS_A_ROW, _CONFIGS_ALLOWED = 3, 3000  # of the whole, so that it stays quick to use
_SWEPT_ALLOWED, _FEWEST_CONFIGS = 1e7, 24  # the same where there are intervals, as the work for one row
_DOUBT = 45  # held-out rows, which have as much say as equal shares for the sizes do
_LEAST_SHARE, _ENOUGH = 0.04, 0.8  # that a size must earn to be kept, and one Gaussian to need no ensemble
_WANTS_MORE, _MOST_ON_TRIAL = 0.4, 128  # the largest size's share at which a larger is tried, and its levels
_FIRST = Size(0, 0, 0, 0)  # stands for the first fit
_WEIGHING_ITERATIONS = 200
_SHORT = 14  # rows. A table not much longer has missed its tails, so its levels are widened.
_BROAD_VARIANCE = 2.25  # of the level for rows unlike any seen


class _Member(NamedTuple):
    """`scores` are those of the rows of its `fold`."""

    size: Size
    fold: int
    mixture: Mixture
    scores: Vector


@dataclass(frozen=True)
class Ensemble:
    """For rows in these `units`, given the first fit's `ridge`. Each member is a step of the `stage`."""

    plan: Plan
    limits: EffortLimits
    units: Indices
    ridge: float
    seed: int
    threads: int
    stage: Stage

    def around(self, first: Mixture, rows: Clique) -> tuple[Mixture, int]:
        """The `first` fit, averaged with some members and with one broad level, and their number."""
        layout, rng = first.pool.layout, np.random.default_rng(self.seed)
        rest = first.marginal(range(layout.sizes[0], layout.n_vars)) if layout.sizes[1:] else None
        clique, folds = replace(rows, rest=rest, tick=self.stage.interrupt), folds_of(self.units, rng)
        sizes, n_levels = self._sizes(clique)
        n_folds, members = folds.max() + 1, list[_Member]()

        def fit(job: tuple[Size, int]) -> tuple[_Member, float]:
            size, turn = job
            is_held_out = folds == turn % n_folds
            rng = np.random.default_rng([self.seed, sizes.index(size), turn])
            mixture = clique.fit(size, np.flatnonzero(~is_held_out), _ITERATIONS, rng)
            cells = clique.batch.cells[is_held_out]
            scores, seconds = timed(lambda: engine_for(mixture, clique.floor).log_density(cells))
            return _Member(size, turn % n_folds, mixture, scores), seconds * len(folds) / len(scores)

        def fitted(jobs: Sequence[tuple[Size, int]]) -> Iterator[_Member]:
            for member, seconds in in_order(fit, jobs, self.threads):
                self.stage.reserve(seconds / self.threads)  # for scoring all the rows
                yield member

        if not n_folds:
            return first, 0
        most = self.limits.members if layout.n_vars > 1 else min(self.limits.members, _FOLDS)
        n_pilots = 2 if len(folds) < _PILOT_ROWS * n_folds and most > 2 * len(sizes) else 1
        members += self.stage.steps(
            fitted(_jobs(dict.fromkeys(sizes, 1.0), 0, n_pilots * len(sizes), n_levels))
        )
        if not members:
            return first, 0
        shares = _shares(members, folds, clique.batch.weights)
        largest = max(shares, key=lambda size: size.n_levels)
        k = int(min(2.5 * largest.n_levels, len(folds) / 4, n_levels / 4, _MOST_ON_TRIAL))
        if shares[largest] > _WANTS_MORE and k > 1.5 * largest.n_levels and not largest.tallies:
            sizes.append(largest._replace(n_levels=k))
            members += self.stage.steps(fitted(_jobs({sizes[-1]: 1.0}, 0, n_pilots, n_levels)))
            shares = _shares(members, folds, clique.batch.weights)
        members = [member for member in members if member.size in shares]
        n_levels -= sum(member.size.n_levels for member in members)
        # Members with many levels differ most, so they gain most from being averaged.
        claims = {size: share * size.n_levels**0.5 for size, share in shares.items()}
        members += self.stage.steps(fitted(_jobs(claims, n_pilots, most - len(members), n_levels)))
        shares = _shares(members, folds, clique.batch.weights)
        kept = [member for member in members if member.size in shares]
        each = np.array([shares[one.size] / sum(other.size == one.size for other in kept) for one in kept])
        lead = _lead(first, clique, folds, kept, shares)
        if lead > _ENOUGH and len(folds) >= _PILOT_ROWS:
            return first, 0
        broad = 1 / (clique.batch.size + 1)
        weights = np.array([lead, *(1 - min(lead, _ENOUGH)) * each, broad])
        mixtures = [first, *(member.mixture for member in kept), _merged(first, _BROAD_VARIANCE)]
        is_number = ~clique.batch.cells.is_category[: clique.size]
        widening = 1 + np.outer(is_number, is_number) * (_SHORT / max(clique.batch.size, 2 * _SHORT)) ** 2
        return _union(mixtures, weights / weights.sum(), widening), len(kept)

    def _sizes(self, clique: Clique) -> tuple[list[Size], float]:
        """From few levels with a strong prior to as many as the rows can fill, and how many all may have."""
        batch, tallies = clique.batch, clique.must_tally
        n_tallied = int(np.count_nonzero(clique.wide_owners[: clique.size]))
        size, n_vars = clique.size - tallies * n_tallied, len(clique.floor) - tallies * n_tallied
        n_rows = min(len(np.unique(batch.patterns)) * (4 if batch.cells.has_intervals else 1), batch.size)
        n_configs = max(_CONFIGS_A_ROW * n_rows, _CONFIGS_ALLOWED)
        if batch.cells.has_intervals:
            allowed = _SWEPT_ALLOWED * max(n_rows / _HELD_OUT, 1) ** 0.5 * self.limits.members / 12
            n_configs = min(
                n_configs,
                max(allowed / (swept_work(n_vars) + tallies * 400 * len(clique.floor)), _FEWEST_CONFIGS),
            )
        has_tails = n_configs > 4 * _FEWEST_CONFIGS and not tallies
        n_levels = max(
            n_configs / (1 + has_tails) / (clique.rest.pool.layout.n_configs if clique.rest else 1), 3
        )
        filled = max(1.3 * n_rows**0.5, n_rows / (_FEWEST_ROWS * max(n_vars, 6)))
        by_work = (2 * _MOST_WORK / (ROWS_A_COLUMN * n_vars**3)) ** 0.5
        most = min(filled, by_work, n_levels / 3, n_rows / 4, _MOST_LEVELS if n_vars > 1 else _MOST_ALONE)
        few, some = (min(filled / part, most) if n_vars > 1 else most / part for part in (8, 4))
        scarcity = min(12 * size / n_rows, 1)  # at 1, even the weak prior must be strong
        sizes = [
            Size(ceil(few), size + 4, self.ridge, 15, has_tails),
            Size(
                ceil(some), size / 4 + 1 + 12 * scarcity, self.ridge * max(scarcity**2, 1 / 30), 3, has_tails
            ),
            Size(max(int(most), 1), size / 2 + 2, self.ridge / 10, 6, has_tails),
        ]
        if n_tallied:  # each category may want a level, or a few
            widest = np.bincount(clique.wide_owners[: clique.size])[1:].max()
            wanted = (max(int(min(times * widest, n_levels / 2.1, n_rows / 4)), 1) for times in (1.7, 3))
            sizes = sizes[3 * tallies :] + [
                Size(k, size / 2 + 2, self.ridge, 50, tallies=True) for k in wanted
            ]
        prior = self.plan.prior
        assert isinstance(prior, ShrinkagePrior)
        if prior.strength != "auto":
            sizes = [size._replace(strength=prior.strength) for size in sizes]
        if prior.ridge != "auto":
            sizes = [size._replace(ridge=prior.ridge, category_ridge=1 + prior.ridge) for size in sizes]
        return list(dict.fromkeys(sizes)), n_levels


def folds_of(units: Indices, rng: np.random.Generator) -> Indices:
    """Each row's fold, numbered from 0. A unit stays whole, and one with most of the rows is in none: -1."""
    _, unit, counts = np.unique(units, return_inverse=True, return_counts=True)
    order = rng.permutation(np.flatnonzero(counts <= len(units) / 2))
    before, folds = np.cumsum(counts[order]) - counts[order], np.full(len(counts), -1)
    folds[order] = np.unique(
        before * max(_FOLDS, len(units) // _HELD_OUT) // len(units), return_inverse=True
    )[1]
    return folds[unit]


def _jobs(claims: dict[Size, float], first: int, n_jobs: int, n_levels: float) -> list[tuple[Size, int]]:
    """Sizes in proportion to their claims, each with its turns from the `first`, within `n_levels` in all."""
    turns = [(size, first + turn) for turn in range(n_jobs) for size in claims]
    jobs = sorted(turns, key=lambda job: (job[1] - first + 0.5) / claims[job[0]])[: max(n_jobs, 0)]
    return jobs[: np.searchsorted(np.cumsum([size.n_levels for size, _ in jobs]), n_levels, side="right")]


def _lead(
    first: Mixture, clique: Clique, folds: Indices, members: list[_Member], shares: dict[Size, float]
) -> float:
    """The share of the first fit, which has seen every row. After Akaike, it pays for one level's parameters.

    If it has more, it takes at most half of what the members with about as many have earned.
    """
    engine, batch, k = engine_for(first, clique.floor), clique.batch, first.pool.layout.levels[0]
    optimism = (clique.adjacency[: clique.size].sum() / 2 + 2 * clique.size) / batch.size
    turns = sorted({member.fold for member in members})
    rivals = [
        _Member(_FIRST, fold, first, engine.log_density(batch.cells[folds == fold]) - optimism)
        for fold in turns
    ]
    lead = _shares(rivals + members, folds, batch.weights).get(_FIRST, 0.0)
    most = sum(share for size, share in shares.items() if size.n_levels <= 2 * k) / 2 if k > 1 else 1.0
    return max(min(lead, most), _LEAST_SHARE / 10)


def _shares(members: Sequence[_Member], folds: Indices, weights: Vector) -> dict[Size, float]:
    """Those that are likeliest for the rows that every size has held out, if they are enough to tell."""
    groups = {one.size: [other for other in members if other.size == one.size] for one in members}
    turns = list(zip(*groups.values(), strict=False))[: folds.max() + 1]
    odds = softmax(np.hstack([[member.scores for member in turn] for turn in turns]), axis=0)
    weights = np.concatenate([weights[folds == turn[0].fold] for turn in turns])
    shares = np.full(len(groups), 1 / len(groups))
    pseudo_rows = shares * _DOUBT**3 / weights.sum() ** 2
    for _ in range(_WEIGHING_ITERATIONS):  # of EM
        counts = shares * (odds @ (weights / (shares @ odds))) + pseudo_rows
        shares = counts / counts.sum()
    total = shares[shares >= _LEAST_SHARE].sum()
    return {size: share / total for size, share in zip(groups, shares, strict=True) if share >= _LEAST_SHARE}


def _merged(mixture: Mixture, widening: float) -> Mixture:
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


def _union(mixtures: Sequence[Mixture], shares: Vector, widening: Matrix) -> Mixture:
    """The average of mixtures that agree outside the leading block, with its covariances multiplied."""
    pools, parts = [mixture.pool for mixture in mixtures], [mixture.pool.blocks for mixture in mixtures]
    means = [pool.mean[: len(part.border)] for pool, part in zip(pools, parts, strict=True)]
    mean = np.concatenate([*means, pools[0].mean[len(means[0]) :]])
    blocks, borders = [part.blocks for part in parts], [part.border for part in parts]
    covariance = Arrowhead(widening * np.concatenate(blocks), np.concatenate(borders), parts[0].corner)
    log_weights = np.concatenate(
        [np.log(share) + m.indicators.log_weights[0] for m, share in zip(mixtures, shares, strict=True)]
    )
    indicators = Indicators.independent([log_weights, *mixtures[0].indicators.log_weights[1:]])
    return Mixture(Pool.of_blocks(pools[0].layout.led_by(len(log_weights)), mean, covariance), indicators)
