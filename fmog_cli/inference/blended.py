"""The distributions of blank cells over a posterior's draws, whose own distributions are mixed."""

from collections import defaultdict
from functools import partial
from typing import cast

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix
from fmog_cli.inference.classes import Classes
from fmog_cli.inference.conditionals import N_DRAWS, Distribution, Task, visit_conditionals
from fmog_cli.inference.missing_parents.distributions import Blend
from fmog_cli.inference.over_draws import Averaged, Single
from fmog_cli.inference.predictive import Predictive
from fmog_cli.model.columns.base import ColumnType
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Continuous

Parts = list[tuple[Indices, Distribution]]  # each for some cells of (n_rows, n_draws), numbered row after row


def visit_blended(answers: Single | Averaged, values: Matrix, wanted: Mask, task: Task) -> Mask:
    """As `visit_conditionals`."""
    if isinstance(answers, Single):
        return visit_conditionals(answers.solver, values, wanted, task)
    density, is_simulated = answers.density, np.zeros_like(wanted)
    n_terms = max(mixture.pool.layout.n_configs for mixture in density.components.values())
    n_terms = max(n_terms, N_DRAWS * bool(density.arrows.needed(values, wanted).any()))
    for rows in answers.shares(np.flatnonzero(wanted.any(axis=1)), n_terms * wanted.sum(1).max(initial=1)):
        parts, weights = defaultdict[int, Parts](list), answers.weights(values[rows])
        firsts = (wanted[rows].cumsum(axis=0) - 1) * len(answers.draws)
        for number, draw in enumerate(answers.draws):
            keep = partial(_keep, parts, firsts + number)
            is_simulated[rows] |= visit_conditionals(draw.solver, values[rows], wanted[rows], keep)
        for column, own in parts.items():
            is_wanted, kind = wanted[rows, column], density.types[density.columns[column]]
            task(rows[is_wanted], column, _mixed(kind, weights[is_wanted], own))
    return is_simulated


def _keep(parts: dict[int, Parts], places: Indices, rows: Indices, column: int, part: Distribution) -> None:
    parts[column].append((places[rows, column], part))


def _mixed(kind: ColumnType, weights: Matrix, parts: Parts) -> Distribution:
    if isinstance(kind, Continuous):
        return Blend(kind, weights, cast(list[tuple[Indices, Predictive]], parts))
    assert isinstance(kind, Categorical)
    chances = np.empty((weights.size, len(kind.categories)))
    for at, part in parts:
        chances[at] = cast(Classes, part).probabilities
    return Classes(np.einsum("rd,rdc->rc", weights, chances.reshape(*weights.shape, -1)), kind)
