"""How a column of numbers was written down: on a step, with a liking for round and for favourite values.

A draw is recorded by its own cell alone, which keeps every independence.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import bdtrc, pdtrc

from fmog_cli.arrays import Indices, Mask, Vector
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.types import ColumnType
from fmog_cli.schema import Schema

FEWEST_FANS = 5  # rows or groups at a favourite value, so that it is no one person's

_ON_STEP = 0.95  # the share of a column's distinct values
_MULTIPLES = (1000, 500, 250, 100, 60, 50, 30, 25, 20, 15, 12, 10, 6, 5, 4, 3, 2)
_SURPRISE = 1e-3  # the chance, under the model, of as many rows at a value that is no favourite
_CATCHMENT = 2  # times the draws that a favourite lacks

_Chance = Annotated[float, Field(gt=0, le=1)]


class Recording(Schema):
    """For each of the `grains` (size, chance) in turn, a draw on the last one may be rounded to this.

    Then for each of the `favourites` (value, radius, chance), a draw so near may move there.
    """

    step: PositiveFloat
    grains: tuple[tuple[PositiveFloat, _Chance], ...] = ()
    favourites: tuple[tuple[float, PositiveFloat, _Chance], ...] = ()

    def rounded(self, draws: Vector, kind: ColumnType) -> Vector:
        """To the nearest step within the column's reach. A draw at a bound stays there."""
        assert isinstance(kind, Continuous)
        cells, (least, most) = on_step(draws, self.step), kind.reach
        cells = on_step(cells + self.step * (cells < least) - self.step * (cells > most), self.step)
        return np.where(np.isin(draws, (kind.lower, kind.upper)), draws, cells.clip(least, most))

    def recorded(self, draws: Vector, kind: ColumnType, rng: np.random.Generator) -> Vector:
        assert isinstance(kind, Continuous)
        cells, last, (least, most) = self.rounded(draws, kind), self.step, kind.reach
        is_free = ~np.isin(draws, (kind.lower, kind.upper))
        for size, chance in self.grains:
            coarse = on_step(draws, size)
            is_moved = is_free & _may_round(cells, last, size) & (rng.random(len(draws)) < chance)
            cells, last = np.where(is_moved & (least <= coarse) & (coarse <= most), coarse, cells), size
        if not self.favourites:
            return cells
        favourites = np.array(self.favourites)
        values, radii, chances = favourites[np.searchsorted(midpoints(favourites[:, 0]), draws)].T
        is_moved = (np.abs(draws - values) <= radii) & (rng.random(len(draws)) < chances)
        return np.where(is_moved & is_free, values, cells)

    def with_grains(self, values: Vector, counts: Indices) -> Self:
        """Fives and tens that too many rows are multiples of. No one of the distinct `values` can decide."""
        spread, last, grains = np.sqrt(np.cov(values, fweights=counts, bias=True)), self.step, []
        counts, power = np.minimum(counts, FEWEST_FANS + counts.sum() // 50), np.floor(np.log10(self.step))
        for size in (float(f"{m}e{power:.0f}") for m in (5, 10, 50, 100, 500, 1000, 5000, 10000)):
            if last < size < spread and abs(size - on_step(np.array(size), last)) < last / 100:
                is_tried = _may_round(values, last, size)
                n_tried, n_on = counts @ is_tried, counts @ (is_tried & _may_round(values, size, size))
                if n_on and bdtrc(n_on - 1, n_tried, last / size) < _SURPRISE:
                    grains.append((size, float((n_on / n_tried - last / size) / (1 - last / size))))
                    last = size
        return self.replace(grains=tuple(grains))

    def with_favourites(
        self, values: Vector, counts: Vector, n_rows: float, draws: Vector, cells: Vector
    ) -> Self:
        """Those of the rising `values` that the model's `draws`, recorded as `cells`, have too seldom."""
        draws_a_row = len(draws) / n_rows
        drawn = np.array([np.count_nonzero(np.abs(cells - value) < self.step / 2) for value in values])
        is_favourite = pdtrc(counts - 1, (drawn + 1) / draws_a_row) < _SURPRISE
        values, lacks = values[is_favourite], (counts * draws_a_row - drawn)[is_favourite]
        nearest, favourites = np.searchsorted(midpoints(values), draws), []
        for at, (value, lack) in enumerate(zip(values, lacks, strict=True)):
            is_near = (nearest == at) & (np.abs(cells - value) >= self.step / 2)
            if len(distances := np.sort(np.abs(draws[is_near] - value))):
                radius = distances[min(int(_CATCHMENT * lack), len(distances) - 1)]
                favourites.append((value, radius, min(lack / np.sum(distances <= radius), 1)))
        return self.replace(favourites=tuple(tuple(map(float, one)) for one in favourites))


def _may_round(cells: Vector, last: float, size: float) -> Mask:
    """Whether they are multiples of the `last` grain, and large beside one of this `size`."""
    return (np.abs(cells - on_step(cells, last)) < last / 1e4) & (np.abs(cells) >= 2 * size)


def midpoints(values: Vector) -> Vector:
    return (values[1:] + values[:-1]) / 2


def on_step(values: Vector, step: float) -> Vector:
    """The nearest multiples, which have no more decimals than the step."""
    decimals = len(np.format_float_positional(step, 12, fractional=False).partition(".")[2].rstrip("0"))
    return np.round(np.round(values / step) * step, min(decimals, 150)) + 0.0


def step_of(column: Vector) -> float | None:
    """The greatest round number of which nearly all its values are multiples, in single precision too."""
    distinct = np.unique(column[~np.isnan(column)])
    distinct = distinct[:: len(distinct) // 1000 + 1]

    def fits(step: float) -> bool:
        errors = np.abs(distinct - np.round(distinct / step) * step)
        return bool(np.mean(errors <= np.minimum(2e-7 * np.abs(distinct), step / 100)) >= _ON_STEP)

    for decimals in range(12 - int(np.log10(np.median(np.abs(distinct)) or 1))):
        if fits(10.0**-decimals):  # Few values may share a factor by chance.
            steps = (float(f"{m}e-{decimals}") for m in _MULTIPLES if len(distinct) * np.log10(m) > 4)
            return next(filter(fits, steps), float(f"1e-{decimals}"))
    return None
