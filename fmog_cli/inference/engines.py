"""The one place that chooses a mixture's engine."""

from fmog_cli.arrays import Vector
from fmog_cli.inference.base import Engine
from fmog_cli.inference.dense.engine import DenseEngine
from fmog_cli.inference.particles.engine import ParticleEngine
from fmog_cli.inference.tree.engine import TreeEngine
from fmog_cli.model.mixture import Budgeted, Exact, Mixture, Particles


def engine_for(mixture: Mixture, floor: Vector) -> Engine:
    """`floor` (n_vars,) is the mixture's variance floor."""
    match mixture.inference:
        case Exact():
            return TreeEngine(mixture, DenseEngine(mixture, floor))
        case Budgeted():
            return DenseEngine(mixture, floor)
        case Particles(n_particles):
            return ParticleEngine(mixture, n_particles)
