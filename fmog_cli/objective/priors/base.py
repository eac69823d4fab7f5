"""What every prior on a mixture gives. A barrier is a prior that an optimiser adds for a while."""

from typing import NamedTuple, Protocol

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.pool import Pool


class Term(NamedTuple):
    """A log prior on the pool, up to a constant, and the Dirichlet prior that goes with it."""

    value: float = 0.0
    d_covariance: Matrix | float = 0.0  # (n_entries, n_entries), with df = tr(d_covariance dM)
    pseudo_counts: Vector | float = 0.0  # rows added to each of the indicators' weights
    closeness: Vector | float = 0.0  # (n_configs,), which grows as a configuration nears the boundary
    d_mean: Vector | float = 0.0  # (n_entries,)


class BarrierWeights(NamedTuple):
    """The term -mean_c(log_det log|A^c| + trace tr(U inv(A^c))) / 2, with U = diag(`units`) by entry."""

    log_det: float
    trace: float
    units: Vector


class Curvature(NamedTuple):
    """A positive stand-in for minus a log prior's Hessian."""

    diagonal: Vector | float = 0.0  # (n_covariances,)
    barrier: BarrierWeights | None = None
    of_means: Vector | float = 0.0  # (n_entries,), also a diagonal


class Prior(Protocol):
    keeps_definite: bool  # if not, a fit adds a barrier

    def evaluate(self, pool: Pool) -> Term:
        """One that keeps the pool definite raises `NotPositiveDefiniteError` where it is not."""

    def curvature(self, pool: Pool) -> Curvature: ...


class Flat:
    """No prior."""

    keeps_definite = False

    def evaluate(self, pool: Pool) -> Term:
        return Term()

    def curvature(self, pool: Pool) -> Curvature:
        return Curvature()
