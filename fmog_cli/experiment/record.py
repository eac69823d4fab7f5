"""What a cross-validation found, as its run.json holds it."""

from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from fmog_cli.fitting.problem import Status
from fmog_cli.model.graph import Edge
from fmog_cli.schema import Schema

FORMAT_VERSION = 1


class Outcome(Schema):
    """One model on one fold. Scores are in nats a row, z-scored by the training rows unless `raw`."""

    status: Literal[Status, "failed"]
    train_loglik: float | None = None
    test_loglik: float | None = None
    test_loglik_raw: float | None = None
    acceptance_rate: float | None = None
    warnings: tuple[str, ...] = ()
    seconds: float


class FoldRecord(Schema):
    dataset: str
    fold: str
    n_train: int
    n_test: int
    edges: tuple[Edge, ...]
    graph_seconds: float
    models: dict[str, Outcome] = Field(min_length=1)


class RunRecord(Schema):
    format_version: int = Field(ge=1)
    config: dict[str, JsonValue]
    versions: dict[str, str]
    data_sha256: dict[str, str]
    seconds: float
    folds: tuple[FoldRecord, ...] = Field(min_length=1)

    @property
    def models(self) -> list[str]:
        return list(self.folds[0].models)

    def by_dataset(self) -> dict[str, list[FoldRecord]]:
        groups: dict[str, list[FoldRecord]] = {}
        for fold in self.folds:
            groups.setdefault(fold.dataset, []).append(fold)
        return groups

    @model_validator(mode="after")
    def _check_models(self) -> Self:
        if any(list(fold.models) != self.models for fold in self.folds):
            raise ValueError("the folds do not all have the same models")
        return self
