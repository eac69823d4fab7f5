"""A config with its tables read and its models planned."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from fmog_cli.arrays import Indices
from fmog_cli.errors import InputError, refusals_in, suggest
from fmog_cli.experiment.config import Config, DatasetConfig, GraphConfig
from fmog_cli.fitting.planning import resolve
from fmog_cli.inference.queries import RowError, check_regressors
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.pipeline.fit import checked_plan
from fmog_cli.pipeline.learn_graph import learn_graph
from fmog_cli.pipeline.observations import Observations, checked_arrows
from fmog_cli.spec.plan import Plan
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.structure import learning
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.tables.columns import choose_columns, refuse_totals
from fmog_cli.tables.csv.decoding import STDIN
from fmog_cli.tables.reading import read_table
from fmog_cli.tables.table import Table

MAX_COLUMNS = 2000


@dataclass(frozen=True)
class Dataset(Observations):
    """A table's rows, and how their graph is found. `place` names them in messages."""

    name: str
    place: str
    graph: GraphConfig
    given_graph: LearntGraph | None
    fold_labels: tuple[str, ...] | None
    notes: tuple[str, ...]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that a result depends on besides the values, as a config would give it."""
        graph = (
            {"edges": [list(edge) for edge in self.given_graph.graph.edges]}
            if self.given_graph
            else self.graph.independence.model_dump()
        )
        return {
            "columns": list(self.columns),
            "covariates": list(self.arrows.covariates),
            "parents": {child: list(own) for child, own in self.arrows.parents.items()},
            "steps": self.steps,
            "graph": graph,
        }

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of the settings and the values, however the table was saved."""
        settings = json.dumps(self.settings, sort_keys=True).encode()
        return hashlib.sha256(settings + self.values.astype("<f8").tobytes()).digest()

    def part(self, rows: Indices, place: str) -> Self:
        return replace(self, values=self.values[rows], place=place, fold_labels=None)

    def check(self) -> None:
        with refusals_in(self.place):
            self.check_values()
            if self.given_graph:
                self.check_graph(self.given_graph.graph)
            else:
                learning.check_size(len(self.values), len(self.columns), self.graph)

    def find_graph(self, progress: Callable[[int], object] | None = None) -> LearntGraph:
        return self.given_graph or learn_graph(self, self.graph.independence, progress)


@dataclass(frozen=True)
class Study:
    config: Config
    datasets: tuple[Dataset, ...]
    plans: dict[str, Plan]

    @property
    def tables(self) -> list[Path]:
        return [dataset.path for dataset in self.config.datasets.values()]

    @property
    def graph_files(self) -> list[Path]:
        return [dataset.graph.file for dataset in self.datasets if dataset.graph.file]

    def file_hashes(self) -> dict[str, str]:
        """The SHA-256 of each dataset's file. A pipe has none, since it cannot be read again."""
        hashes = {}
        for name, entry in self.config.datasets.items():
            if entry.path != STDIN and entry.path.is_file():
                with entry.path.open("rb") as file:
                    hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return hashes

    def resolved_config(self) -> dict[str, Any]:
        """A config with every choice spelt out, which repeats this study from any folder."""
        folds = self.config.folds
        datasets = {
            dataset.name: {
                "path": str(entry.path if entry.path == STDIN else entry.path.resolve()),
                "format": entry.format.model_dump(exclude_none=True),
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

    def check_plans(self, dataset: Dataset, graph: Graph) -> None:
        for name, plan in self.plans.items():
            with refusals_in(f"{dataset.place}, model {name!r}"):
                checked_plan(dataset, plan, graph)


def open_study(config: Config, cores: int = 1) -> Study:
    """Read every table, and refuse whatever in the config does not match them."""
    datasets = tuple(_open_dataset(name, entry, config, cores) for name, entry in config.datasets.items())
    plans = {name: resolve(settings) for name, settings in config.models.items()}
    columns = [column for dataset in datasets for column in dataset.columns]
    for name, plan in plans.items():
        for column in plan.k if isinstance(plan.k, dict) else ():
            if column not in columns:
                raise InputError(
                    f"models.{name}.k: {column!r} is not a modelled column. {suggest(column, columns)}"
                )
    return Study(config, datasets, plans)


def _open_dataset(name: str, entry: DatasetConfig, config: Config, cores: int) -> Dataset:
    table = read_table(entry.path, entry.format, cores)
    graph, fold_column = config.graph.overridden_by(entry.graph), config.folds.column
    saved = load_graph(graph.file) if graph.file else None
    requested = saved.graph.nodes if saved and entry.columns is None else entry.columns
    reserved = [*filter(None, [fold_column]), *(entry.covariates if requested is None else ())]
    choice = choose_columns(table, requested, reserved)
    if len(choice.names) > MAX_COLUMNS:
        raise InputError(
            f"{table.source}: {len(choice.names):,} columns would be modelled, and the limit is "
            f"{MAX_COLUMNS:,}. Choose fewer with --columns."
        )
    with refusals_in(f"Dataset {name!r}"):
        arrows = _arrows(entry, table, choice.names)
    values = table.numbers(arrows.inputs)
    refuse_totals(table, values)
    try:
        if arrows.mask().any():
            check_regressors(arrows, values)
    except RowError as error:
        raise InputError(f"{table.source}, line {table.lines[error.row]}: {error}") from error

    with refusals_in(f"datasets.{name}.steps"):
        steps = {table.resolve(column): step for column, step in entry.steps.items()}
    with refusals_in(str(graph.file or f"The graph of {name!r}")):
        given = _given_graph(graph, saved, table, choice.names)
    return Dataset(
        name=name,
        place=f"Dataset {name!r}",
        arrows=arrows,
        values=values,
        steps=steps,
        graph=graph,
        given_graph=given,
        fold_labels=None if fold_column is None else tuple(table.labels(fold_column)),
        notes=table.notes + choice.notes,
    )


def _arrows(entry: DatasetConfig, table: Table, columns: tuple[str, ...]) -> Arrows:
    """With names spelt as in the table."""
    parents = {table.resolve(child): list(map(table.resolve, own)) for child, own in entry.parents.items()}
    return checked_arrows(columns, list(map(table.resolve, entry.covariates)), parents)


def _given_graph(
    config: GraphConfig, saved: LearntGraph | None, table: Table, columns: tuple[str, ...]
) -> LearntGraph | None:
    """The user's graph on the modelled columns, with names spelt as in the table."""
    if saved is None:
        if config.edges is None:
            return None
        return LearntGraph(Graph.of(columns, [(table.resolve(a), table.resolve(b)) for a, b in config.edges]))

    spelling = {node: name for node in saved.graph.nodes if (name := table.match(node)) in columns}
    for column in columns:
        if column not in spelling.values():
            raise InputError(f"the graph has no column {column!r}. Learn it again, or leave the column out.")
    edges = [(spelling[a], spelling[b]) for a, b in saved.graph.subgraph(list(spelling)).edges]
    tests = [
        replace(t, a=spelling[t.a], b=spelling[t.b]) for t in saved.tests if {t.a, t.b} <= spelling.keys()
    ]
    return LearntGraph(Graph.of(columns, edges), tuple(tests), saved.settings)
