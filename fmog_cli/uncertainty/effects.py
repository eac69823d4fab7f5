"""What a regressor does to a column in its own units, averaged over rows with their other regressors."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtr

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.inference.quantities import Label, Quantities
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.curves import Regressors
from fmog_cli.model.density import Density
from fmog_cli.model.rows import Rows, resampled
from fmog_cli.regression.outcome import Outcome
from fmog_cli.regression.slopes import contrasts

Moments = Callable[[Regressors], dict[str, Vector]]

_MOST_ROWS, _PROFILE_ROWS = 2000, 60
_MOST_PROFILES, _PROFILE_POINTS = 24, 30  # of a column, and along each
_ERROR_POINTS, _REACH = 4001, 8  # the reach is in standard deviations


class Profile(NamedTuple):
    """A `column`'s mean or log_sd, as `kind` says, with an `input` set to each of a `grid` in some rows."""

    kind: str
    column: str
    input: str
    grid: Vector
    regressors: Regressors


class Effects(Quantities):
    """After a density's own quantities come average effects, and then each point of any `profiles`."""

    def __init__(self, density: Density, rows: Rows, has_profiles: bool = False) -> None:
        super().__init__(density)
        self._changes = list[tuple[str, Regressors, Regressors, float, Vector]]()
        self.profiles = list[Profile]()
        for name in density.columns if density.regression else ():
            at, *others = density.coordinates_of(name)
            if others or not (outcome := Outcome.of(rows, at)).terms:
                continue
            every = slice(None, None, len(outcome.points) // _MOST_ROWS + 1)
            regressors = {term: values[every] for term, values in outcome.regressors.items()}
            is_cut = (outcome.ends[0] < outcome.ends[1]).any()
            for term, low, high, gap in (
                contrasts(density.arrows, regressors, {*regressors}) if is_cut else ()
            ):
                self.labels.append(Label("average_effect", name, term))
                self._changes.append((name, low, high, gap, outcome.rows.weights[every]))
            self.profiles += _profiles(density, outcome) if has_profiles else []
        self.labels += [Label("profile", one.column, one.input) for one in self.profiles for _ in one.grid]

    def __call__(self, density: Density) -> Vector:
        names = {change[0] for change in self._changes} | {profile.column for profile in self.profiles}
        moments = {name: moments_of(density, name) for name in names}
        effects = [
            np.average(moments[name](high)["mean"] - moments[name](low)["mean"], weights=weights) / gap
            for name, low, high, gap, weights in self._changes
        ]
        heights = [
            moments[one.column](one.regressors)[one.kind].reshape(len(one.grid), -1).mean(axis=1)
            for one in self.profiles
        ]
        return np.concatenate([super().__call__(density), effects, *heights])

    def bands(self, figures: Matrix) -> list[tuple[Profile, Matrix]]:
        """Each profile with its columns of `figures` (3, n_labels): estimates, and the ends of intervals."""
        ends = len(self.labels) - np.cumsum([len(one.grid) for one in self.profiles][::-1], dtype=int)[::-1]
        return list(zip(self.profiles, np.hsplit(figures, ends)[1:], strict=True))


def moments_of(density: Density, name: str) -> Moments:
    """For a column with one coordinate: its `mean`, and the `log_sd` of that coordinate if it has curves.

    With S the chance that the error is above a value, a category's mean is a sum of S at its thresholds, and
    a number's is the integral of S between its bounds. Categories that are words count by their places.
    """
    assert density.regression
    kind, curves = density.types[name], density.arrows.curves.get(name)
    slopes = density.regression.of_column(*density.positions([name]))
    errors, above = _chances(density, name)
    areas = cumulative_trapezoid(above, errors, initial=0)

    def moments(regressors: Regressors) -> dict[str, Vector]:
        line = np.asarray(sum(slope * regressors[term] for term, slope in slopes.items() if not curves))
        means, spreads = (curves.means(regressors), curves.spreads(regressors)) if curves else (line, 1.0)
        if isinstance(kind, Categorical):
            values = (kind.order if kind.numbers is None else kind.numbers[kind.order])[::-1]
            chances = np.interp(np.subtract.outer(kind.thresholds[0], means), errors, above)
            return {"mean": values[0] + np.diff(values) @ chances}
        assert isinstance(kind, Continuous)
        low, high = (np.clip((end - means) / spreads, errors[0], errors[-1]) for end in kind.reach)
        inside = low + np.interp(high, errors, areas) - np.interp(low, errors, areas)
        log_sds = np.log(np.multiply(spreads, curves.scale if curves else 1))
        return {"mean": np.clip(means + spreads * inside, *kind.reach), "log_sd": log_sds}

    return moments


def _chances(density: Density, name: str) -> tuple[Vector, Vector]:
    """Rising values of a coordinate's error, and the chance of its being above each."""
    alone = density.marginal([name])
    (mixture,) = alone.components.values()
    means, sds = mixture.pool.mean, np.sqrt(np.diag(mixture.pool.covariance))
    z = np.linspace(np.min(means - _REACH * sds), np.max(means + _REACH * sds), _ERROR_POINTS)[:, None]
    return alone.to_errors(z)[:, 0], ndtr((means - z) / sds) @ np.exp(mixture.indicators.log_weights[0])


def _profiles(density: Density, outcome: Outcome) -> Iterator[Profile]:
    """For the inputs that move its mean, and those that move its spread."""
    arrows, curves = density.arrows, density.arrows.curves.get(outcome.name)
    rows, sources = resampled(outcome.rows.weights), arrows.types.terms(arrows.inputs)
    rows = rows[np.linspace(0, len(rows), 2 * _PROFILE_ROWS, endpoint=False, dtype=int)[1::2]]  # as ranked
    moving = (
        {"mean": curves.mean.terms, "log_sd": {*curves.spread_slopes}}
        if curves
        else {"mean": {*outcome.terms}}
    )
    for name in list(dict.fromkeys(map(sources.__getitem__, outcome.terms)))[:_MOST_PROFILES]:
        kind, grid = arrows.types[name], np.unique(outcome.rows.values[:, arrows.inputs.index(name)])
        if len(grid) > _PROFILE_POINTS:
            grid = (
                grid[:_PROFILE_POINTS] if kind.categories else np.linspace(grid[0], grid[-1], _PROFILE_POINTS)
            )
        regressors = {term: np.tile(values[rows], len(grid)) for term, values in outcome.regressors.items()}
        regressors |= zip(kind.terms(name), kind.design(grid.repeat(len(rows))).T, strict=True)
        for moment in (moment for moment, terms in moving.items() if terms.intersection(kind.terms(name))):
            yield Profile(moment, outcome.name, name, grid, regressors)
