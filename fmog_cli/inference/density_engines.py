"""A density with its engines, for rows in which each known cell has its regressors.

`values` are (n_rows, n_inputs), with the columns `density.inputs` and NaN at blanks. They are not checked.
`wanted` (n_rows, n_columns) marks some of the blanks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.inference.base import Engine, Marginals
from fmog_cli.inference.dense.engine import DenseEngine
from fmog_cli.inference.distributions import Classes, Conditional, Predictive
from fmog_cli.inference.error_moments import error_moments
from fmog_cli.inference.particles.engine import ParticleEngine
from fmog_cli.inference.tree.engine import TreeEngine
from fmog_cli.inference.truncated import log_mass
from fmog_cli.model.cells import Cells
from fmog_cli.model.columns.categorical import Categorical, Ordinal
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.density import Density
from fmog_cli.model.mixture import Budgeted, Exact, Mixture, Particles, Sourced
from fmog_cli.parallel import by_pattern, consecutive

_CELLS_AT_ONCE = 2**22  # bounds the stack of covariances that sampling factorises
_NEGLIGIBLE = 1e-14  # a posterior weight that is not worth its integrals


def engine_for(mixture: Mixture, floor: Vector) -> Engine:
    """The one place that chooses a mixture's engine. `floor` (n_vars,) is its variance floor."""
    match mixture.inference:
        case Exact():
            return TreeEngine(mixture, DenseEngine(mixture, floor))
        case Budgeted():
            return DenseEngine(mixture, floor)
        case Particles(n_particles):
            return ParticleEngine(mixture, n_particles)
        case Sourced(parts):
            whole = engine_for(replace(mixture, inference=Exact()), floor)
            return SourcedEngine(whole, [(at, engine_for(part, floor[at])) for at, part in parts], len(floor))


class SourcedEngine:
    """Scores of a mixture q whose sources S have densities of their own: p(z) = p(z_S) q(z_R | z_S).

    The driven columns R are joined to every other, so they may depend on S in any way, and every independence
    is one of p(z_S). A blank source of a known driven cell is summed out under q, which estimates the same
    thing. Conditionals and draws are those of q, so sources of blanks alone must be asked of the `parts`.
    """

    def __init__(self, whole: Engine, parts: list[tuple[list[int], Engine]], n_vars: int) -> None:
        self._whole, self.parts = whole, parts
        self._is_driven = ~np.isin(np.arange(n_vars), [column for at, _ in parts for column in at])
        self.conditionals, self.sample = whole.conditionals, whole.sample

    def drives_nothing(self, cells: Cells) -> Mask:
        """The rows whose driven cells are all blank."""
        return np.asarray(cells.is_blank[:, self._is_driven].all(axis=1))

    def log_density(self, cells: Cells, threads: int = 1) -> Vector:
        scores, is_driving = np.zeros(len(cells)), ~self.drives_nothing(cells)
        for at, engine in self.parts:
            scores += engine.log_density(cells.columns(at), threads)
        both = cells[is_driving]
        scores[is_driving] += self._whole.log_density(both, threads)
        scores[is_driving] -= self._whole.log_density(both.without(self._is_driven), threads)
        return scores


