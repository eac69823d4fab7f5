"""How many draws the answers rest on, for whoever asked for them.

With n effective draws, the standard error of a score is at most about 1 / sqrt(n) nats, and that of a mean as
many of its column's standard deviations.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from fmog_cli.arrays import Vector

_FEW = 100


@dataclass
class Audit:
    """Counts of the answers that came from draws, and the least effective number of draws behind any."""

    n_drawn: int = 0
    n_rough: int = 0
    least: float = np.inf

    @property
    def error(self) -> float:
        """That of the worst answer. It is 0 if all are exact."""
        return float(self.least**-0.5)

    def warnings(self) -> list[str]:
        warning = (
            f"Some answers with a blank parent rest on few draws ({self.n_rough:,} of {self.n_drawn:,}, with "
            f"an effective sample size as low as {self.least:.0f}). Their error is up to {self.error:.1g} "
            "standard deviations, or nats in a score. Give more of the parents, or look for an extreme value."
        )
        return [warning] if self.n_rough else []


_CURRENT: ContextVar[Audit | None] = ContextVar("audit", default=None)


@contextmanager
def audited() -> Iterator[Audit]:
    """An audit of the answers that are given inside."""
    token = _CURRENT.set(audit := Audit())
    try:
        yield audit
    finally:
        _CURRENT.reset(token)


def record(effective_sizes: Vector) -> None:
    if audit := _CURRENT.get():
        audit.n_drawn += len(effective_sizes)
        audit.n_rough += int(np.count_nonzero(effective_sizes < _FEW))
        audit.least = min(audit.least, float(effective_sizes.min()))
