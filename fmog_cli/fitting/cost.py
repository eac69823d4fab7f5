"""How much a search may spend. Work is counted and never timed, so a seed gives one result."""

from dataclasses import dataclass

import numpy as np

from fmog_cli.fitting.arrangement import Arrangement, covariances_at_once
from fmog_cli.inference.particles.given_configs import reach
from fmog_cli.spec.settings import Effort


@dataclass(frozen=True)
class EffortLimits:
    held_out_rows: int  # inner folds are added until they hold so many
    search_rows: int  # a longer table is searched on a sample
    work: float  # for one iteration of one candidate
    cliques: int  # that have their levels chosen
    rivals: int  # cliques that compete to lead
    sketch_folds: int  # at most, where candidates are only sketched
    members: int  # of an ensemble, besides the first fit


EFFORT_LIMITS: dict[Effort, EffortLimits] = {
    "low": EffortLimits(
        held_out_rows=100, search_rows=1000, work=1e7, cliques=1, rivals=1, sketch_folds=2, members=4
    ),
    "normal": EffortLimits(
        held_out_rows=600, search_rows=4000, work=1e8, cliques=4, rivals=3, sketch_folds=4, members=12
    ),
    "high": EffortLimits(
        held_out_rows=5000, search_rows=20_000, work=2e9, cliques=20, rivals=6, sketch_folds=5, members=32
    ),
}


def work(arrangement: Arrangement, n_rows: int, has_intervals: bool = False) -> float:
    """Roughly the multiply-adds of one iteration: the rows on the tree, and a share of the preconditioner."""
    layout = arrangement.layout
    of_a_row, n_nodes, n_live = 0.0, 1, layout.n_entries
    for size, k in zip(layout.sizes, layout.levels, strict=True):
        n_nodes, n_live = n_nodes * k, n_live - size * k
        of_a_row += n_nodes * size * (n_live + (size + 1) / 2)
    if has_intervals:  # each configuration is swept by itself
        of_a_row = layout.n_configs * swept_work(layout.n_vars)
    n_parts = layout.levels[0] if layout.sizes[0] > 1 else 1
    n_pairs, n_covariances = len(arrangement.graph.edges), covariances_at_once(arrangement.graph, layout)
    preconditioner = min(layout.n_configs, 512 * n_parts) * n_pairs**2 / 10 + n_parts * n_covariances**3 / 500
    return (n_rows + 3 * layout.n_vars) * of_a_row + preconditioner


def swept_work(n_vars: int) -> float:
    """For one row with intervals, in one configuration."""
    return n_vars**3 / 6 + 100 * n_vars


def particle_work(arrangement: Arrangement, n_rows: int, budget: int) -> float:
    """The same for particles, discounted because they need few iterations and few candidates."""
    n_vars = arrangement.layout.n_vars
    widths = reach(arrangement.graph.support()) - np.arange(n_vars)
    return n_rows * budget * float(np.sum((widths * arrangement.layout.n_entries / n_vars) ** 2)) / 5000
