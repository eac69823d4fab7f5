"""A dataset of a config, with its table read: the rows to model, and what to tell the user about them."""

import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices
from fmog_cli.errors import InputError, refusals_in
from fmog_cli.experiment.config import Config, DatasetConfig, GraphConfig
from fmog_cli.fitting.planning import needs_of
from fmog_cli.inference.queries import RowError, check_declared, check_regressors
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import check_graph, check_values, checked_arrows
from fmog_cli.pipeline.learn_graph import learn_graph
from fmog_cli.pipeline.screening import measurements
from fmog_cli.spec.types import TypeSettings, written
from fmog_cli.storage.graph_file import load_graph
from fmog_cli.structure import learning
from fmog_cli.structure.learnt import LearntGraph
from fmog_cli.tables.coding import coded
from fmog_cli.tables.column_types import choose_types, doubtful_blanks, named_types, retyped, types_notes
from fmog_cli.tables.columns import ColumnChoice, choose_columns, refuse_totals
from fmog_cli.tables.reading import read_table
from fmog_cli.tables.screening import row_warnings
from fmog_cli.tables.table import Table

MAX_COLUMNS = 2000


@dataclass(frozen=True)
class Dataset(Rows):
    """A table's rows, and how their graph is found. `place` names them in messages."""

    name: str
    place: str
    named_types: dict[str, TypeSettings] | None
    graph: GraphConfig
    given_graph: LearntGraph | None
    seed: int
    fold_labels: tuple[str, ...] | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that a result depends on besides the values and groups, as a config would give it."""
        graph = (
            {"edges": [list(edge) for edge in self.given_graph.graph.edges]}
            if self.given_graph
            else self.graph.independence.model_dump(exclude=self._unused_graph_keys)
        )
        types = {
            name: own.model_dump(mode="json", exclude_none=True)
            for name, own in (self.named_types or {}).items()
        }
        return {
            "columns": list(self.columns),
            "covariates": list(self.arrows.shared_covariates),
            "parents": {child: list(own) for child, own in self.arrows.parents.items()},
            "steps": self.steps,
            "graph": graph,
        } | ({} if self.named_types is None else {"types": types})

    @property
    def _unused_graph_keys(self) -> set[str]:
        return {key for key in ("joint", "stability") if not getattr(self.graph, key)}

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash of the settings, types, values and groups, however the table was saved."""
        types = written(self.arrows.types, self.arrows.inputs)
        settings = json.dumps([self.settings, types], sort_keys=True).encode()
        groups = b"" if self.groups is None else self.groups.astype("<i8").tobytes()
        return hashlib.sha256(settings + self.values.astype("<f8").tobytes() + groups).digest()

    def part(self, rows: Indices, place: str) -> Self:
        return replace(self.take(rows), place=place, fold_labels=None)

    @property
    def may_have_types(self) -> bool:
        """Whether some of the rows could have categories, whole numbers or atoms."""
        is_left_open = self.named_types is not None and not self.named_types.keys() >= {*self.columns}
        return is_left_open or "types" in needs_of(self).values()

    def typed_by(self, rows: Indices) -> Self:
        """With whatever the config leaves open of the types settled by those rows alone."""
        types, values = retyped(self.arrows, self.values, self.named_types, rows)
        return replace(self, arrows=replace(self.arrows, types=types), values=values)

    def without(self, names: Collection[str]) -> Self:
        """With some columns or covariates left out."""
        if not names:
            return self

        def kept(own: tuple[str, ...]) -> list[str]:
            return [name for name in own if name not in names]

        old = self.arrows
        parents = {child: kept(own) for child, own in old.parents.items() if child not in names}
        types = Types({name: own for name, own in old.types.by_name.items() if name not in names})
        arrows = checked_arrows(kept(old.columns), kept(old.shared_covariates), parents, types)
        given = self.given_graph and LearntGraph(self.given_graph.graph.subgraph(arrows.columns))
        values = self.values[:, [old.inputs.index(name) for name in arrows.inputs]]
        return replace(self, arrows=arrows, values=values, given_graph=given)

    def check(self) -> None:
        with refusals_in(self.place):
            check_values(self)
            if self.given_graph:
                check_graph(self, self.given_graph.graph)
            else:
                learning.check_size(int(np.count_nonzero(~self.is_blank)), len(self.columns), self.graph)

    def find_graph(self, progress: Callable[[int], object] | None = None) -> LearntGraph:
        return self.given_graph or learn_graph(self, self.graph.independence, progress, self.seed)


