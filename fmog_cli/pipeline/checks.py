"""The refusal of rows, arrows and graphs that no model can be found from."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError

import numpy as np

from fmog_cli.errors import InputError, listing, suggest
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference.queries import check_declared, check_regressors
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.model.identification import unidentified
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.objective.least_squares import COLLINEAR, least_squares
from fmog_cli.pipeline.curves import ROWS_EACH, are_short

_SCALES = (1e-100, 1e100)  # the ranges whose squares neither vanish nor overflow
_LARGEST_STEP = 1000  # times the column's range


def checked_arrows(
    columns: Sequence[str],
    covariates: Sequence[str],
    parents: Mapping[str, Sequence[str]],
    types: Types | None = None,
) -> Arrows:
    """The directed part of a graph, which may be empty. Unknown children and cycles are refused.

    A parent that is not modelled is a covariate of the children that name it.
    """
    for name in covariates:
        if name in columns or covariates.count(name) > 1:
            raise InputError(f"{name!r} is named twice among the columns and covariates. Name it once.")
    for name in (name for child, inputs in parents.items() for name in (child, *inputs)):
        if name in covariates:
            raise InputError(
                f"{name!r} is a covariate, and so a regressor of every column. Take it out of parents."
            )
        if name in parents and name not in columns:
            raise InputError(f"{name!r} has parents, but is not a modelled column. {suggest(name, columns)}")
    own_covariates = dict.fromkeys(
        name for inputs in parents.values() for name in inputs if name not in columns
    )
    arrows = Arrows(
        tuple(columns),
        (*covariates, *own_covariates),
        {child: tuple(dict.fromkeys(inputs)) for child, inputs in parents.items() if inputs},
        types or Types(),
    )
    try:
        arrows.order()
    except CycleError as error:
        raise InputError(
            f"The parents form a cycle, {' -> '.join(error.args[1])}. Remove one arrow."
        ) from None
    return arrows


def check_values(rows: Rows) -> None:
    """Refuse rows that no graph or model can be found from."""
    for name, column in zip(rows.arrows.inputs, rows.values.T, strict=True):
        if np.isnan(column).all():
            raise InputError(f"column {name!r} is all blank. Leave it out.")
        spread = float(np.nanmax(column)) - float(np.nanmin(column))
        if spread == 0:
            raise InputError(f"column {name!r} is constant. Leave it out.")
        if not _SCALES[0] < spread < _SCALES[1]:
            raise InputError(f"column {name!r} spans {spread:g}, too extreme to square. Rescale it.")
        if rows.steps.get(name, 0) > _LARGEST_STEP * spread:
            raise InputError(
                f"the step of {name!r} dwarfs its range, {spread:g}. Give it in the column's units."
            )
    check_declared(rows.arrows, rows.values)
    if rows.is_mixed:
        check_regressors(rows.arrows, rows.values)
        if not are_short(rows, ROWS_EACH).any():  # or else a fit is sparse, and needs no least squares
            least_squares(fitted_arrows(rows, is_marginal=True), rows.values)
    for name in rows.arrows.inputs:
        dummies = {f"{name}={category}" for category in rows.arrows.types[name].categories}
        if clashes := dummies.intersection(rows.arrows.inputs):
            raise InputError(f"column {min(clashes)!r} has the name of a category of {name!r}. Rename it.")


def redundant_covariates(rows: Rows) -> list[str]:
    """Those to leave out because the others determine them linearly: sums first, and else the last."""
    names = rows.arrows.shared_covariates
    values = rows.values[:, [*map(rows.arrows.inputs.index, names)]][~rows.is_blank]
    if (
        len(names) < 2
        or not len(values)
        or not np.all(np.abs(values) < _SCALES[1])
        or not np.ptp(values, axis=0).all()
    ):
        return []
    types = rows.arrows.types.fitted(names, values)
    design, owners = types.design(names, values), np.array([*types.terms(names).values()])
    if len(design) <= len(owners) + 1:
        return []
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    redundant: list[str] = []
    while np.linalg.matrix_rank(design, rtol=COLLINEAR) < len(owners):
        is_sum = {}
        for name in dict.fromkeys(owners[::-1].tolist()):
            terms, others = design[:, owners == name], design[:, owners != name]
            slopes = np.linalg.lstsq(others, terms, rcond=COLLINEAR)[0]
            if np.linalg.norm(terms - others @ slopes) < COLLINEAR * np.linalg.norm(design):
                is_sum[name] = slopes.min() > -COLLINEAR
        if not is_sum:
            break
        redundant.append(max(is_sum, key=is_sum.__getitem__))
        design, owners = design[:, owners != redundant[-1]], owners[owners != redundant[-1]]
    return redundant


def check_graph(rows: Rows, graph: Graph) -> None:
    """Refuse a graph that leaves a coefficient unidentified."""
    if not (free := unidentified(fitted_arrows(rows), graph)):
        return
    bows = [edge for edge in graph.edges if rows.arrows.joins(edge)]
    beside = [pair for pair in free if pair in bows or pair[::-1] in bows]
    parent, child = (beside or free)[0]
    raise InputError(
        f"The graph does not identify the coefficient{'s' * (len(free) > 1)} of "
        f"{listing(f'{a} -> {b}' for a, b in free)}: other values would fit any table as well. Each "
        "parent with an edge to its child needs an instrument of its own, such as a parent of "
        f"{parent!r} that has no arrow or edge to {child!r}. Add one under parents, or remove "
        f"{named_edges(beside or bows)} or the arrow beside it."
    )


def named_edges(edges: Sequence[Edge]) -> str:
    return listing(f"{a} <-> {b}" for a, b in edges)
