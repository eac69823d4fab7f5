"""The ensemble: further fits of the leading clique, weighed on held-out rows and joined to the first.

An average of densities does not keep their independences in general. It does if they differ only in the
levels of one shared clique, since it is then the same model with all of those levels. So the margins and the
other cliques stay as the first fit left them.

The first members are pilots, one of each size. The rest repeat the sizes that earned weight. Each member
depends on its number and on the pilots alone, so a fit that was stopped is repeated by asking for as many.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Indices, Vector
from fmog_cli.fitting.base import ComponentFit
from fmog_cli.fitting.em.levels import SCALES
from fmog_cli.fitting.members import (
    ROWS_A_COLUMN,
    Member,
    MemberFitter,
    Size,
    by_em,
    by_gradient,
    merged,
    union,
)
from fmog_cli.fitting.runtime import Runtime, Stage
from fmog_cli.objective.batch import Batch
from fmog_cli.parallel import in_order
from fmog_cli.selection.cost import EffortLimits

_FEWEST_ROWS = 6  # for each column and level of the largest members
_MOST_WORK = 2**31  # rows times levels times features, in one iteration
_MOST_LEVELS, _MOST_CONFIGS = 600, 2**12  # of one member
_CONFIGS_A_ROW, _CONFIGS_ALLOWED = 3, 3000  # of the whole, so that it stays quick to use
_MOST_CLIMBED = 2250  # distinct rows, past which only EM is fast enough
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 3000
_DOUBT = 45  # held-out rows, which have as much say as equal shares for the members do
_SURE, _NATS_A_SHARE = 225, 2  # held-out rows, from which a size is turned down if it gains little
_LEAST_SHARE = 0.02  # that a size must earn to be kept
_WEIGHING_ITERATIONS = 200
_OF_STRENGTH = 0.3  # an average can bear members that are shrunk less than a lone fit
_BROAD_VARIANCE = 2.25  # of the level for rows unlike any seen


def ensemble(
    fit: ComponentFit, limits: EffortLimits, seed: int, runtime: Runtime, stage: Stage
) -> ComponentFit:
    """The `fit`, averaged with further ones to all of its data's rows, and with one broad level.

    Each member is a step of the `stage`, and reserves the time that it adds to scoring all the rows.
    """
    rows, first, rng = fit.data.rows, fit.solution.mixture, np.random.default_rng(seed)
    training, held_out = split(rows.units, rng)
    encoder = fit.data.encoder(fit.candidate).reordered(fit.data.graph.positions(fit.problem.graph.nodes))
    watched = replace(fit.problem, encoder=encoder, runtime=replace(runtime, threads=1, tick=stage.interrupt))
    pilots, n_levels = _pilots(fit, encoder.batch.take(training), limits)
    fitter = MemberFitter(replace(fit, problem=watched), training, held_out)
    rngs, members = rng.spawn(limits.members), list[Member]()

    def proposed(sizes: Iterable[Size]) -> Iterator[Member]:
        jobs = zip(
            _affordable(sizes, n_levels - sum(one.size.n_levels for one in members)),
            rngs[len(members) :],
            strict=False,
        )
        for member in in_order(lambda job: fitter.fit(*job), jobs, runtime.threads):
            stage.reserve(member.row_seconds * len(rows.values) / runtime.threads)
            yield member

    members += stage.steps(proposed(pilots if len(held_out) else []))
    if not members:
        return replace(fit, candidate=fit.candidate.replace(members=None))
    weigh = partial(_shares, fitter.scores(first) - _optimism(fit), rows.weights[held_out])
    members += stage.steps(proposed(_allotted(weigh(members)[1], limits.members)))
    of_first, of_sizes = weigh(members)
    kept, broad = [member for member in members if member.size in of_sizes], 1 / (rows.size + 1)
    sizes = [member.size for member in kept]
    shares = (1 - broad) * np.array([of_first, *(of_sizes[size] / sizes.count(size) for size in sizes)])
    mixture = union(
        [first, *(member.mixture for member in kept), merged(first, _BROAD_VARIANCE)], [*shares, broad]
    )
    solution = replace(fit.solution, mixture=mixture) if kept else fit.solution
    return replace(fit, candidate=fit.candidate.replace(members=len(kept) or None), solution=solution)


def split(units: Indices, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """The training rows, and the held-out rows of some whole units, but never of one with most rows."""
    _, unit, counts = np.unique(units, return_inverse=True, return_counts=True)
    order = rng.permutation(len(counts))
    order = order[counts[order] <= len(units) / 2]
    before = np.cumsum(counts[order]) - counts[order]
    is_held_out = np.isin(unit, order[before < min(_HELD_OUT_SHARE * len(units), _MOST_HELD_OUT)])
    return np.flatnonzero(~is_held_out), rng.permutation(np.flatnonzero(is_held_out))[: 2 * _MOST_HELD_OUT]


def _pilots(fit: ComponentFit, training: Batch, limits: EffortLimits) -> tuple[list[Size], float]:
    """The members' sizes, and how many levels they may have in all.

    The largest has as many levels as the distinct rows can fill, or else a few times the first fit's. EM
    only draws intervals, so where there are some it pays only on a table too long for the gradient.
    """
    layout, n_rows = fit.problem.layout, min(len(np.unique(training.patterns)), training.size)
    k, n_columns = layout.levels[0], layout.sizes[0]
    n_features = (layout.n_vars + 1) * (layout.n_vars + 2) // 2
    configs_each = len(SCALES) * layout.led_by(1).n_configs
    by_work = np.sqrt(_MOST_WORK / (ROWS_A_COLUMN * layout.n_vars * n_features))
    limit = min(by_work, _MOST_CONFIGS / configs_each, _MOST_LEVELS, n_rows)
    filled = min(n_rows / (_FEWEST_ROWS * max(layout.n_vars, 6)), limit)
    few, some, most = (
        max(int(min(max(filled / part, times * k), limit)), 1) for part, times in ((16, 1), (4, 2), (1, 4))
    )
    if n_rows >= _MOST_CLIMBED:
        shapes = (few, 1), (some, 4), (some, 1 / 2), (most, 1)
        sizes = [Size(by_em, n_levels, each * n_columns) for n_levels, each in shapes]
        wanted = limits.members * most
    else:
        strength = _OF_STRENGTH * (fit.candidate.strength or 0)
        sizes = [Size(by_gradient, n_levels, strength) for n_levels in (k + (k + 1) // 2, 2 * k) if k > 1]
        wanted = int(limits.levels * k)
        if not training.cells.has_intervals:
            sizes += [Size(by_em, some, 2 * n_columns), Size(by_em, most, 1.5 * n_columns)]
    allowed = max(_CONFIGS_A_ROW * n_rows, _CONFIGS_ALLOWED) / configs_each
    return sizes, min(wanted, allowed)


def _affordable(sizes: Iterable[Size], n_levels: float) -> Iterator[Size]:
    for size in sizes:
        if size.n_levels <= n_levels:
            n_levels -= size.n_levels
            yield size


def _optimism(fit: ComponentFit) -> float:
    """By how much the held-out rows favour the first fit, whose levels have seen them, after Akaike."""
    n_levels, size = fit.problem.layout.levels[0], fit.problem.layout.sizes[0]
    return n_levels * size * (size + 3) / 2 / (fit.data.rows.size + n_levels * (fit.candidate.strength or 0))


def _shares(of_first: Vector, weights: Vector, members: Sequence[Member]) -> tuple[float, dict[Size, float]]:
    """The first fit's and each size's: the likeliest for the held-out rows, if those are enough to tell."""
    groups = {one.size: [other.scores for other in members if other.size == one.size] for one in members}
    scores = {size: logsumexp(alike, axis=0) - np.log(len(alike)) for size, alike in groups.items()}
    while True:
        odds = softmax([of_first, *scores.values()], axis=0)
        shares = np.array([1, *(len(groups[size]) for size in scores)]) / (1 + len(members))
        pseudo_rows = shares * _DOUBT**3 / weights.sum() ** 2
        pseudo_rows[0] += 1  # the first fit is never dropped
        for _ in range(_WEIGHING_ITERATIONS):  # of EM
            counts = shares * (odds @ (weights / (shares @ odds))) + pseudo_rows
            shares = counts / counts.sum()
        of_sizes = dict(zip(scores, shares[1:].tolist(), strict=True))
        gain = weights @ np.log(shares @ odds / np.maximum(odds[0], 1e-300))
        is_earned = gain >= _NATS_A_SHARE * len(shares) or weights.sum() < _SURE
        if not scores or (is_earned and min(of_sizes.values()) >= _LEAST_SHARE):
            return float(shares[0]), of_sizes
        del scores[min(of_sizes, key=of_sizes.__getitem__)]


def _allotted(shares: dict[Size, float], n_members: int) -> list[Size]:
    """Each further member goes to the size that has the most to gain from one."""
    claims = [(share**2 / seat, size) for size, share in shares.items() for seat in range(1, n_members + 1)]
    return [size for _, size in sorted(claims, key=lambda claim: -claim[0])]
