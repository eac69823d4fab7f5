"""A model's settings as a user writes them. What is left out is settled by `plan.resolve`."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from fmog_cli.fitting.priors import ExpertsPrior
from fmog_cli.inference.listed import MAX_LISTED
from fmog_cli.schema import Schema

Kind = Literal["fmog", "lvm", "gaussian", "gmm"]
Estimator = Literal["ml", "map"]
AlgorithmName = Literal["direct", "icf", "relaxed", "sequential"]
Init = Literal["auto", "lvm"]

_Count = Annotated[int, Field(ge=1, le=100)]
Levels = Annotated[
    Annotated[_Count, Tag("[all]")] | Annotated[dict[str, _Count], Tag("[each]")],
    Discriminator(lambda value: "[each]" if isinstance(value, dict) else "[all]"),
]


class ModelSettings(Schema):
    kind: Kind = "fmog"
    k: Levels | None = None
    indicators: Literal["independent"] | None = None
    margins: Literal["none"] | None = None
    estimator: Estimator | None = None
    prior: ExpertsPrior | None = None
    algorithm: AlgorithmName | None = None
    inference: Literal["auto", "exact", "budgeted"] | None = None
    budget: int | None = Field(default=None, ge=1, le=MAX_LISTED)
    init: Init | None = None
    starts: int | None = Field(default=None, ge=1, le=1000)
    max_iter: int | None = Field(default=None, ge=1)
    tol: float | None = Field(default=None, gt=0)
