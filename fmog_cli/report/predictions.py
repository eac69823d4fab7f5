"""Each column predicted from the rest of its row, for a few rows and within a budget of work."""

from dataclasses import replace

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.prediction import Prediction, predict
from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Particles
from fmog_cli.model.rows import resampled

Skill = tuple[float, str, str]  # the share of a constant guess's error that is removed, the column, and words


def sampled(weights: Vector, most: int) -> Indices:
    """The positions of a seeded few rows, which come in proportion to their weights."""
    return np.random.default_rng(0).permutation(resampled(weights))[:most] if len(weights) else np.arange(0)


def outcomes(density: Density) -> list[str]:
    """The columns that an edge or an arrow leads to. Parents are left out, which are slow to work back to."""
    mask = density.arrows.mask()
    is_reached = density.graph.adjacency().any(axis=0) | mask.any(axis=0)
    is_outcome = is_reached & ~mask[: len(density.columns)].any(axis=1)
    return [density.columns[at] for at in np.flatnonzero(is_outcome)]


def affordable(density: Density, budget: float) -> list[str]:
    """The cheapest `outcomes` that can be predicted in one row by `budget` operations, roughly."""
    work: dict[str, int] = {}
    for names, mixture in density.components.items():
        layout = mixture.pool.layout
        each = layout.n_configs * len(names) ** 2
        if isinstance(mixture.inference, Particles):
            each = mixture.inference.n_particles * layout.n_entries**2
        work |= dict.fromkeys(names, each * len(names))
    costs = {
        name: work[density.types.coordinates([name])[0]] * max(len(density.types[name].categories), 1)
        for name in outcomes(density)
    }
    cheapest = sorted(costs, key=costs.__getitem__)
    return cheapest[: sum(total <= budget for total in np.cumsum([float(costs[name]) for name in cheapest]))]


def checkable(density: Density, values: Matrix, name: str) -> Matrix:
    """The rows that have the column, and every regressor that their cells need."""
    is_known = density.types[name].is_possible(values[:, density.columns.index(name)])
    return values[is_known & ~density.arrows.needed(values).any(axis=1)]


def skills(density: Density, values: Matrix, budget: float) -> list[Skill]:
    """The best first. A posterior's mode stands for it."""
    mode, measured = replace(density, draws=None), []
    for name in affordable(mode, budget / len(values)):
        rows = checkable(mode, values, name)
        if len(np.unique(cells := rows[:, mode.columns.index(name)])) > 1:
            measured.append(_skill(name, cells, predict(mode, rows, [name], ())))
    return sorted(measured, reverse=True)


def _skill(name: str, cells: Vector, prediction: Prediction) -> Skill:
    if name in prediction.classes:
        right = np.mean(prediction.classes[name].argmax(axis=1) == cells)
        commonest = np.unique(cells, return_counts=True)[1].max() / len(cells)
        wording = f"{right:.0%} right, against {commonest:.0%} for its commonest value"
        return (right - commonest) / (1 - commonest), name, wording
    explained = float(1 - np.mean(((cells - prediction.mean[:, 0]) / cells.std()) ** 2))
    share = "none" if explained < 0.005 else "over 99%" if explained > 0.99 else f"{explained:.0%}"
    return explained, name, f"{share} of its variance explained"
