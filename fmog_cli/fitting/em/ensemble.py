"""Members of several sizes and the plain fit, averaged with weights that held-out rows choose.

The first members are pilots, one of each size. The rest repeat the sizes that earned weight. Each member
depends on its number and on the pilots alone, so a fit that was stopped is repeated by asking for as many.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Indices, Vector
from fmog_cli.fitting.averaging import broad_level, union
from fmog_cli.fitting.base import Problem, Solution
from fmog_cli.fitting.em.fixed_cliques import FixedCliques
from fmog_cli.fitting.em.levels import SCALES
from fmog_cli.fitting.em.member import Member, MemberFitter, Size
from fmog_cli.fitting.runtime import Stage
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Exact, Mixture
from fmog_cli.parallel import in_order

_ROWS_A_COLUMN = 6  # for each level of the largest members
_MOST_ROWS_A_COLUMN = 10
_MOST_WORK = 2**31  # rows times levels times features, in one iteration
_MOST_CONFIGS = 2**12  # of one member
_FEWEST_LEVELS = 4
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 3000
_LEAST_SHARE = 0.02  # that a size must earn to be kept
_SURE = 2.0  # standard errors, by which the average must beat the plain fit
_WEIGHING_ITERATIONS = 200


class Split(NamedTuple):
    """Positions of rows, and the unit of each that is held out."""

    training: Indices
    held_out: Indices
    units: Indices


class Grown(NamedTuple):
    """`n_members` were fitted. The `n_kept` raised the held-out rows' score by `gain` nats a row."""

    solution: Solution
    n_members: int
    n_kept: int = 0
    gain: float = 0.0


def grow(
    problem: Problem,
    first: Solution,
    rows: Split,
    n_members: int,
    rng: np.random.Generator,
    stage: Stage,
) -> Grown:
    """The `first` solution, averaged with up to `n_members` fits of its leading clique to all the rows.

    If `first` has seen the held-out `rows`, they favour it a little.
    Each member is a step of the `stage`, and reserves the time that it adds to scoring all the rows.
    """
    training, held_out, units = rows
    layout, unchanged = first.mixture.pool.layout, Grown(first, 0)
    n_levels = _most_levels(layout, len(training))
    if not (_can_grow(first.mixture) and n_levels >= _FEWEST_LEVELS and len(held_out)):
        return unchanged
    held = FixedCliques.of(first.mixture, problem.graph.adjacency(), problem.floor)
    n_rows = max(_MOST_ROWS_A_COLUMN * layout.n_vars * n_levels, len(training) * (n_levels < 64))
    watched = replace(problem, runtime=replace(problem.runtime, tick=stage.interrupt))
    fitter = MemberFitter(watched, first.transforms, held, training, held_out, n_rows)
    plain, rngs = fitter.plain_scores(), rng.spawn(n_members)
    members: list[Member] = []

    def fits(sizes: Iterable[Size]) -> Iterator[Member]:
        jobs, threads = zip(sizes, rngs[len(members) :], strict=False), problem.runtime.threads
        for member in in_order(lambda job: fitter.fit(*job), jobs, threads):
            stage.reserve(member.row_seconds * len(problem.rows) / threads)
            yield member

    members += stage.steps(fits(_pilots(n_levels, layout.sizes[0])))
    members += stage.steps(fits(_allotted(_weighed(plain, members).of_sizes, n_members - len(members))))
    shares = _weighed(plain, members)
    if shares.gains.mean() <= _SURE * _standard_error(shares.gains, units):
        return unchanged._replace(n_members=len(members))
    kept = [member for member in members if member.size in shares.of_sizes]
    mixture = _averaged(first.mixture, kept, shares, len(problem.rows))
    return Grown(replace(first, mixture=mixture), len(members), len(kept), float(shares.gains.mean()))


def _can_grow(mixture: Mixture) -> bool:
    """Whether it is led by a clique, and its indicators are independent and summed exactly."""
    sizes = mixture.pool.layout.sizes
    return (
        sizes[0] > 1
        and isinstance(mixture.inference, Exact)
        and len(mixture.indicators.couplings) == len(sizes)
    )


