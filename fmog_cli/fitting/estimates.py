"""The Monte Carlo error of the scores that particles give."""

import numpy as np

from fmog_cli.arrays import Matrix
from fmog_cli.fitting.record import Estimate
from fmog_cli.inference.particles import Filter
from fmog_cli.model.density import Density

_MOST_ROWS = 250


def estimates(density: Density, values: Matrix, threads: int) -> tuple[Estimate, ...]:
    """Some evenly spaced rows are scored twice. The two differ by twice the variance of one."""
    rows = density.to_latent(values[:: -(-len(values) // _MOST_ROWS)])[0]
    found = []
    for names, mixture in density.components.items():
        if mixture.particles:
            engine, own = Filter(mixture, mixture.particles), rows[:, density.graph.positions(names)]
            first, second = (engine.log_density(own, threads, seed) for seed in range(2))
            error = float(np.sqrt(np.mean((first - second) ** 2) / 2))
            found.append(Estimate(columns=names, particles=mixture.particles, row_error=error))
    return tuple(found)
