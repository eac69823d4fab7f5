"""What a cross-validation found, as its run.json and its task files hold it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StringConstraints, model_validator

from fmog_cli.model.graph import Edge
from fmog_cli.optimize.status import Status
from fmog_cli.schema import Schema

FORMAT_VERSION = 1
KEY_DIGITS = 32

TaskKey = Annotated[str, StringConstraints(pattern=f"^[0-9a-f]{{{KEY_DIGITS}}}$")]


class Outcome(Schema):
    """One model on one fold. Scores are in nats a row, z-scored by the training rows unless `raw`."""

    task: TaskKey
    status: Literal[Status, "failed", "missing"]
    train_loglik: float | None = None
    test_loglik: float | None = None
    test_loglik_raw: float | None = None
    acceptance_rate: float | None = None
    warnings: tuple[str, ...] = ()
    seconds: float = 0.0

    @property
    def is_done(self) -> bool:
        return self.status not in ("failed", "missing")

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if self.is_done != (self.test_loglik is not None):
            raise ValueError("a task has a test_loglik exactly when it has finished")
        return self


class FoldGraph(Schema):
    edges: tuple[Edge, ...]
    warnings: tuple[str, ...] = ()
    seconds: float


class TaskRecord(Schema):
    """A task that has ended. It has no graph if finding that failed."""

    format_version: int = Field(ge=1)
    graph: FoldGraph | None = None
    outcome: Outcome


class FoldRecord(Schema):
    dataset: str
    fold: str
    n_train: int
    n_test: int
    graph: FoldGraph | None = None  # until one of the fold's tasks has ended
    models: dict[str, Outcome] = Field(min_length=1)


class RunRecord(Schema):
    format_version: int = Field(ge=1)
    config: dict[str, JsonValue]
    versions: dict[str, str]
    data_sha256: dict[str, str]
    folds: tuple[FoldRecord, ...] = Field(min_length=1)

    @property
    def models(self) -> list[str]:
        return list(self.folds[0].models)

    @property
    def done(self) -> set[str]:
        """The keys of the tasks that need not run again."""
        return {outcome.task for _, _, outcome in self.outcomes() if outcome.is_done}

    def dataset_config(self, name: str) -> dict[str, Any]:
        """Empty if the record was edited and lost it."""
        datasets = self.config.get("datasets")
        entry = datasets.get(name) if isinstance(datasets, dict) else None
        return entry if isinstance(entry, dict) else {}

    def columns(self, name: str) -> list[str]:
        columns = self.dataset_config(name).get("columns")
        return list(map(str, columns)) if isinstance(columns, list) else []

    def by_dataset(self) -> dict[str, list[FoldRecord]]:
        groups: dict[str, list[FoldRecord]] = {}
        for fold in self.folds:
            groups.setdefault(fold.dataset, []).append(fold)
        return groups

    def outcomes(self) -> Iterator[tuple[FoldRecord, str, Outcome]]:
        """Each outcome after its fold and model, in the order of scores.csv."""
        for folds in self.by_dataset().values():
            for model in self.models:
                for fold in folds:
                    yield fold, model, fold.models[model]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if any(list(fold.models) != self.models for fold in self.folds):
            raise ValueError("the folds do not all have the same models")
        if any(len(folds) < 2 for folds in self.by_dataset().values()):
            raise ValueError("a dataset has only one fold")
        return self