def split(units: Indices, rng: np.random.Generator) -> Split:
    """The training rows, and the held-out rows of some whole units, but never of one with most rows."""
    _, unit, counts = np.unique(units, return_inverse=True, return_counts=True)
    order = rng.permutation(len(counts))
    order = order[counts[order] <= len(units) / 2]
    before = np.cumsum(counts[order]) - counts[order]
    is_held_out = np.isin(unit, order[before < min(_HELD_OUT_SHARE * len(units), _MOST_HELD_OUT)])
    held_out = rng.permutation(np.flatnonzero(is_held_out))[: 2 * _MOST_HELD_OUT]
    return Split(np.flatnonzero(~is_held_out), held_out, unit[held_out])


def _standard_error(gains: Vector, units: Indices) -> float:
    """Of their mean. The rows of a unit may go together, but never count for more than independent ones."""
    spread = gains - gains.mean()
    return float(max(np.linalg.norm(np.bincount(units, spread)), np.linalg.norm(spread)) / len(gains))


def _most_levels(layout: Layout, n_rows: int) -> int:
    """Of one member: as many as the rows can fill, within limits on the work of fitting and of using it."""
    n_features = (layout.n_vars + 1) * (layout.n_vars + 2) // 2
    by_work = np.sqrt(_MOST_WORK / (_MOST_ROWS_A_COLUMN * layout.n_vars * n_features))
    by_configs = _MOST_CONFIGS // (len(SCALES) * layout.led_by(1).n_configs)
    return int(min(n_rows / (_ROWS_A_COLUMN * max(layout.n_vars, 6)), by_work, by_configs, 600))


def _pilots(n_levels: int, n_columns: int) -> list[Size]:
    """From cheap to dear."""
    few, some = max(n_levels // 16, 2), max(n_levels // 4, 3)
    return [
        Size(few, n_columns),
        Size(some, 4 * n_columns),
        Size(some, n_columns / 2),
        Size(n_levels, n_columns),
    ]


class _Shares(NamedTuple):
    of_plain: float
    of_sizes: dict[Size, float]
    gains: Vector  # of each held-out row, over the plain fit


def _weighed(plain: Vector, members: Sequence[Member]) -> _Shares:
    """The likeliest shares for the held-out rows, if the members of one size are weighted equally."""
    groups = {own.size: [other.scores for other in members if other.size == own.size] for own in members}
    scores = {size: logsumexp(own, axis=0) - np.log(len(own)) for size, own in groups.items()}
    while True:
        log_densities = np.array([plain, *scores.values()])
        odds, shares = softmax(log_densities, axis=0), np.full(len(log_densities), 1 / len(log_densities))
        for _ in range(_WEIGHING_ITERATIONS):  # EM, with one more row that only the plain fit explains
            counts = shares * (odds @ (1 / (shares @ odds))) + (np.arange(len(shares)) == 0)
            shares = counts / counts.sum()
        of_sizes = dict(zip(scores, shares[1:].tolist(), strict=True))
        if min(of_sizes.values(), default=1) >= _LEAST_SHARE:
            gains = logsumexp(log_densities - plain, axis=0, b=shares[:, None])
            return _Shares(float(shares[0]), of_sizes, gains)
        del scores[min(of_sizes, key=of_sizes.__getitem__)]


def _allotted(shares: dict[Size, float], n_members: int) -> list[Size]:
    """Each further member goes to the size that has the most to gain from one."""
    claims = [(share**2 / seat, size) for size, share in shares.items() for seat in range(1, n_members + 1)]
    return [size for _, size in sorted(claims, reverse=True)[:n_members]]


def _averaged(plain: Mixture, kept: Sequence[Member], shares: _Shares, n_rows: int) -> Mixture:
    sizes, broad = [member.size for member in kept], 1 / (n_rows + 1)
    weights = np.array([shares.of_plain, *(shares.of_sizes[size] / sizes.count(size) for size in sizes)])
    return union([plain, *(own.mixture for own in kept), broad_level(plain)], [*(1 - broad) * weights, broad])