def open_dataset(name: str, config: Config, cores: int) -> Dataset:
    """Read the table, and refuse whatever in the config does not match it. Blank rows are left out."""
    entry, fold_column, place = config.datasets[name], config.folds.column, f"Dataset {name!r}"
    table = read_table(entry.path, entry.format, cores)
    graph = config.graph.overridden_by(entry.graph)
    saved = load_graph(graph.file) if graph.file else None
    named = named_types(table, entry.types)
    choice = _columns(entry, table, saved, fold_column, named)
    with refusals_in(place):
        arrows = _arrows(entry, table, choice.names)
    arrows = replace(arrows, types=choose_types(table, arrows.columns, arrows.covariates, named))
    is_typed = named is not None or arrows.types.by_name
    with refusals_in(f"datasets.{name}.steps"):
        steps = {table.resolve(column): step for column, step in entry.steps.items()}
    with refusals_in(str(graph.file or f"The graph of {name!r}")):
        given = _given_graph(graph, saved, table, choice.names)

    whole = Rows(arrows, coded(table, arrows.inputs, arrows.types), steps)
    refuse_totals(table, measurements(whole))
    rows = np.flatnonzero(~whole.is_blank)
    kept = replace(whole.take(rows), groups=_groups(table, entry.groups, rows))
    try:
        check_declared(arrows, kept.values)
        if arrows.mask().any():
            check_regressors(arrows, kept.values)
    except RowError as error:
        raise InputError(f"{table.place(rows[error.row])}: {error}") from error

    return Dataset(
        name=name,
        place=place,
        arrows=arrows,
        values=kept.values,
        steps=steps,
        groups=kept.groups,
        named_types=named,
        graph=graph,
        given_graph=given,
        seed=config.seed,
        fold_labels=None if fold_column is None else tuple(_labels(table, fold_column, rows)),
        notes=(
            *table.notes,
            *choice.notes,
            *(types_notes(table.source, arrows.inputs, arrows.types) if is_typed else ()),
            *doubtful_blanks(table, arrows.types),
            *_blank_rows_notes(table, len(rows)),
        ),
        warnings=tuple(row_warnings(kept, table, rows)),
    )


def _columns(
    entry: DatasetConfig,
    table: Table,
    saved: LearntGraph | None,
    fold_column: str | None,
    named: Collection[str] | None,
) -> ColumnChoice:
    """Those that are named, or else a saved graph's, or else the table's own choice."""
    requested = entry.columns
    if saved and requested is None:
        unwanted = set(map(table.resolve, filter(None, [entry.groups, *entry.exclude])))
        requested = tuple(node for node in saved.graph.nodes if table.match(node) not in unwanted)
    reserved = [*filter(None, [fold_column, entry.groups]), *(entry.covariates if requested is None else ())]
    choice = choose_columns(table, requested, reserved, entry.exclude, named)
    if len(choice.names) > MAX_COLUMNS:
        raise InputError(
            f"{table.source}: {len(choice.names):,} columns would be modelled, and the limit is "
            f"{MAX_COLUMNS:,}. Choose fewer with --columns."
        )
    return choice


def _groups(table: Table, name: str | None, rows: Indices) -> Indices | None:
    """Numbered as they first come, so that how they are spelt changes nothing."""
    if name is None:
        return None
    groups, labels = pd.factorize(np.array(_labels(table, name, rows), dtype=object))
    if len(labels) < 2:
        raise InputError(
            f"{table.source}: column {name!r} puts every row in one group, which leaves nothing to compare. "
            "Name the column that tells the subjects apart with --groups, or none."
        )
    return groups


def _labels(table: Table, name: str, rows: Indices) -> list[str]:
    """The labels of some rows. The others need have none."""
    name = table.resolve(name)
    column = table.columns[name]
    is_excused = column.blanks & ~np.isin(np.arange(table.n_rows), rows)
    filled = replace(column, values=np.where(is_excused, 0.0, column.values))
    labels = replace(table, columns={name: filled}).labels(name)
    return [labels[row] for row in rows]


def _blank_rows_notes(table: Table, n_kept: int) -> list[str]:
    note = (
        f"{table.source}: left out the rows that are blank in every modelled column "
        f"({table.n_rows - n_kept:,} of {table.n_rows:,}). They count in no fit, fold or mean."
    )
    return [note] if n_kept < table.n_rows else []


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
    untested = [(spelling[a], spelling[b]) for a, b in saved.untested if {a, b} <= spelling.keys()]
    joint = [
        replace(t, column=spelling[t.column], others=tuple(spelling[other] for other in t.others))
        for t in saved.joint_tests
        if {t.column, *t.others} <= spelling.keys()
    ]
    return LearntGraph(Graph.of(columns, edges), tuple(tests), saved.settings, tuple(untested), tuple(joint))
