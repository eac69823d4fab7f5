"""A dataset of a config, with its table read: the rows to model, and what to tell the user about them."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fmog_cli.arrays import Indices, Mask
from fmog_cli.errors import InputError, refusals_in
from fmog_cli.experiment.config import Config, GraphConfig
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import check_graph, check_values
from fmog_cli.pipeline.learn_graph import graph_warnings, learn_graph
from fmog_cli.spec.roles import Roles, TrainingRoles
from fmog_cli.spec.types import written
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.structure import learning
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.tables.column_types import retyped, types_note
from fmog_cli.tables.prepare import prepare, without
from fmog_cli.tables.reading import read_table
from fmog_cli.tables.table import Table


@dataclass(frozen=True)
class Dataset(Rows):
    """A table's rows, and how their graph is found. `place` names them in messages."""

    name: str
    place: str
    roles: TrainingRoles
    asked: Roles
    graph: GraphConfig
    given_graph: LearntGraph | None
    seed: int
    fold_labels: NDArray[np.str_] | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that a result depends on besides the rows, as a config would give it."""
        unused = {key for key in ("joint", "stability") if not getattr(self.graph, key)}
        graph = self.graph.independence.model_dump(exclude=unused)
        if self.given_graph:
            graph = {"edges": [list(edge) for edge in self.given_graph.graph.edges]}
        return {
            "columns": list(self.columns),
            "covariates": list(self.arrows.shared_covariates),
            "parents": {child: list(names) for child, names in self.arrows.parents.items()},
            "steps": self.steps,
            "graph": graph,
            "types": self.asked.model_dump(mode="json", exclude_none=True)["types"] or "auto",
            "rules": self.asked.rules,
        }

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of the settings, types, values, groups, times and weights, however they were saved."""
        types = written(self.arrows.types, self.arrows.inputs)
        settings = json.dumps([self.settings, types], sort_keys=True).encode()
        arrays = self.values, self.groups, self.times, self.weights
        parts = (b"-" if array is None else array.astype("<f8").tobytes() for array in arrays)
        return hashlib.sha256(settings + bytes([self.is_survey]) + b"".join(parts)).digest()

    @property
    def is_learnt(self) -> bool:
        """Whether tests give its graph, or gave it."""
        return self.given_graph is None or self.given_graph.was_learnt

    def take(self, rows: Indices | Mask) -> Self:
        labels = None if self.fold_labels is None else self.fold_labels[rows]
        return replace(super().take(rows), fold_labels=labels)

    def typed_by(self, rows: Indices) -> Self:
        """With whatever the config leaves open of the types settled by those rows alone."""
        types, values = retyped(self.arrows, self.values, self.asked, rows)
        return replace(self, arrows=replace(self.arrows, types=types), values=values)

    def without(self, names: Collection[str]) -> Self:
        """With some columns or covariates left out."""
        rows = without(self, names)
        if names and (given := self.given_graph):
            graph = LearntGraph(given.graph.subgraph(rows.columns), had_tests=given.was_learnt)
            return replace(rows, given_graph=graph)
        return rows

    def check(self) -> None:
        with refusals_in(self.place):
            check_values(self)
            if self.given_graph:
                check_graph(self, self.given_graph.graph)
            else:
                learning.check_size(max(len(self.values), round(self.size)), len(self.columns), self.graph)

    def find_graph(
        self, progress: Callable[[int], object] | None = None, runtime: Runtime | None = None
    ) -> tuple[LearntGraph, list[str]]:
        """The graph, and any warnings about it."""
        learnt = self.given_graph or learn_graph(self, self.graph.independence, progress, self.seed, runtime)
        return learnt, graph_warnings(self, learnt)


def open_dataset(name: str, config: Config, cores: int) -> Dataset:
    """Read the table, and refuse whatever in the config does not match it."""
    entry, fold_column = config.datasets[name], config.folds.column
    table = read_table(entry.path, entry.format, cores)
    graph = config.graph.overridden_by(entry.graph)
    saved = load_graph(graph.file) if graph.file else None
    prepared = prepare(table, with_graph_columns(entry, saved, table), fold_column=fold_column)
    rows = prepared.rows
    with refusals_in(str(graph.file or f"The graph of {name!r}")):
        given = given_graph(saved, graph.edges, table, rows.columns)
    is_typed = any(kind != Continuous(lower=0) for kind in rows.arrows.types.by_name.values())
    return Dataset(
        **{field.name: getattr(rows, field.name) for field in fields(Rows)},
        name=name,
        place=f"Dataset {name!r}",
        roles=prepared.roles,
        asked=entry.spelt(table.resolve),
        graph=graph,
        given_graph=given,
        seed=config.seed,
        fold_labels=np.array(table.labels(fold_column, prepared.positions)) if fold_column else None,
        notes=(*table.notes, *prepared.notes, *([types_note(table.source, rows.arrows)] if is_typed else [])),
        warnings=prepared.warnings,
    )


def with_graph_columns(roles: Roles, saved: LearntGraph | None, table: Table) -> Roles:
    """Unless columns are named, those of a saved graph that have no other role are modelled."""
    if saved is None or roles.columns is not None or roles.target:
        return roles
    unwanted = set(map(table.resolve, [*roles.of_rows, *roles.exclude]))
    columns = tuple(node for node in saved.graph.nodes if table.match(node) not in unwanted)
    return roles.replace(columns=columns)


def given_graph(
    saved: LearntGraph | None, edges: Sequence[Edge] | None, table: Table, columns: tuple[str, ...]
) -> LearntGraph | None:
    """The user's graph on the modelled columns, with names spelt as in the table."""
    if saved is None:
        if edges is None:
            return None
        return LearntGraph(Graph.of(columns, [(table.resolve(a), table.resolve(b)) for a, b in edges]))

    spelling = {node: name for node in saved.graph.nodes if (name := table.match(node)) in columns}
    for column in columns:
        if column not in spelling.values():
            raise InputError(f"the graph has no column {column!r}. Learn it again, or leave the column out.")
    edges = [(spelling[a], spelling[b]) for a, b in saved.graph.subgraph(list(spelling)).edges]
    tests = [
        replace(t, a=spelling[t.a], b=spelling[t.b]) for t in saved.tests if {t.a, t.b} <= spelling.keys()
    ]
    untested = [(spelling[a], spelling[b]) for a, b in saved.untested if {a, b} <= spelling.keys()]
    joint = [
        replace(t, column=spelling[t.column], others=tuple(spelling[other] for other in t.others))
        for t in saved.joint_tests
        if {t.column, *t.others} <= spelling.keys()
    ]
    graph = Graph.of(columns, edges)
    return replace(saved, graph=graph, tests=tuple(tests), untested=tuple(untested), joint_tests=tuple(joint))
