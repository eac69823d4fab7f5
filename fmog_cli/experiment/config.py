"""The schema of a config."""

from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from fmog_cli.fitting.planning import resolve
from fmog_cli.model.graph import Edge
from fmog_cli.schema import Schema
from fmog_cli.spec.roles import Roles
from fmog_cli.spec.settings import Kind, ModelSettings
from fmog_cli.structure.learnt import IndependenceSettings
from fmog_cli.tables.format import AUTOMATIC, TableFormat

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]


class GraphConfig(IndependenceSettings):
    """The test that learns the graph, or else the graph itself as `edges` or a `file`."""

    edges: tuple[Edge, ...] | None = None
    file: Path | None = None

    @property
    def is_given(self) -> bool:
        return self.edges is not None or self.file is not None

    @property
    def independence(self) -> IndependenceSettings:
        return IndependenceSettings(**self.model_dump(include=set(IndependenceSettings.model_fields)))

    def overridden_by(self, other: Self) -> Self:
        """Settings of the test combine key by key. A given graph neither takes nor lends any."""
        changes = other.model_dump(exclude_unset=True)
        return other if changes and (self.is_given or other.is_given) else self.replace(**changes)

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.is_given and len(keys := self.model_dump(exclude_unset=True, exclude_none=True)) > 1:
            raise ValueError(
                f"A graph is learnt by a test, or given as edges, or given as a file, and this has "
                f"{' and '.join(keys)}. Keep one."
            )
        return self


class DatasetConfig(Roles):
    path: Path
    format: TableFormat = AUTOMATIC
    graph: GraphConfig = GraphConfig()


class FoldsConfig(Schema):
    """`n` random folds, drawn `repeats` times, or else one for each value of a `column`."""

    n: int = Field(default=5, ge=2)
    repeats: int = Field(default=1, ge=1, le=1000)
    column: str | None = None

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.column is not None and self.model_fields_set != {"column"}:
            raise ValueError(
                "Folds come from a column or are drawn at random. Give column, or n and repeats."
            )
        return self


def kind_named(name: str) -> str:
    """A model that is named after a kind is of that kind, unless it says otherwise."""
    return name if name in get_args(Kind) else "fmog"


def _defined(settings: ModelSettings) -> ModelSettings:
    resolve(settings)
    return settings


class Config(Schema):
    seed: int = Field(default=0, ge=0, lt=2**32)
    output: Path | None = None
    datasets: dict[Name, DatasetConfig] = Field(min_length=1)
    folds: FoldsConfig = FoldsConfig()
    graph: GraphConfig = GraphConfig()
    models: dict[Name, Annotated[ModelSettings, AfterValidator(_defined)]] = Field(min_length=1)

    @field_validator("folds", mode="before")
    @classmethod
    def _number_of_folds(cls, folds: Any) -> Any:
        return {"n": folds} if isinstance(folds, str | int) else folds

    @field_validator("models", mode="before")
    @classmethod
    def _kind_from_name(cls, models: Any) -> Any:
        if not isinstance(models, dict):
            return models
        return {
            name: {"kind": kind_named(name), **(model or {})} if isinstance(model, dict | None) else model
            for name, model in models.items()
        }
