"""The one way from a table to `Rows`, for the commands and Python alike.

Where a table could mean two things, the choice that is safe under both is taken, with a note. If there is
none, the table is refused with the flag for each reading. No row or cell is dropped or changed on a guess.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.errors import InputError, listing, refusals_in
from fmog_cli.inference.queries import check_declared, check_regressors, log_density
from fmog_cli.model.columns.types import Types
from fmog_cli.model.copies import MANY, copy_labels, kept_by_old_fit, repeats
from fmog_cli.model.rows import Rows, individuals
from fmog_cli.pipeline.checks import checked_arrows, redundant_covariates
from fmog_cli.spec.record import FitRecord, FittedModel
from fmog_cli.spec.roles import Roles, TrainingRoles
from fmog_cli.tables.codes import plausible_range, refuse_codes, refuse_totals, wild_cell_warnings
from fmog_cli.tables.coding import coded, rows_named
from fmog_cli.tables.column_types import choose_types, spelling_notes
from fmog_cli.tables.columns import (
    Reason,
    around_target,
    choose_columns,
    explained,
    reasons_to_leave_out,
    snake_case,
)
from fmog_cli.tables.dates import find_times, numbers_times
from fmog_cli.tables.groups import find_groups, group_codes
from fmog_cli.tables.table import MIN_DISTINCT, Column, Table
from fmog_cli.tables.weights import refuse_frequency_table, weights_of

_Rows = TypeVar("_Rows", bound=Rows)

_SAME, _DRAWN = 1e-6, 1e-3  # nats a row. A blank parent may be integrated out by draws.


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
    roles, weights = roles.spelt(table.resolve), weights_of(table, roles, sample_weight)
    counted = np.flatnonzero(weights)
    table, weights = table.take(counted), weights[counted]
    reserved = [*roles.of_rows, *([table.resolve(fold_column)] if fold_column else [])]
    expanded, reasons, rows = _judged(table, weights, roles, reserved, np.arange(table.n_rows))
    if roles.copies == "drop":  # Copies make names and counters repeat, as categories do.
        originals = np.unique(copy_labels(_whole_rows(rows)))
        expanded, reasons, rows = _judged(table, weights, roles, reserved, originals)
    named = {*reserved, *roles.types, *roles.target, *roles.covariates, *roles.parents}
    named.update(*roles.parents.values())
    unnamed = [name for name in table.names if name not in named]
    are_counted = bool(roles.frequencies or sample_weight)
    if not (are_counted or roles.weights):
        refuse_frequency_table(table, rows.arrows.inputs, {*unnamed} - {*roles.exclude}, reasons)

    groups, notes = _groups(table, replace(rows, is_survey=not are_counted), roles, unnamed, reasons)
    redundant = dict.fromkeys(redundant_covariates(rows), Reason.REDUNDANT)
    rows = without(rows, {*redundant, *filter(None, [groups])})
    plausible, warnings = _checked_numbers(table, expanded, rows, roles)

    unused = [name for name in table.names if name not in {*rows.arrows.inputs, *roles.of_rows, groups}]
    unasked = (
        []
        if roles.columns or (roles.target and roles.covariates)
        else [name for name in unused if name not in {*named, *roles.exclude}]
    )
    if decided := {name: reasons[name] for name in unasked if name not in redundant} | redundant:
        notes.insert(0, f"{table.source}: left out {explained(decided)}")
    if holed := [name for name in rows.columns if roles.target and name not in roles.target]:
        notes.append(
            f"{table.source}: a covariate can have no blanks, so these are modelled too, and act on the "
            f"target by straight lines: {listing(holed)}."
        )
    settled = TrainingRoles(
        groups=groups,
        left_out=dict.fromkeys(unused, Reason.ASKED) | decided,
        plausible=plausible,
        rules="none" if roles.rules == "none" else None,
        **roles.model_dump(include={"target", "types", "steps", "frequencies", "weights", "copies"}),
    )
    rows, positions, row_notes = _kept(table, rows, settled, roles.groups or None)
    if not (roles.copies or roles.groups or are_counted):
        _refuse_copies(table, rows)
    dated_by, times = _times(table, positions, reasons)
    notes += spelling_notes(table, rows.arrows.types) + row_notes
    settled = settled.replace(times=dated_by)
    return Prepared(replace(rows, times=times), counted[positions], settled, tuple(notes), warnings)


def training_rows(
    model: FittedModel, table: Table, groups: str | None = None, sample_weight: Column | None = None
) -> Rows:
    """The table's rows as the model's fit took them, but in these `groups` if they are named.

    Any other table is refused, by the number of its rows or by their likelihood.
    """
    roles, arrows = model.roles or TrainingRoles(), model.ruleset.table
    new_groups = None if groups == roles.groups else groups
    roles = roles.replace(groups=groups or roles.groups)
    weights = weights_of(table, roles, sample_weight)
    table, weights = table.take(np.flatnonzero(weights)), weights[weights > 0]
    rows = Rows(arrows, coded(table, arrows.inputs, arrows.types), roles.steps, weights=weights)
    rows, positions, _ = _kept(table, rows, roles, new_groups)
    rows = model.ruleset.reduced(rows)
    rows, positions = rows.take(~rows.is_blank), positions[~rows.is_blank]
    if model.roles is None and len(rows.values) > model.record.n_rows:
        kept = kept_by_old_fit(rows.values, model.record.n_rows)
        rows, positions = rows.take(kept), positions[kept]
    with rows_named(table, positions):
        score = rows.mean(log_density(model.density, rows.values))
    with refusals_in(table.source):
        _refuse_other_rows(model.record, rows, score)
    return rows


def without(rows: _Rows, names: Collection[str]) -> _Rows:
    """With some columns or covariates left out."""
    old = rows.arrows
    if {*names}.isdisjoint(old.inputs):
        return rows

    def kept(inputs: tuple[str, ...]) -> list[str]:
        return [name for name in inputs if name not in names]

    parents = {child: kept(inputs) for child, inputs in old.parents.items() if child not in names}
    types = Types({name: kind for name, kind in old.types.by_name.items() if name not in names})
    arrows = checked_arrows(kept(old.columns), kept(old.shared_covariates), parents, types)
    return replace(rows, arrows=arrows, values=rows.values[:, [*map(old.inputs.index, arrows.inputs)]])


def _judged(
    table: Table, weights: Vector, roles: Roles, reserved: list[str], kept: Indices
) -> tuple[Table, dict[str, Reason], Rows]:
    """What each column holds, if the `kept` rows came as often as their frequencies say.

    Returns those rows so spelt out, the reasons to leave columns out, and all the rows, typed and coded.
    """
    expanded = table.take(kept if roles.weights else kept[individuals(weights[kept])])
    reasons = reasons_to_leave_out(expanded, roles)
    roles = around_target(table, roles, reasons, reserved) if roles.target else roles
    arrows = checked_arrows(choose_columns(table, roles, reasons, reserved), roles.covariates, roles.parents)
    arrows = replace(arrows, types=choose_types(expanded, arrows, roles))
    values = coded(table, arrows.inputs, arrows.types)
    return expanded, reasons, Rows(arrows, values, roles.steps, weights=weights)


def _groups(
    table: Table, rows: Rows, roles: Roles, unnamed: list[str], reasons: dict[str, Reason]
) -> tuple[str | None, list[str]]:
    """The column that tells the subjects apart, with a note if it was not named."""
    offered = [name for name in unnamed if roles.groups is None and name not in (roles.columns or ())]
    if not (subject := find_groups(table, rows, offered, reasons)):
        return roles.groups or None, []
    return subject, [
        f"{table.source}: rows with the same {subject!r} are alike, so they are taken as repeated "
        f"measures (--groups {subject}). If they are independent, add --no-groups."
    ]


def _checked_numbers(
    table: Table, expanded: Table, rows: Rows, roles: Roles
) -> tuple[dict[str, tuple[float, float]], tuple[str, ...]]:
    """Refuse codes and totals. Returns each column's plausible range, and warnings of wild cells."""
    numbers = {name: table.columns[name] for name in rows.arrows.inputs if not table.columns[name].texts.size}
    refuse_codes(expanded, numbers, roles.types)
    measured = {name: numbers[name].values for name in numbers if not rows.arrows.types[name].categories}
    refuse_totals(table, [*measured.values(), rows.weights])
    plausible = {name: plausible_range(numbers[name].values) for name in numbers if name not in roles.types}
    return plausible, wild_cell_warnings(table, measured)


