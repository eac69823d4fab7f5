"""The one way from a table to `Rows`, for the commands and Python alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices, Vector
from fmog_cli.errors import InputError, refusals_in
from fmog_cli.inference.queries import RowError, check_declared, check_regressors, log_density
from fmog_cli.model.copies import copy_labels, without_copies
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows, individuals
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.screening import measurements
from fmog_cli.spec.record import FittedModel
from fmog_cli.spec.roles import Roles, TrainingRoles
from fmog_cli.tables.coding import coded
from fmog_cli.tables.column_types import choose_types, named_types, spelling_notes
from fmog_cli.tables.columns import choose_columns, refuse_totals
from fmog_cli.tables.screening import row_warnings
from fmog_cli.tables.table import Column, Table
from fmog_cli.tables.weights import weights_of

MAX_COLUMNS = 2000


@dataclass(frozen=True)
class Prepared:
    """`rows` are the table's at `positions`. `notes` say what was decided, and `warnings` the doubts."""

    rows: Rows
    positions: Indices
    roles: TrainingRoles
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def prepare(
    table: Table, roles: Roles, sample_weight: Column | None = None, fold_column: str | None = None
) -> Prepared:
    """The rows to model, or a refusal. Only blank rows, and those that the user asks to, are left out."""
    weights = weights_of(table, roles, sample_weight)
    counted = np.flatnonzero(weights)
    table, weights = _part(table, counted), weights[counted]
    # What a column holds is judged as if each row came as often as its frequency says.
    expanded = table if roles.weights else _part(table, individuals(weights))

    named = named_types(table, roles.types)
    reserved = [*roles.of_rows, *filter(None, [fold_column])]
    choice = choose_columns(
        expanded,
        roles.columns,
        [*reserved, *(() if roles.columns else roles.covariates)],
        roles.exclude,
        named,
    )
    if len(choice.names) > MAX_COLUMNS:
        raise InputError(
            f"{table.source}: {len(choice.names):,} columns would be modelled, and the limit is "
            f"{MAX_COLUMNS:,}. Choose fewer with --columns."
        )
    arrows = _arrows(table, roles, choice.names)
    arrows = replace(arrows, types=choose_types(expanded, arrows.columns, arrows.covariates, named))
    with refusals_in("steps"):
        steps = {table.resolve(name): step for name, step in roles.steps.items()}
    groups, frequencies, survey = (
        table.resolve(name) if name else None for name in (roles.groups, roles.frequencies, roles.weights)
    )
    used = {*arrows.inputs, groups, frequencies, survey}
    settled = TrainingRoles(
        groups=groups,
        frequencies=frequencies,
        weights=survey,
        copies=roles.copies,
        steps=steps,
        left_out={name: choice.left_out.get(name, "as asked") for name in table.names if name not in used},
    )

    rows, positions, notes = _rows(table, arrows, settled, weights)
    if not len(positions):
        raise InputError(f"{table.source} is blank in every modelled column. Give rows with values.")
    refuse_totals(table.take(positions[-1:]), measurements(rows))
    with rows_named(table, positions):
        check_declared(arrows, rows.values)
        if arrows.mask().any():
            check_regressors(arrows, rows.values)
    notes = [*choice.notes, *spelling_notes(table, arrows.types), *notes]
    warnings = row_warnings(rows, table, positions, roles.groups is None)
    return Prepared(rows, counted[positions], settled, tuple(notes), tuple(warnings))


def training_rows(
    model: FittedModel, table: Table, groups: str | None = None, sample_weight: Column | None = None
) -> Rows:
    """The table's rows as the model's fit took them, but in these `groups` if they are named."""
    roles = model.roles or TrainingRoles()
    roles = roles.model_copy(update={"groups": groups or roles.groups})
    weights = weights_of(table, roles, sample_weight)
    counted = np.flatnonzero(weights)
    table = _part(table, counted)
    rows, positions, _ = _rows(table, model.density.arrows, roles, weights[counted])
    with rows_named(table, positions):
        log_density(model.density, rows.values)
    if model.roles is None and len(rows.values) > model.record.n_rows:  # formats 1 and 2 dropped copies
        return rows.take(without_copies(rows.values))
    return rows


def labels_at(table: Table, name: str, positions: Indices) -> list[str]:
    """The labels that those rows have in a column of groups or folds. The other rows need have none."""
    name = table.resolve(name)
    return _part(replace(table, columns={name: table.columns[name]}), positions).labels(name)


@contextmanager
def rows_named(table: Table, positions: Indices | None = None) -> Iterator[None]:
    """Put its place before the refusal of one of the table's rows, or of those at `positions`."""
    try:
        yield
    except RowError as error:
        place = table.place(error.row if positions is None else positions[error.row])
        raise InputError(f"{place}: {error}") from None


def _part(table: Table, positions: Indices) -> Table:
    return table if np.array_equal(positions, np.arange(table.n_rows)) else table.take(positions)


def _arrows(table: Table, roles: Roles, columns: tuple[str, ...]) -> Arrows:
    """With names spelt as in the table."""
    parents = {table.resolve(child): [*map(table.resolve, names)] for child, names in roles.parents.items()}
    with refusals_in(table.source):
        return checked_arrows(columns, [*map(table.resolve, roles.covariates)], parents)


def _rows(
    table: Table, arrows: Arrows, roles: TrainingRoles, weights: Vector
) -> tuple[Rows, Indices, list[str]]:
    """The rows under settled roles, their positions in the table, and notes on those that are left out."""
    rows, notes = Rows(arrows, coded(table, arrows.inputs, arrows.types), roles.steps, weights=weights), []
    positions = np.flatnonzero(~rows.is_blank)
    if n_blank := table.n_rows - len(positions):
        notes.append(
            f"{table.source}: left out the rows that are blank in every modelled column "
            f"({n_blank:,} of {table.n_rows:,}). They count in no fit, fold or mean."
        )
    if roles.copies == "drop":
        originals = positions[np.unique(copy_labels(rows.values[positions]))]
        notes.append(
            f"{table.source}: left out {len(positions) - len(originals):,} copies of rows, as asked."
        )
        positions = originals
    rows = rows.take(positions)
    if roles.groups:
        rows = replace(rows, groups=_groups(table, roles.groups, positions))
    return rows.surveyed(rows.weights) if roles.weights and len(positions) else rows, positions, notes


def _groups(table: Table, name: str, positions: Indices) -> Indices:
    """Numbered as they first come, so that how they are spelt changes nothing."""
    groups, labels = pd.factorize(np.array(labels_at(table, name, positions), dtype=object))
    if len(labels) < 2:
        raise InputError(
            f"{table.source}: column {name!r} puts every row in one group, which leaves nothing to compare. "
            "Name the column that tells the subjects apart with --groups, or none."
        )
    return groups
