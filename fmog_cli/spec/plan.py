"""A model's settings with every default filled in."""

from typing import Literal

from fmog_cli.model.graph import Graph
from fmog_cli.schema import Schema
from fmog_cli.spec.candidate import Family, Margins
from fmog_cli.spec.priors import Auto, PriorSettings
from fmog_cli.spec.settings import AlgorithmName, Effort, Estimator, Form, Inference, Init, Kind

DEFAULT_LEVELS = 2
DEFAULT_PARTICLES = 128


class Plan(Schema):
    """All that a fit does, with `auto` for what it chooses. The plain mixture's own EM has no `algorithm`."""

    kind: Kind
    k: int | dict[str, int] | Auto
    indicators: Literal[Family, Auto] = "independent"
    classes: int | None = None
    margins: Literal[Margins, Auto] = "none"
    regression: Form = "linear"
    sparse: bool | Auto = False
    estimator: Estimator
    prior: PriorSettings | None = None
    effort: Effort | None = None
    algorithm: AlgorithmName | None = None
    inference: Inference = "exact"
    budget: int | None = None
    init: Init
    starts: int
    max_iter: int
    tol: float
    draws: int | None = None
    chains: int | None = None
    time_limit: float | None = None
    stop_at: dict[str, int] | None = None  # where a time limit cut each stage short

    def levels(self, column: str) -> int:
        """In the simplest model that the plan allows."""
        if isinstance(self.k, dict):
            return self.k.get(column, DEFAULT_LEVELS)
        return 1 if self.k == "auto" else self.k

    @property
    def has_one_indicator(self) -> bool:
        """For all columns, which ties them together whatever the graph."""
        return self.kind in ("gmm", "lcm")

    def graph_of(self, given: Graph) -> Graph:
        """The graph that the fitted density obeys."""
        return Graph.complete(given.nodes) if self.has_one_indicator else given

    @property
    def n_particles(self) -> int:
        """How many there are, wherever they are used."""
        return self.budget or DEFAULT_PARTICLES
