"""One copy's draws: a density's, corrected by regressions.

A mixture follows a curve by straight pieces, and spends its levels on the known columns too. So it flattens
the very terms that an analysis looks at, most of all where the blanks are. Two steps mend that.

1. If an outcome y bends with columns x that have blanks, those are drawn several times from the density q,
   and one draw is picked by its weight p(y | x) / q(y | x), where p is y's regression.
2. Each other column's blanks are drawn again from its regression on the rest, as in chained equations.
   With groups, that allows for the group's other rows.

A column that q describes far better than a regression can, such as one of a ring, is left to q. So is a
nominal one, though its chances lean to the categories of its group. The gate of a skipped question is drawn
first, since a blank behind it is evidence that q does not see.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice
from math import log
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import softmax

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.missing_parents.weighting import Audit
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.model.columns.continuous import Continuous
from fmog_cli.model.columns.recording import Recording
from fmog_cli.model.columns.types import ColumnType
from fmog_cli.model.density import Density
from fmog_cli.model.indicators import choose
from fmog_cli.model.rows import Rows
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.regression.group_effects import GroupEffects, Panel, log_unit, loyalties
from fmog_cli.regression.polynomial import ROWS_EACH, Polynomial
from fmog_cli.spec.record import FittedModel

_ALL_DRAWS, _FEWEST_DRAWS, _MOST_DRAWS = 1500, 5, 16  # to pick from
_ROUNDS, _SWEEPS = 2, 3  # of stochastic EM for the outcome, and over the blanks
_MOST_SWEEPS, _FALLING = 12, 0.1  # in a fit, and the fall of a log spread that asks for another
_GROUPED_SWEEPS = 4  # in a fit with group effects, at least
_MOST_RIVALS, _MOST_COMPARED = 4, 1000  # columns, and rows
_CLUSTERED = 0.75  # the share of a column's errors within groups, under which only its regression will do
_SLACK = 0.3  # nats a row, by which a regression may trail the density
_STRAYS = 0.02  # of a regression's draws, beyond what chance puts outside the cells' range
_BEYOND, _HUGE = log(2), 100  # in logs
_WILD = 3  # nats, beyond which one row is no further evidence

Draw = Callable[[int, np.random.Generator, Matrix], Matrix]  # that many completions of each row


class Proposals(NamedTuple):
    """Equally many completions of each of some `rows`, in turn, and the outcome's log q(y | x) in them."""

    rows: Indices
    values: Matrix
    scores: Vector


