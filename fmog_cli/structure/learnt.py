"""A graph together with the evidence for it."""

from dataclasses import dataclass

from fmog_cli.model.graph import Graph
from fmog_cli.structure.settings import IndependenceSettings


@dataclass(frozen=True)
class PairTest:
    """The test of whether columns `a` and `b` are independent."""

    a: str
    b: str
    statistic: float
    p_value: float
    p_adjusted: float


@dataclass(frozen=True)
class LearntGraph:
    """A graph and the tests behind it. One that was given by its edges has no tests and no settings."""

    graph: Graph
    tests: tuple[PairTest, ...] = ()
    settings: IndependenceSettings | None = None
