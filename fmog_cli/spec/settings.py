"""A model's settings as a user writes them. What is left out is settled by `plan.resolve`."""

import re
from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, NonNegativeInt, Tag, field_validator

from fmog_cli.model.mixture import MAX_LISTED
from fmog_cli.schema import Schema
from fmog_cli.spec.candidate import Family, Margins
from fmog_cli.spec.priors import Auto, ExpertsPrior, PriorSettings, ShrinkagePrior

Kind = Literal["fmog", "lvm", "gaussian", "gmm", "lcm"]
Estimator = Literal["ml", "map", "bayes"]
AlgorithmName = Literal["direct", "icf", "relaxed", "sequential"]
Inference = Literal["auto", "exact", "budgeted", "particles"]
Init = Literal["auto", "lvm"]
Form = Literal["auto", "linear"]
Effort = Literal["low", "normal", "high"]

_Count = Annotated[int, Field(ge=1, le=100)]
Levels = Annotated[
    Annotated[_Count, Tag("[all]")]
    | Annotated[dict[str, _Count], Tag("[each]")]
    | Annotated[Auto, Tag("[auto]")],
    Discriminator(
        lambda value: "[each]" if isinstance(value, dict) else "[auto]" if value == "auto" else "[all]"
    ),
]


class ModelSettings(Schema):
    kind: Kind = "fmog"
    k: Levels | None = None
    indicators: Literal[Family, Auto] | None = None
    classes: int | None = Field(default=None, ge=2, le=20)
    margins: Literal[Margins, Auto] | None = None
    regression: Form | None = None
    sparse: bool | Auto | None = None
    estimator: Estimator | None = None
    prior: Annotated[PriorSettings, Field(discriminator="kind")] | None = None
    effort: Effort | None = None
    algorithm: AlgorithmName | None = None
    inference: Inference | None = None
    budget: int | None = Field(default=None, ge=1, le=MAX_LISTED)
    init: Init | None = None
    starts: int | None = Field(default=None, ge=1, le=1000)
    max_iter: int | None = Field(default=None, ge=1)
    tol: float | None = Field(default=None, gt=0)
    draws: int | None = Field(default=None, ge=4, le=100_000)
    chains: int | None = Field(default=None, ge=1, le=64)
    time_limit: float | None = Field(default=None, gt=0)
    stop_at: dict[str, NonNegativeInt] | None = None

    @field_validator("stop_at")
    @classmethod
    def _known_stages(cls, steps: dict[str, int] | None) -> dict[str, int] | None:
        for key in steps or ():
            if not re.fullmatch(r"(residuals|curves|search|fit|ensemble|blanks)[1-9]\d*", key):
                raise ValueError(
                    f"No stage is named {key!r}. Copy stop_at from the warning of a limited fit."
                )
        return steps

    @field_validator("prior", mode="before")
    @classmethod
    def _name_the_prior(cls, prior: Any) -> Any:
        """`prior: experts` stands for its defaults, and a prior's keys tell its kind."""
        if isinstance(prior, dict) and "kind" not in prior:
            named = ExpertsPrior if prior.keys() & ExpertsPrior.model_fields.keys() else ShrinkagePrior
            return {"kind": named().kind, **prior}
        return {"kind": prior} if isinstance(prior, str) else prior