def _times(table: Table, positions: Indices, reasons: dict[str, Reason]) -> tuple[str | None, Vector | None]:
    """The column of dates that orders the rows at `positions`, and their times."""
    dates = {
        name: column.take(positions)
        for name, column in table.columns.items()
        if reasons.get(name) == Reason.DATES or numbers_times(snake_case(name), column)
    }
    return find_times(dates)


def _kept(
    table: Table, rows: Rows, roles: TrainingRoles, named_groups: str | None
) -> tuple[Rows, Indices, list[str]]:
    """Those of all the table's `rows` that count, with their positions, and notes on the others."""
    positions, notes = np.flatnonzero(~rows.is_blank), []
    if not len(positions):
        raise InputError(f"{table.source} is blank in every modelled column. Give rows with values.")
    if n_blank := table.n_rows - len(positions):
        notes.append(
            f"{table.source}: left out the rows that are blank in every modelled column "
            f"({n_blank:,} of {table.n_rows:,}). They count in no fit, fold or mean."
        )
    rows = rows.take(positions)
    if named_groups and len({*table.labels(named_groups, positions)}) < 2:
        raise InputError(
            f"{table.source}: column {named_groups!r} puts every row in one group, which leaves nothing to "
            "compare. Name the column that tells the subjects apart with --groups, or none."
        )
    if roles.groups:
        rows = replace(rows, groups=group_codes(table.columns[table.resolve(roles.groups)].take(positions)))
    with rows_named(table, positions):
        check_declared(rows.arrows, rows.values)
        check_regressors(rows.arrows, rows.values)
    if roles.copies == "drop":
        originals = np.unique(copy_labels(_whole_rows(rows)))
        notes.append(f"{table.source}: left out {len(positions) - len(originals):,} copied rows, as asked.")
        rows, positions = rows.take(originals), positions[originals]
    return rows.surveyed(rows.weights) if roles.weights else rows, positions, notes


