"""The choice of how each row is answered: directly, by its reduced form, or by weighing completions."""

from collections.abc import Iterator

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix
from fmog_cli.inference.density_engines import DensityEngines
from fmog_cli.inference.missing_parents.patterns import by_pattern
from fmog_cli.inference.missing_parents.reduced_form import reduced_form
from fmog_cli.inference.missing_parents.weighting import Weighting

Route = DensityEngines | Weighting


def routes(
    solver: DensityEngines, values: Matrix, wanted: Mask | None = None
) -> Iterator[tuple[Indices, Route]]:
    """Groups of rows, and what answers for their known cells and for the `wanted` (n_columns,) blanks."""
    arrows, n_columns = solver.density.arrows, len(solver.density.columns)
    if not arrows.parents:
        yield np.arange(len(values)), solver
        return
    needed = arrows.needed(values, wanted)[:, :n_columns]
    matters = arrows.observed(values) | needed | (False if wanted is None else wanted)
    for pattern, rows in by_pattern(np.hstack([needed, matters & (needed @ arrows.mask()[:n_columns])])):
        parents, children = np.split(pattern, 2)
        if not parents.any():
            yield rows, solver
            continue
        is_exact: Mask = np.zeros(len(rows), dtype=np.bool_)
        if reduced := reduced_form(solver, parents, children):
            is_exact |= ~arrows.cells(values[rows]).is_interval[:, reduced.engines[-1][0]].any(axis=1)
            if is_exact.any():
                yield rows[is_exact], reduced
        if len(rest := rows[~is_exact]):
            yield rest, Weighting(solver, np.flatnonzero(parents))
