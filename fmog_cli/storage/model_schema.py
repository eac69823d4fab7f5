"""The shape of model.json. Each record checks what it can see by itself."""

from dataclasses import asdict
from itertools import pairwise
from math import isclose
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from fmog_cli.model.columns.recording import Recording
from fmog_cli.model.curves import Curves
from fmog_cli.model.margin import Margin
from fmog_cli.model.mixture import MAX_LISTED
from fmog_cli.model.rules import AnyRule
from fmog_cli.schema import Schema
from fmog_cli.spec.plan import Plan
from fmog_cli.spec.record import FitRecord
from fmog_cli.spec.roles import TrainingRoles


def _summing_to_one(weights: tuple[float, ...]) -> tuple[float, ...]:
    if not isclose(sum(weights), 1):
        raise ValueError("the weights do not sum to 1")
    return weights


_Number = Annotated[float, Field(ge=-1e30, le=1e30)]  # on the scale of z, where no fit comes near that
_Positive = Annotated[float, Field(gt=0, le=1e30)]
Weights = Annotated[tuple[PositiveFloat, ...], AfterValidator(_summing_to_one)]


class MarginEntry(Schema):
    knots: tuple[_Number, ...] = Field(min_length=2)
    slopes: tuple[_Positive, ...]
    origin: _Number
    tail_widths: tuple[_Positive, _Positive]
    bounds: tuple[_Number, _Number] | None = None

    @model_validator(mode="after")
    def _check_knots(self) -> Self:
        if len(self.slopes) != len(self.knots) or any(a >= b for a, b in pairwise(self.knots)):
            raise ValueError("a margin needs rising knots, and a slope for each")
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError("a margin needs rising bounds")
        return self

    @classmethod
    def of(cls, margin: Margin) -> Self:
        entry = asdict(margin) | {"bounds": margin.bounds if np.isfinite(margin.bounds).all() else None}
        return cls.model_validate(entry)

    def decoded(self) -> Margin:
        knots, slopes = np.array(self.knots), np.array(self.slopes)
        return Margin(knots, slopes, self.origin, self.tail_widths, self.bounds or Margin.bounds)


class ColumnEntry(Schema):
    """`floor`, `means` and `variances` are those of z = margin((error - centre) / scale).

    The error is the column, less each regressor in `coefficients` times its coefficient, or else what
    its `curves` leave. A nominal column has an entry for each of its latent coordinates.
    """

    name: str
    coefficients: dict[str, float] | None = None
    curves: Curves | None = None
    centre: float
    scale: float = Field(gt=0, le=1e200)
    margin: MarginEntry | None = None
    floor: _Positive
    means: tuple[_Number, ...]
    variances: tuple[_Positive, ...]


class TypeEntry(Schema):
    """A column's type. Numbers may have bounds, and categories have their counts in the training rows.

    `thresholds` are those of each latent coordinate, and `declared` says that the user gave the type.
    Answers stop at `least`, short of a lower bound that no training cell reached, and at `most`.
    """

    type: Literal["continuous", "integer", "ordinal", "nominal"]
    lower: float | None = None
    upper: float | None = None
    least: float | None = None
    most: float | None = None
    declared: bool | None = None
    categories: tuple[str, ...] | None = None
    counts: tuple[Annotated[int, Field(ge=0, le=10**16)], ...] | None = None
    thresholds: tuple[tuple[_Number, ...], ...] | None = None


class RulesEntry(Schema):
    """The table's modelled `columns`, the `types` of those that are derived, and the rules."""

    columns: tuple[str, ...]
    types: dict[str, TypeEntry]
    exact: tuple[AnyRule, ...] = Field(min_length=1)


class IndicatorEntry(Schema):
    """After a budgeted fit, `kept` has this indicator's level in each kept configuration."""

    columns: tuple[str, ...] = Field(min_length=1)
    weights: Weights
    kept: tuple[NonNegativeInt, ...] | None = Field(default=None, min_length=1, max_length=MAX_LISTED)

    @model_validator(mode="after")
    def _check_kept(self) -> Self:
        if self.kept and max(self.kept) >= len(self.weights):
            raise ValueError("a kept configuration has a level that does not exist")
        return self


class CouplingEntry(Schema):
    """A hidden class with probabilities `shares`. `weights[column][h]` are the column's, given class h."""

    shares: Weights
    weights: dict[str, tuple[Weights, ...]] = Field(min_length=1)


class EdgeEntry(Schema):
    """`covariances[i][j]` is for level i of `a` and level j of `b`.

    If they share an indicator, there is one row, with the covariance at each level.
    """

    a: str
    b: str
    covariances: tuple[tuple[float, ...], ...]


class ParticlesEntry(Schema):
    """The component of `column` is answered by `budget` particles, and its pool is definite as a whole.

    `between_levels` are the covariances that make it so, row by row above the diagonal.
    """

    column: str
    budget: int = Field(ge=1, le=MAX_LISTED)
    between_levels: tuple[float, ...]


class SourceEntry(Schema):
    """The own mixture of some columns that are independent of the other sources. Its z are the model's.

    The model's mixture then joins every pair of their component, and gives only the rest, given the sources.
    """

    columns: tuple[ColumnEntry, ...] = Field(min_length=1)
    indicators: tuple[IndicatorEntry, ...]
    edges: tuple[EdgeEntry, ...]

    couplings: ClassVar[None] = None
    particles: ClassVar[None] = None


class DrawsEntry(Schema):
    """A draw's parameters are `centre` + `spread` * its deviations, for `each` draws of some `chains`.

    `deviations` is the base64 of little-endian 32-bit floats, draw after draw, for the parameters that have a
    spread. `checksum` is their CRC-32.
    """

    chains: int = Field(ge=1, le=64)
    each: int = Field(ge=4, le=1000)
    centre: tuple[float, ...]
    spread: tuple[NonNegativeFloat, ...]
    checksum: int
    deviations: str


class ModelEntries(Schema):
    format_version: int = Field(ge=1)
    settings: Plan
    missing: tuple[str, ...] | None = None
    roles: TrainingRoles | None = None
    covariates: tuple[str, ...] | None = None
    types: dict[str, TypeEntry] | None = None
    rules: RulesEntry | None = None
    recordings: dict[str, Recording] | None = None
    columns: tuple[ColumnEntry, ...] = Field(min_length=1)
    indicators: tuple[IndicatorEntry, ...]
    couplings: tuple[CouplingEntry, ...] | None = None
    edges: tuple[EdgeEntry, ...]
    particles: tuple[ParticlesEntry, ...] | None = None
    sources: tuple[SourceEntry, ...] | None = None
    fit: FitRecord
    draws: DrawsEntry | None = None

    @field_validator("fit", mode="before")
    @classmethod
    def _count_members(cls, entry: Any) -> Any:
        """Formats 1 and 2 have a candidate's `members` as `pooled`, and may count their levels as `grown`."""
        if isinstance(entry, list):
            return [cls._count_members(item) for item in entry]
        if not isinstance(entry, dict):
            return entry
        if "indicators" in entry:
            return {
                "members" if key == "pooled" else key: item for key, item in entry.items() if key != "grown"
            }
        return {key: cls._count_members(item) for key, item in entry.items()}