@dataclass(frozen=True)
class Imputer:
    """Columns go by their positions. The `outcome` bends with its `causes`, which are among the `holed`.

    Each copy takes its own outcome from the `rivals`, so that doubt about it shows between the copies.
    """

    density: Density
    holed: tuple[int, ...] = ()
    rivals: tuple[int, ...] = ()
    redrawn: tuple[int, ...] = ()
    outcome: int | None = None
    causes: tuple[int, ...] = ()
    regressions: dict[int, Polynomial] = field(default_factory=dict)
    effects: dict[int, GroupEffects] = field(default_factory=dict)
    log_units: dict[int, dict[int, float]] = field(default_factory=dict)  # of what each regression logs
    nominal: tuple[int, ...] = ()  # columns whose blanks lean to their group's categories

    def chosen(self, rows: Rows, ruled: Collection[str], rng: np.random.Generator) -> Self:
        """With the columns that may have regressions, but none yet. No `ruled` one may be redrawn."""
        density, holed, is_known = self.density, set(self.holed), ~np.isnan(rows.values)
        filled, n_slopes = sample(density, 1, rng, rows.values), len(density.arrows.terms)
        free = tuple(at for at in self.holed if density.columns[at] not in ruled)
        is_single = [len(density.types.coordinates([name])) == 1 for name in density.columns]
        fits, units = dict[int, Polynomial](), {}
        trial = replace(self, redrawn=free, regressions=fits, effects={}, log_units={})
        if rows.groups is not None:
            units = {
                at: unit
                for at, name in enumerate(density.inputs)
                if not density.types[name].categories and (unit := log_unit(rows.values[:, at], rows.groups))
            }
            trial = replace(trial, nominal=tuple(at for at in free if not is_single[at]))
        for at in np.flatnonzero(is_single).tolist() if n_slopes > 1 or rows.groups is not None else ():
            if n_slopes <= is_known[:, at].sum() / ROWS_EACH and np.ptp(filled[is_known[:, at], at]):
                trial._choose_logs(at, units, filled, rows, rng)
                trial._refit(at, filled, rows, rng)
        is_fair = cache(lambda at: trial._is_fair(at, fits[at], filled, rows, rng))
        rivals = (
            at
            for at in sorted(fits, key=lambda at: -fits[at].gain)
            if not fits[at].gain or holed & {at, *self._bending(at, fits[at])}
        )
        redrawn = (at for at in free if at in fits and (trial._is_clustered(at) or is_fair(at)))
        return replace(
            trial, rivals=tuple(filter(is_fair, islice(rivals, _MOST_RIVALS))), redrawn=tuple(redrawn)
        )

    def _choose_logs(
        self, at: int, units: dict[int, float], filled: Matrix, rows: Rows, rng: np.random.Generator
    ) -> None:
        """Of the columns that have `units`, take in logs this one, the others, all or none, by likelihood."""
        known = filled[~np.isnan(rows.values[:, at])]

        def score(logged: frozenset[int]) -> float:
            self.log_units[at] = {source: units[source] for source in logged}
            self._refit(at, filled, rows, rng)
            design, ends = self._cells(at, known)
            scores = self.regressions[at].log_density(design, ends)
            if at in logged:
                scores -= (ends[0] == ends[1]) * np.log(np.hypot(known[:, at], units[at]))
            return float(scores.mean()) - log(self.effects.pop(at).sd if at in self.effects else 1)

        every = frozenset(units)
        ways = dict.fromkeys([every - every, every - {at}, every & {at}, every])
        self.log_units[at] = {source: units[source] for source in max(ways, key=score)} if units else {}

    def refitted(self, rows: Rows, refit: Callable[[], FittedModel], rng: np.random.Generator) -> Self:
        """For a copy's weighted rows. Its own density is fitted only if that will have the last word."""
        if not (self.rivals or self.redrawn):
            return type(self)(refit().density, nominal=self.nominal)
        filled, holed = sample(self.density, 1, rng, rows.values), self.holed
        imputer = replace(self, regressions=(fits := dict[int, Polynomial]()), effects={})
        for at in {*self.rivals, *self.redrawn}:
            imputer._refit(at, filled, rows, rng)
        own = {at: np.inf if self._is_clustered(at) else fit.gain for at, fit in fits.items()}
        causes = {
            y: tuple(x for x in self._bending(y, fits[y]) if x in holed and own.get(x, 0) < fits[y].gain)
            for y in self.rivals
        }
        outcome = max(filter(causes.get, causes), key=lambda at: fits[at].gain, default=None)
        redrawn = tuple(at for at in self.redrawn if not any(at in xs for xs in causes.values()))
        density = self.density if 0 < len(redrawn) == len(holed) else refit().density
        imputer = replace(
            imputer,
            density=density,
            redrawn=redrawn,
            outcome=outcome,
            causes=() if outcome is None else causes[outcome],
        )
        if density is not self.density and (redrawn or outcome is not None):
            filled = sample(density, 1, rng, rows.values)
        if outcome is not None:
            proposals = imputer._proposals(outcome, rows.values, partial(sample, density), rng)
            for _ in range(_ROUNDS):
                imputer._pick(outcome, filled, proposals, rng)
                imputer._refit(outcome, filled, rows, rng)
        if len(holed) > 1:  # each regression was fitted to the first density's draws of the others
            imputer._settle(filled, rows, rng)
        return imputer

    def _settle(self, filled: Matrix, rows: Rows, rng: np.random.Generator) -> None:
        """Redraw and refit in turn while any spread still falls, as those of near-copies do for long."""
        for at in self.redrawn:
            self._redraw(at, filled, rows.values, rows.groups, {}, rng)
        for sweep in range(1, _MOST_SWEEPS + 1):
            before = {at: self._log_spread(at) for at in self.redrawn}
            for at in self.redrawn:
                self._refit(at, filled, rows, rng)
                self._redraw(at, filled, rows.values, rows.groups, {}, rng)
            is_falling = any(before[at] - self._log_spread(at) >= _FALLING for at in self.redrawn)
            if not is_falling and (sweep >= _GROUPED_SWEEPS or not self.effects):
                break

    def _log_spread(self, at: int) -> float:
        within = self.effects[at].sd if at in self.effects else 1
        return float(self.regressions[at].spread[1].mean()) + log(within)

    def _is_clustered(self, at: int) -> bool:
        return at in self.effects and self.effects[at].share < _CLUSTERED

    def drawn(
        self,
        values: Matrix,
        groups: Indices | None,
        rules: RuleSet,
        recordings: Mapping[str, Recording],
        audit: Audit,
        rng: np.random.Generator,
    ) -> Matrix:
        """As `sample` would complete each row once."""

        def draw(n_each: int, rng: np.random.Generator, given: Matrix) -> Matrix:
            drawn = sample(self.density, n_each, rng, given, audit, rules, recordings)
            if self.regressions and np.isnan(inputs := rules.inputs(drawn)).any():  # what the rules skip
                inputs[:] = sample(self.density, 1, rng, inputs)
            return drawn

        filled = draw(1, rng, _gated(values, rules, draw, rng))
        if self.outcome is not None:
            given = np.where(np.isin(rules.names, rules.involved), filled, values)  # which are dear to draw
            self._pick(self.outcome, filled, self._proposals(self.outcome, given, draw, rng), rng)
        for at in (self.nominal + self.redrawn) * _SWEEPS:
            if groups is not None and at in self.nominal:
                self._lean(at, filled, values, groups, rng)
            else:
                self._redraw(at, filled, values, groups, recordings, rng)
        return np.where(rules.skipped(filled) & np.isnan(values), np.nan, filled)

    def _proposals(self, at: int, values: Matrix, draw: Draw, rng: np.random.Generator) -> Proposals | None:
        """For the rows in which the outcome is known and a cause is blank."""
        rows = np.flatnonzero(np.isnan(values[:, self.causes]).any(axis=1) & ~np.isnan(values[:, at]))
        if not len(rows):
            return None
        drawn = draw(min(max(_ALL_DRAWS // len(rows), _FEWEST_DRAWS), _MOST_DRAWS), rng, values[rows])
        return Proposals(rows, drawn, self._conditional_scores(at, drawn))

    def _pick(self, at: int, filled: Matrix, proposals: Proposals | None, rng: np.random.Generator) -> None:
        if proposals:
            rows, drawn, scores = proposals
            ratios = self.regressions[at].log_density(*self._cells(at, drawn)) - scores
            filled[rows] = _picked(drawn, ratios.reshape(len(rows), -1), rng)

    def _redraw(
        self,
        at: int,
        filled: Matrix,
        values: Matrix,
        groups: Indices | None,
        recordings: Mapping[str, Recording],
        rng: np.random.Generator,
    ) -> None:
        """Near a bound that no cell reached, the density's draw is the more plausible."""
        rows, kind, name = np.isnan(values[:, at]), self._kind(at), self.density.columns[at]
        if groups is not None and at in self.effects:
            latent = self.effects[at].sample(self._panel(at, filled, values, groups), rng)
        else:
            latent = self.regressions[at].sample(self._cells(at, filled[rows])[0], rng)
        if groups is not None and at in self.log_units[at]:
            latent = self._unlogged(at, self._reined(at, latent, filled, values, groups))
        if isinstance(kind, Continuous) and kind.least > -np.inf:
            latent = np.maximum(latent, np.minimum(filled[rows, at], 2 * kind.least - kind.lower))
        cells = kind.decode(latent[:, None])
        filled[rows, at] = recordings[name].recorded(cells, kind, rng) if name in recordings else cells

    def _lean(
        self, at: int, filled: Matrix, values: Matrix, groups: Indices, rng: np.random.Generator
    ) -> None:
        """Draw a nominal column again, from the density's chances times its group's odds."""
        rows, n_categories = np.isnan(values[:, at]), len(self._kind(at).categories)
        each = filled[rows, : len(self.density.inputs)].repeat(n_categories, axis=0)
        each[:, at] = np.arange(len(each)) % n_categories
        scores = log_density(self.density, each).reshape(-1, n_categories)
        scores += loyalties(values[:, at], groups, n_categories)[rows]
        filled[rows, at] = choose(softmax(scores, axis=1), rng.random(len(scores)))

    def _reined(self, at: int, latent: Vector, filled: Matrix, values: Matrix, groups: Indices) -> Vector:
        """Logs, reflected at the greatest cell, or a little beyond if a row's group or mean is near that."""
        rows, logs = np.isnan(values[:, at]), pd.Series(np.arcsinh(values[:, at] / self.log_units[at][at]))
        means = self.regressions[at].moments(self._cells(at, filled[rows])[0])[0]
        usual = np.fmax(logs.groupby(groups).transform("max").to_numpy()[rows], means)
        farthest = np.clip(usual + _BEYOND, logs.max(), logs.max() + _BEYOND)
        return np.asarray(farthest - np.abs(farthest - latent))

    def _unlogged(self, at: int, latent: Vector) -> Vector:
        unit = self.log_units[at].get(at)
        return latent if unit is None else unit * np.sinh(latent.clip(-1, _HUGE))

    def _refit(self, at: int, filled: Matrix, rows: Rows, rng: np.random.Generator) -> None:
        self.regressions[at] = self._fit(at, filled, rows)
        if rows.groups is not None and at in self.redrawn:
            panel = self._panel(at, filled, rows.values, rows.groups)
            if effects := GroupEffects.fit(panel, rows.weights, rng):
                self.effects[at] = effects

    def _panel(self, at: int, filled: Matrix, values: Matrix, groups: Indices) -> Panel:
        numbers = np.unique(groups, return_inverse=True)[1]
        return Panel(self.regressions[at], *self._cells(at, filled), ~np.isnan(values[:, at]), numbers)

    def _fit(self, at: int, filled: Matrix, rows: Rows) -> Polynomial:
        is_known = ~np.isnan(rows.values[:, at])
        cells = self._cells(at, filled[is_known])
        return Polynomial.fit(*cells, rows.weights[is_known], bool(self._kind(at).categories))

    def _bending(self, at: int, fit: Polynomial) -> list[int]:
        """The inputs that a column's regression bends with."""
        sources = self.density.arrows.sources
        return [*set(sources[sources != at][fit.bends[fit.bends >= 0]].tolist())]

    def _is_fair(
        self, at: int, fit: Polynomial, filled: Matrix, rows: Rows, rng: np.random.Generator
    ) -> bool:
        """Whether its draws keep to the cells' range, and the rest tell it nearly all that they tell q."""
        known = np.flatnonzero(~np.isnan(rows.values[:, at]))
        some = known[:: len(known) // _MOST_COMPARED + 1]
        (design, ends), alone = self._cells(at, filled[some]), filled[some]
        latent = self._unlogged(at, fit.sample(design.repeat(4, axis=0), rng))
        drawn = self._kind(at).decode(latent[:, None])
        if np.mean(drawn != drawn.clip(alone[:, at].min(), alone[:, at].max())) > _STRAYS + 5 / len(some):
            return False
        alone[:, np.setdiff1d(range(len(rows.columns)), at)] = np.nan
        flat = Polynomial.fit(design[:, :0], ends, rows.weights[some], bool(self._kind(at).categories))
        told = fit.log_density(design, ends) - flat.log_density(design[:, :0], ends)
        leads = told - self._conditional_scores(at, filled[some]) + log_density(self.density, alone)
        leads = leads.clip(-_WILD, _WILD)
        return bool(
            np.average(leads, weights=rows.weights[some]) + 2 * leads.std() / len(some) ** 0.5 > -_SLACK
        )

    def _conditional_scores(self, at: int, filled: Matrix) -> Vector:
        inputs = filled[:, : len(self.density.inputs)]
        others = np.where(np.arange(inputs.shape[1]) == at, np.nan, inputs)
        return log_density(self.density, inputs) - log_density(self.density, others)

    def _cells(self, at: int, filled: Matrix) -> tuple[Matrix, Matrix]:
        """A column's design, and its cells' ends."""
        arrows, cells = self.density.arrows, self._kind(at).encode(filled[:, at])
        design, ends = (
            arrows.design(filled[:, : len(arrows.inputs)]).copy(),
            np.hstack([cells.lower, cells.upper]).T,
        )
        for source, unit in self.log_units[at].items():
            design[:, arrows.sources == source] = np.arcsinh(design[:, arrows.sources == source] / unit)
            ends = np.arcsinh(ends / unit) if source == at else ends
        return design[:, arrows.sources != at], ends

    def _kind(self, at: int) -> ColumnType:
        return self.density.types[self.density.columns[at]]


def _gated(values: Matrix, rules: RuleSet, draw: Draw, rng: np.random.Generator) -> Matrix:
    """With a blank gate drawn where its follow-ups are blank too.

    Some of a gate's blanks are expected to be open. Each that has an answer behind it leaves one fewer.
    """
    values = values.copy()
    for gate, asked in rules.follow_ups().items():
        rows = np.flatnonzero(np.isnan(values[:, gate]) & ~rules.skipped(values)[:, gate])
        given = values[rows]
        is_silent = np.isnan(given[:, asked]).all(axis=1)
        if is_silent.any() and not is_silent.all():
            given[:, asked] = np.nan
            drawn = draw(_MOST_DRAWS, rng, given)
            is_skipped = rules.skipped(drawn)
            drawn[is_skipped], is_open = np.nan, ~is_skipped[:, asked].all(axis=1).reshape(len(rows), -1)
            odds = max(1 - np.sum(~is_silent) / max(is_open.mean(axis=1).sum(), 1), 1e-6)
            picks = _picked(drawn, np.where(is_open, log(odds), 0), rng)
            values[rows[is_silent], gate] = picks[is_silent, gate]
    return values


def _picked(drawn: Matrix, log_weights: Matrix, rng: np.random.Generator) -> Matrix:
    """One of each row's draws."""
    picks = choose(softmax(log_weights, axis=1), rng.random(len(log_weights)))
    return drawn.take(np.arange(0, len(drawn), log_weights.shape[1]) + picks, axis=0)