def _whole_rows(rows: Rows) -> Matrix:
    """All that a row and its copy have in common."""
    extras = [*([] if rows.groups is None else [rows.groups]), *([rows.weights] if rows.is_weighted else [])]
    return np.column_stack([rows.values, *extras]) if extras else rows.values


def _refuse_copies(table: Table, rows: Rows) -> None:
    """Groups allow for equal rows, so with them only a table that comes whole several times is in doubt."""
    if rows.groups is not None and repeats(_whole_rows(rows)) == 1:
        return
    labels = copy_labels(_whole_rows(rows))
    originals = labels[labels != np.arange(len(labels))]
    if len(originals) > MANY * len(labels) and len(np.unique(originals)) >= MIN_DISTINCT:
        raise InputError(
            f"{table.source}: {len(originals):,} of the {len(labels):,} rows are copies of others in every "
            "modelled column, too many for chance. If they were repeated by mistake, add --copies drop. If "
            "each is an observation of its own, add --copies keep (in Python, copies=)."
        )


def _refuse_other_rows(record: FitRecord, rows: Rows, score: float) -> None:
    remedy = "Standard errors need the very rows that it was fitted to. Give that table, with any weights."
    if rows.count != record.n_rows:
        raise InputError(
            f"the model was fitted to {record.n_rows:,} rows, and these are {rows.count:,}. {remedy}"
        )
    noise = np.sqrt(sum(part.row_error**2 for part in record.estimates or ()) / record.n_rows)
    if not abs(score - record.train_loglik) <= 6 * noise + (_DRAWN if rows.blank_parents.any() else _SAME):
        raise InputError(
            f"the model's training rows had a mean log density of {record.train_loglik:.6f}, and this "
            f"table's have {score:.6f}. {remedy}"
        )