@dataclass(frozen=True)
class DensityEngines:
    """`engines` has, for each independent group of coordinates, their positions and their engine."""

    density: Density
    engines: list[tuple[list[int], Engine]]
    threads: int = 1

    @classmethod
    def of(cls, density: Density, threads: int = 1) -> Self:
        parts = ((density.positions(names), mixture) for names, mixture in density.components.items())
        return cls(density, [(at, engine_for(mixture, density.floor[at])) for at, mixture in parts], threads)

    @property
    def owners(self) -> Indices:
        """For each coordinate, the position of its column."""
        return self.density.types.owners(self.density.columns)

    def latent(self, values: Matrix) -> tuple[Cells, Vector]:
        """z, and the log Jacobian."""
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            return self.density.to_latent(self.density.errors(values), values)

    def log_density(self, values: Matrix) -> Vector:
        """A number beyond its column's range adds the log chance of its tail, given the row's other cells.

        Those do not move with it, so the score can only fall, even where intervals are approximated. The
        chance is spread over the column's scale, lest it pass the densities just inside the range.
        """
        density, (latent, scores) = self.density, self.latent(values)
        shares = density.types.shares(density.columns, values) if density.types.by_name else np.ones(1)
        if (shares == 1).all():
            return self.latent_log_density(latent, scores)
        shares[~density.arrows.observed(values)] = 1
        is_tail = (shares < 1)[:, self.owners] & ~latent.is_blank
        others, scores = density.to_latent(density.errors(values).without(is_tail), values)
        tails = np.where(latent.upper < np.inf, -np.inf, latent.lower), latent.upper
        for rows, at, (weights, means, sds) in self.marginals(others, is_tail):
            low, high = ((ends[rows, at, None] - means) / sds for ends in tails)
            scores[rows] += logsumexp(log_mass(low, high), axis=1, b=weights)
            scores[rows] -= np.log(max(density.scaling.scale[at], 1))
        return self.latent_log_density(others, scores + np.log(shares).sum(axis=1))

    def latent_log_density(self, latent: Cells, log_jacobian: Vector) -> Vector:
        parts = (engine.log_density(latent.columns(at), self.threads) for at, engine in self.engines)
        return sum(parts, log_jacobian)

    def sample(self, values: Matrix, n_draws: int, rng: np.random.Generator) -> Matrix:
        """(n_rows * n_draws, n_inputs): for each row in turn, draws that agree with its known cells."""
        sources = list(self._sources(self.latent(values)[0]))
        if sources:  # first, since the rest depend on their values
            of_parts = replace(self, engines=[(at, part) for at, part, _ in sources])
            drawn = of_parts._sample(values, n_draws, rng)
            values = np.repeat(values, n_draws, axis=0)
            for at, _, is_free in sources:
                cells = np.flatnonzero(np.repeat(is_free, n_draws))[:, None], self.owners[at]
                values[cells] = drawn[cells]
        return self._sample(values, 1 if sources else n_draws, rng)

    def _sources(self, latent: Cells) -> Iterator[tuple[list[int], Engine, Mask]]:
        """The coordinates of each part that has a density of its own, and the rows in which that holds."""
        for at, engine in self.engines:
            if isinstance(engine, SourcedEngine):
                is_free = engine.drives_nothing(latent.columns(at))
                if latent.is_blank[is_free].any():
                    yield from (
                        ([at[place] for place in places], part, is_free) for places, part in engine.parts
                    )

    def _sample(self, values: Matrix, n_draws: int, rng: np.random.Generator) -> Matrix:
        latent, shifts = self._extrapolated(values)
        drawn = np.zeros((len(latent), n_draws, len(self.density.floor)))
        for columns, engine in self.engines:
            cells, most = latent.columns(columns), _CELLS_AT_ONCE // len(columns) ** 2
            unsettled = np.flatnonzero(cells.is_blank.any(axis=1))
            for rows in (unsettled[at] for at in consecutive(len(unsettled), most // n_draws)):
                for draws in (np.arange(n_draws)[at] for at in consecutive(n_draws, most)):
                    block = engine.sample(cells[rows], len(draws), rng).reshape(len(rows), len(draws), -1)
                    drawn[rows[:, None, None], draws[:, None], columns] = block
        errors = self.density.to_errors(drawn.reshape(-1, len(self.density.floor)))
        errors += np.repeat(shifts, n_draws, axis=0)
        return self.density.completed(np.repeat(values, n_draws, axis=0), errors)

    def marginals(self, latent: Cells, wanted: Mask) -> Iterator[tuple[Indices, int, Marginals]]:
        """Some rows, a blank coordinate that is `wanted` in them, and its mixture (n_rows, n_gaussians)."""
        everywhere, wanted = np.ones(len(latent), dtype=np.bool_), wanted.copy()
        for coordinates, engine, holds in (
            *self._sources(latent),
            *((*each, everywhere) for each in self.engines),
        ):
            asked = np.flatnonzero(holds & wanted[:, coordinates].any(axis=1))
            cells, is_wanted = latent[asked].columns(coordinates), wanted[asked][:, coordinates]
            wanted[asked[:, None], coordinates] = False
            for at, marginals in engine.conditionals(cells) if len(asked) else ():
                slots = np.cumsum(cells[at].is_blank, axis=1) - 1
                for place in np.flatnonzero(is_wanted[at].any(axis=0)):
                    rows = np.flatnonzero(is_wanted[at, place])
                    picked = Marginals(*(part[:, rows, slots[rows, place]].T for part in marginals))
                    yield asked[at[rows]], coordinates[place], picked

    def conditionals(self, values: Matrix, wanted: Mask) -> Iterator[Conditional]:
        """A few rows of one column at a time."""
        latent, shifts = self._extrapolated(values)
        spreads = self.density.spreads(values)
        offsets = self.density.offsets(values) + spreads * shifts
        yield from self._numbers(latent, offsets, spreads, wanted)
        for column in np.unique(self.owners[latent.is_category]).tolist():
            if len(rows := np.flatnonzero(wanted[:, column])):
                yield Conditional(rows, column, self._classes(latent[rows], offsets[rows], column))

    def linear_means(self, values: Matrix) -> Matrix:
        """With each blank's mean, if no column has a type. A blank parent's mean then stands for it."""
        latent = self.latent(values)[0]
        errors = np.zeros(latent.lower.shape)
        for rows, column, distribution, _ in self._numbers(
            latent, errors.copy(), errors + 1, latent.is_blank
        ):
            errors[rows, column] = distribution.moments()[0]
        return self.density.completed(values, errors)

    def _extrapolated(self, values: Matrix) -> tuple[Cells, Matrix]:
        """z, after some shifts (n_rows, n_coordinates) are taken from the errors, and those shifts.

        The mixture's own tails end where the training rows did. So a number beyond an ordinal column's
        categories is shifted back to the last of them, and the other errors by their regression on its own.
        """
        density, owners = self.density, self.owners
        shifts = np.zeros((len(values), len(owners)))
        for at, column in enumerate(owners):
            if isinstance(kind := density.types[density.columns[column]], Ordinal):
                shifts[:, at] = kind.moves(values[:, column])
        if not shifts.any():
            return self.latent(values)[0], shifts
        errors, covariance = density.errors(values), error_moments(density)[1]
        shifts[errors.is_blank] = 0
        for is_moved, rows in by_pattern(shifts != 0):
            slopes = np.linalg.solve(covariance[np.ix_(is_moved, is_moved)], covariance[is_moved])
            shifts[rows] = shifts[rows][:, is_moved] @ slopes
        return density.to_latent(errors.map(lambda ends: ends - shifts))[0], shifts

    def _numbers(
        self, latent: Cells, offsets: Matrix, spreads: Matrix, wanted: Mask
    ) -> Iterator[Conditional]:
        density, owners = self.density, self.owners
        centres, scales = offsets + spreads * density.scaling.centre, spreads * density.scaling.scale
        for rows, at, marginals in self.marginals(latent, wanted[:, owners] & ~latent.is_category):
            name = density.coordinates[at]
            kind, margin = density.types[name], density.margins.get(name)
            assert isinstance(kind, Continuous)
            marginals.weights[marginals.weights < _NEGLIGIBLE] = 0.0
            predictive = Predictive(
                kind, *marginals, margin, centres[rows, at], scales[rows, at], density.keeps_slivers
            )
            yield Conditional(rows, int(owners[at]), predictive)

    def _classes(self, latent: Cells, offsets: Matrix, column: int) -> Classes:
        """In proportion to the scores of the rows with each category in turn."""
        name = self.density.columns[column]
        kind, alone = self.density.types[name], self.density.marginal([name])
        assert isinstance(kind, Categorical)
        at = self.density.coordinates_of(name)
        component, engine = next(part for part in self.engines if at[0] in part[0])
        scores = np.full((len(latent), len(kind.categories)), -np.inf)
        for code in kind.seen:
            errors = kind.encode(np.full(len(latent), float(code))).map(lambda ends: ends - offsets[:, at])
            cells = latent.with_columns(at, alone.to_latent(errors)[0]).columns(component)
            scores[:, code] = engine.log_density(cells, self.threads)
        return Classes(kind, softmax(scores, axis=1))
