"""What weak instruments and approximate inference have cost a fitted density."""

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.errors import listing
from fmog_cli.inference.dense import budgeted
from fmog_cli.inference.particles.engine import ParticleEngine
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Graph
from fmog_cli.model.mixture import Budgeted, Particles
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.objective.least_squares import WEAK, two_stage
from fmog_cli.spec.record import MonteCarloError, Projection

_MOST_ROWS = 250


def instrument_warnings(rows: Rows, arrows: Arrows, graph: Graph) -> list[str]:
    stages = two_stage(arrows, rows.values, graph, rows.weights)[1] if arrows.parents else []
    warnings = {
        stage.child: f"The instruments for {listing(stage.confounded)} in the equation of {stage.child!r} "
        f"are weak: the first-stage F is {stage.strength:.2g}, under {WEAK}. Its coefficients may be far "
        "off, and their intervals too narrow. Find a stronger instrument, or more rows."
        for stage in stages
        if stage.is_weak
    }
    return list(warnings.values())


def monte_carlo_errors(density: Density, values: Matrix, threads: int) -> tuple[MonteCarloError, ...]:
    """Some evenly spaced rows are scored twice. The two differ by twice the variance of one."""
    rows = density.to_latent(density.errors(values[:: -(-len(values) // _MOST_ROWS)]))[0]
    records = []
    for names, mixture in density.components.items():
        if isinstance(mixture.inference, Particles):
            n_particles = mixture.inference.n_particles
            engine, own = ParticleEngine(mixture, n_particles), rows.columns(density.positions(names))
            first, second = (engine.log_density(own, threads, seed) for seed in range(2))
            error = float(np.sqrt(np.mean((first - second) ** 2) / 2))
            records.append(MonteCarloError(columns=names, particles=n_particles, row_error=error))
    return tuple(records)


def projections(density: Density) -> tuple[Projection, ...]:
    """The covariances that a budget leaves to be projected, and whether scores are bounds."""
    records = []
    for names, mixture in density.components.items():
        if not isinstance(mixture.inference, Budgeted):
            continue
        floor, batches = density.floor[density.positions(names)], budgeted.scored(mixture)
        stacks = (mixture.pool.gaussians(levels)[1] for levels in batches)
        changes = np.concatenate(
            [np.linalg.norm(budgeted.project(s, floor) - s, axis=(1, 2)) for s in stacks]
        )
        prior = np.exp(mixture.indicators.log_prior_of(np.concatenate(batches)))
        records.append(
            Projection(
                columns=names,
                n_kept=len(mixture.inference.kept),
                n_scored=len(changes),
                n_projected=int(np.count_nonzero(changes)),
                projected_probability=prior[changes > 0].sum(),
                largest_change=changes.max(),
                scores_are_bounds=budgeted.is_bound(mixture),
            )
        )
    return tuple(records)
