"""How a fit went, as its model file holds it."""

from fmog_cli.fitting.choice import Choice
from fmog_cli.fitting.contest import Trial
from fmog_cli.fitting.problem import Status
from fmog_cli.fitting.projection import Projection
from fmog_cli.schema import Schema


class Search(Schema):
    """What was tried for one connected component."""

    columns: tuple[str, ...]
    chosen: Choice
    trials: tuple[Trial, ...]


class FitRecord(Schema):
    """`train_loglik` and `trace` are in nats a row, in the table's own units."""

    status: Status
    train_loglik: float
    n_rows: int
    seed: int
    acceptance_rate: float | None = None
    projections: tuple[Projection, ...] | None = None
    warnings: tuple[str, ...]
    searches: tuple[Search, ...] | None = None
    trace: tuple[float, ...]
