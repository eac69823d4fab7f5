"""A config with its tables read and its models planned."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fmog_cli.errors import InputError, refusals_in, suggest
from fmog_cli.experiment.config import Config
from fmog_cli.experiment.dataset import Dataset, open_dataset
from fmog_cli.experiment.request import Request, load_config
from fmog_cli.fitting.planning import for_table, needs_of, resolve
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline.fit import checked_plan
from fmog_cli.spec.plan import Plan
from fmog_cli.tables.format import STDIN


@dataclass(frozen=True)
class Study:
    config: Config
    datasets: tuple[Dataset, ...]
    plans: dict[str, Plan]

    @classmethod
    def of(cls, config: Config, datasets: tuple[Dataset, ...]) -> Self:
        plans = {name: resolve(settings) for name, settings in config.models.items()}
        columns = [column for dataset in datasets for column in dataset.columns]
        for name, plan in plans.items():
            for column in plan.k if isinstance(plan.k, dict) else ():
                if column not in columns:
                    raise InputError(
                        f"models.{name}.k: {column!r} is not a modelled column. {suggest(column, columns)}"
                    )
        return cls(config, datasets, plans)

    @property
    def inputs(self) -> list[Path]:
        """The tables and graph files, which no output may replace."""
        graphs = [dataset.graph.file for dataset in self.datasets if dataset.graph.file]
        return [entry.path for entry in self.config.datasets.values()] + graphs

    def destination(self, output: Path | None, example: str) -> Path:
        if path := output or self.config.output:
            return path
        raise InputError(f"Say where the results go: -o {example}, or `output:` in a config.")

    def file_hashes(self) -> dict[str, str]:
        """The SHA-256 of each dataset's file or folder. A pipe has none, since it cannot be read again."""
        return {
            name: _sha256(entry.path)
            for name, entry in self.config.datasets.items()
            if entry.path != STDIN and (entry.path.is_file() or entry.path.is_dir())
        }

    def resolved_config(self) -> dict[str, Any]:
        """A config that repeats this study from any folder. It leaves open only what each fold decides."""
        folds = self.config.folds
        datasets = {
            dataset.name: {
                "path": str(entry.path if entry.path == STDIN else entry.path.resolve()),
                **entry.model_dump(mode="json", exclude={"path", "target"}, exclude_none=True),
                **({} if dataset.roles.groups else {"groups": False}),
                **dataset.settings,
            }
            for dataset, entry in zip(self.datasets, self.config.datasets.values(), strict=True)
        }
        return {
            "seed": self.config.seed,
            "datasets": datasets,
            "folds": folds.model_dump(include={"n", "repeats"} if folds.column is None else {"column"}),
            "models": {name: plan.model_dump(exclude_none=True) for name, plan in self.plans.items()},
        }

    def check_needs(self) -> None:
        """Refuse a model that cannot take some table, whatever its graph may be."""
        for dataset in self.datasets:
            needs = needs_of(dataset)
            for name, plan in self.plans.items():
                with refusals_in(f"{dataset.place}, model {name!r}"):
                    for_table(plan, needs)

    def check_plans(self, dataset: Dataset, graph: Graph) -> None:
        for name, plan in self.plans.items():
            with refusals_in(f"{dataset.place}, model {name!r}"):
                checked_plan(dataset, plan, graph)


def open_study(
    request: Request,
    cores: int,
    note: Callable[..., None],
    warn: Callable[[str, Iterable[str]], None],
    default_models: Sequence[str] = ("fmog",),
) -> Study:
    """Read every table, tell what was decided about it, and refuse whatever in the config does not match."""
    config = load_config(request, default_models)
    study = Study.of(config, tuple(open_dataset(name, config, cores) for name in config.datasets))
    for dataset in study.datasets:
        note(*dataset.notes)
        dataset.check()
        warn(dataset.name, dataset.warnings)
    return study


def _sha256(path: Path) -> str:
    """Of a file, or of the digests of a folder's files in order of name."""
    if path.is_dir():
        parts = (_sha256(part) for part in sorted(path.rglob("*")) if part.is_file())
        return hashlib.sha256("".join(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
