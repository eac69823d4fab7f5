"""Fitting one coordinate's curves, by Fisher scoring of its mean and its spread in turn.

The mean is fitted by weighted least squares, so it is the mean whatever the shape of the errors. A cell that
is an interval counts as in a probit or a Tobit. The spread is fitted to the sizes of held-out errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import NamedTuple, Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.truncated import log_mass, matched
from fmog_cli.model.curves import MEAN, Curves, Regressors, Smooth, Sum
from fmog_cli.model.rows import Rows
from fmog_cli.objective.floor import recording_step
from fmog_cli.regression.slopes import with_slopes
from fmog_cli.regression.smooths import Design, bends, spanning

_FOLDS = 10
_MOST_ROUNDS, _SEARCH_ROUNDS, _SPREAD_STEPS, _RESCALINGS = 12, 5, 3, 8
_SETTLED, _STEADY = 3e-3, 0.2  # the root mean square of a round's moves, in standard deviations
_GAUSSIAN_SIZE = np.sqrt(2 / np.pi)
_LARGEST_SIZE = 4  # times the mean size of an error. Larger ones would rule the spread.
_FLAT, _ALL_BUT_FLAT = 1e-6, 0.02  # the precision of a standardised slope, with units and without
_NARROW = 0.01  # standard deviations, under which an interval is a point
_WILD = 4  # standard deviations, beyond which one row is no further evidence for a smooth
_MOST_OPTIMISM, _MANY_CENSORED = 2, 0.25
_CHOICE = 3  # degrees of freedom that the folds hide, as all rows chose each smooth (Friedman, 1991)
_FEWEST_VARYING = 10  # rows
_LEAST_SPREAD = 0.02  # of the mean spread, lest a few rows that nearly repeat rule the mean
_MANY_BLANK, _MANY_ZEROS = 0.05, 0.1  # of the rows


class Search(NamedTuple):
    """What curves may have. `tick` is called after each round, and says whether to stop choosing."""

    is_sparse: bool
    has_spread: bool = False
    has_bends: bool = False
    is_log: bool = False
    tick: Callable[[], bool] = bool


class Fit(NamedTuple):
    """The log-likelihoods of held-out cells under logistic errors, minus their errors' sizes, and means."""

    curves: Curves
    scores: Vector
    closeness: Vector
    means: Vector


@dataclass(frozen=True)
class Outcome:
    """The `rows` in which a coordinate and its `regressors` are known, and its cells' `ends` (2, n_rows).

    Which rows those are may depend on other columns. So the errors of those that are known in many more are
    `controls`, which the mean is regressed on too, as in Anderson's (1957) factored likelihood.
    """

    rows: Rows
    name: str
    regressors: Regressors
    ends: Matrix
    is_category: bool
    controls: Regressors

    @classmethod
    def of(cls, rows: Rows, at: int) -> Self:
        arrows, cells = rows.arrows, rows.arrows.cells(rows.values)
        is_used = arrows.term_mask()[:, at]
        design = arrows.design(rows.values)[:, is_used]
        known = np.flatnonzero(~cells.is_blank[:, at] & ~np.isnan(design).any(axis=1) & (rows.weights > 0))
        known = known[np.lexsort([*design[known].T, cells.lower[known, at]])]  # as the table's order is none
        regressors = dict(zip(np.array(arrows.terms)[is_used].tolist(), design[known].T.copy(), strict=True))
        ends = np.array([cells.lower[known, at], cells.upper[known, at]])
        is_more = ~np.isnan(rows.values[:, : len(rows.columns)]) & cells.is_blank[:, [at]]
        is_parent = arrows.mask()[: len(rows.columns), arrows.types.owners(rows.columns)[at]]
        controls = {
            f"error of {name}": _control(rows, other, design)[known]
            for other, name in enumerate(rows.columns)
            if is_more[:, other].mean() > _MANY_BLANK
            and not (is_parent[other] or arrows.parents.get(name) or arrows.types[name].categories)
        }
        controls = {name: errors for name, errors in controls.items() if len(known) and np.ptp(errors)}
        name = arrows.coordinates[at]
        return cls(rows.take(known), name, regressors, ends, bool(cells.is_category[at]), controls)

    def sample(self, n_rows: int) -> Self:
        """Random rows, and those where anything is least or greatest, so that no rare category is lost."""
        if len(self.points) <= n_rows:
            return self
        table = np.array([*self.ends, *self.regressors.values(), *self.controls.values()])
        drawn = np.random.default_rng(0).permutation(len(self.points))[:n_rows]
        at = np.union1d(drawn, [table.argmin(axis=1), table.argmax(axis=1)])
        regressors = {name: values[at] for name, values in self.regressors.items()}
        controls = {name: values[at] for name, values in self.controls.items()}
        rows, ends = self.rows.take(at), self.ends[:, at]
        return replace(self, rows=rows, regressors=regressors, ends=ends, controls=controls)

    @cached_property
    def units(self) -> Indices:
        """`Rows.units`, numbered in the order of these rows."""
        _, firsts, units = np.unique(self.rows.units, return_index=True, return_inverse=True)
        return np.asarray(firsts.argsort().argsort()[units])

    @cached_property
    def points(self) -> Vector:
        """The middle of each cell, or its one finite end."""
        return np.asarray(np.where(np.isinf(self.ends), self.ends[::-1], self.ends).mean(axis=0))

    @cached_property
    def amounts(self) -> Vector | None:
        """The cells as numbers, if many are at a bound of 0."""
        if self.is_category:
            return None
        column = self.rows.values[:, self.rows.columns.index(self.name)]
        return column if self.rows.mean(np.isinf(self.ends[0]) & (column == 0)) >= _MANY_ZEROS else None

    @cached_property
    def terms(self) -> list[str]:
        """Those that vary, by how much they seem to move the cells."""
        names = [name for name, values in self.regressors.items() if len(values) and np.ptp(values)]
        ranks = np.searchsorted(np.sort(self.ends[0]), self.ends[0])
        ranks = ranks - ranks.sum() / max(len(ranks), 1)

        def strength(name: str) -> float:
            z = (self.regressors[name] - self.regressors[name].mean()) / self.regressors[name].std()
            return float((z @ ranks) ** 2 + (z**2 @ ranks) ** 2 / np.mean(z**4))

        return sorted(names, key=strength, reverse=True)

    @cached_property
    def covariates(self) -> list[str]:
        """The `terms` that are of no modelled column."""
        arrows = self.rows.arrows
        return list(filter(arrows.types.terms(arrows.covariates).__contains__, self.terms))

    @cached_property
    def _common(self) -> list[str]:
        """The `covariates` that vary in rows enough for a curve, a product or a spread."""
        counts = {name: np.unique(self.regressors[name], return_counts=True)[1] for name in self.covariates}
        return [name for name in counts if len(self.points) - counts[name].max() >= _FEWEST_VARYING]

    def fit(self, start: Curves | Search) -> Fit:
        """With the smooths and the penalties of some curves, or with those that a search finds."""
        ends = self.ends
        if start.is_log and self.amounts is not None:
            # A log has no latent mean below 0, so the amounts themselves are regressed. A bound then passes
            # on only the uncensored rows' share of each effect (Greene, 1981), which this makes up for.
            sizes = self.rows.weights * (start.means(self.regressors) if isinstance(start, Curves) else 1)
            shares = np.isfinite(ends).all(axis=0) + (ends[1] == 1.5) * (self.amounts == 1) / 2  # as 0 rounds
            ends = np.tile(self.amounts / np.average(shares, weights=sizes), (2, 1))
        if isinstance(start, Curves):
            lines = [spanning(self.controls, [name], 2, _FLAT / start.scale**2) for name in self.controls]
            start = start.replace(mean=start.mean.replace(smooths=(*start.mean.smooths, *lines)))
        fit = replace(self, regressors={**self.regressors, **self.controls}, ends=ends)._climb(start)
        mean, zeros = fit.curves.mean, {name: np.zeros(1) for name in self.controls}
        constant = mean.constant + sum(
            one(zeros, False)[0] for one in mean.smooths if {*one.knots} <= {*zeros}
        )
        kept = tuple(one for one in mean.smooths if zeros.keys().isdisjoint(one.knots))
        curves = fit.curves.replace(mean=mean.replace(constant=constant, smooths=kept))
        return fit._replace(curves=with_slopes(curves, self.rows.arrows, self.regressors, self.rows.weights))

    def line_noise(self, lines: Curves) -> tuple[Matrix, Vector]:
        """Noise times the first, (n_rows, n_terms), varies as the slopes do, about the regressors' means.

        That is the sandwich, to which a row with leverage adds the variance that its error cannot show.
        """
        shifts, shares = self._moments(lines.means(self.regressors), np.full(len(self.points), lines.scale))
        design, precisions = np.column_stack([*self.regressors.values()]), self.rows.weights * shares
        centre = np.average(design, axis=0, weights=precisions)
        design = (design - centre) * np.sqrt(precisions)[:, None]
        inverse = np.linalg.pinv(design).T
        variances = shifts**2 / shares + np.sum(inverse * design, axis=1)
        return inverse * lines.scale * np.sqrt(variances)[:, None], centre

    def _climb(self, start: Curves | Search) -> Fit:
        search = start if isinstance(start, Search) else None
        curves, index, sds = self._first(start)
        design = Design.of(curves.mean.smooths, self.regressors)
        for number in range(_MOST_ROUNDS):
            rates = np.exp(index) if curves.is_log else np.ones(len(index))  # of the mean with its index
            shifts, shares = self._moments(rates if curves.is_log else index, sds)
            residuals, precisions = shifts / shares * sds / rates, shares * (rates / sds) ** 2
            if search:
                residuals *= bool(number or not curves.is_log)  # so that logarithms are regressed first
                design = self._mean_design(search, design.smooths, index, residuals, precisions)
            mean, *sums = design.solve(index + residuals, self.rows.weights * precisions, self._folds)
            move = self.rows.mean(precisions * (sums[0] - index) ** 2) ** 0.5
            index, held_index = np.clip(sums, *self._log_range) if curves.is_log else sums
            means, held_means = np.exp([index, held_index]) if curves.is_log else (index, held_index)

            before, curves, held_sds = curves, curves.replace(mean=mean), sds
            if curves.spread.smooths or (search and search.has_spread):
                spread, sds, held_sds = self._spread(curves, held_index, held_means, sds, bool(search))
                curves = curves.replace(spread=spread)
            optimism = self._mean_size(held_means, sds) / self._mean_size(means, sds)
            optimism = 1 if self.is_category else min(max(optimism, 1), _MOST_OPTIMISM)
            factor = self._rescaling(means, sds) * (optimism if search else 1)
            sds = sds * factor
            if not search and move + (0 if curves.spread.smooths else abs(factor - 1)) < _SETTLED:
                break
            is_steady = number and move < _STEADY and _outline(curves) == _outline(before)
            if search and (search.tick() or is_steady or number + 1 == _SEARCH_ROUNDS):
                search = None
        scores, closeness = self._scores(held_means, held_sds), -self._sizes(held_means, sds) * sds
        are_lines_chosen = curves.mean.terms < {*self.terms}
        n_chosen = len(curves.spread.smooths) + sum(
            are_lines_chosen or one.shape != (2,) for one in mean.smooths
        )
        optimism *= 1 + _CHOICE * n_chosen / self.rows.size
        is_classical = self.is_category or (curves.is_plain and not are_lines_chosen)
        scale = sqrt(self.rows.mean(sds**2))
        curves = curves.replace(scale=scale, optimism=1 if is_classical else optimism)
        return Fit(curves, scores, closeness, held_means)

    def _first(self, start: Curves | Search) -> tuple[Curves, Vector, Vector]:
        """Curves, their mean's sum and the standard deviations, which a search has yet to find."""
        if isinstance(start, Curves):
            index = start.mean(self.regressors).clip(*self._log_range if start.is_log else (-np.inf, np.inf))
            return start, index, start.scale * start.spreads(self.regressors)
        curves, ones = Curves(mean=Sum(constant=0), is_log=start.is_log), np.ones(len(self.points))
        if start.is_log:
            logs = np.log(np.maximum(self.points, self.points[self.points > 0].min()))
            return curves, logs, np.exp(logs) * logs.std()
        return curves, ones * self.points.mean(), ones * (1 if self.is_category else self.points.std())

    def _mean_design(
        self, search: Search, start: Sequence[Smooth], index: Vector, residuals: Vector, precisions: Vector
    ) -> Design:
        """A term that is in any smooth has a line too, and no line is shrunk, lest its slope be biased."""
        flat = _ALL_BUT_FLAT if search.is_log or self.is_category else _FLAT / self.points.var()
        lines = {}
        for name, values in ((name, self.regressors[name]) for name in self.terms):
            lines[name] = spanning(self.regressors, [name], 2, flat * np.var(2 * values / np.ptp(values)))
        optional = self.covariates if search.is_sparse else []
        forced = [line for name, line in lines.items() if name not in optional]
        others = [lines[name] for name in optional]
        if search.has_bends:
            others += bends(self.regressors, self._common, has_surfaces=True)
        offered = Design.of(forced + others, self.regressors)
        whitened = self._whitened(offered, index, residuals, precisions)
        chosen = offered.select(whitened, len(forced), start, is_gated=False)
        used = [lines[name] for name in self.regressors if any(name in one.knots for one in chosen)]
        return Design.of(used + [one for one in chosen if one.shape != (2,)], self.regressors)

    def _spread(
        self, curves: Curves, index: Vector, means: Vector, sds: Vector, is_searching: bool
    ) -> tuple[Sum, Vector, Vector]:
        """For the errors about the `means`: its sum, and the spreads that this and other folds' sums give."""
        regressors, names = {**self.regressors, MEAN: index}, self._common
        design = Design.of(curves.spread.smooths, regressors)
        n_rescalings = _RESCALINGS if np.isinf(self.ends).any() else 2
        least = 0 if curves.is_log else _LEAST_SPREAD * self.rows.mean(sds)
        for step in range(_SPREAD_STEPS if is_searching else 1):
            medians = means + sds * self._median(means, sds)
            for _ in range(n_rescalings):  # until a cell that says nothing has no excess
                sizes = np.hypot(self._sizes(medians, sds), least / sds)
                excess = np.minimum(sizes / _GAUSSIAN_SIZE, _LARGEST_SIZE)
                sds = sds * self.rows.mean(excess)
            logs, excess = np.log(sds), excess / self.rows.mean(excess) - 1
            precisions = np.full(len(logs), 1 / max(self.rows.mean(excess**2), 0.1))
            if is_searching and not step:
                terms = curves.mean.terms
                of_mean = [MEAN] if len(terms) > 1 and terms <= {*self.covariates} else []
                lines = [spanning(regressors, [name], 2) for name in names + of_mean]
                offered = Design.of(lines + bends(regressors, names) + bends(regressors, of_mean), regressors)
                whitened = self._whitened(offered, logs, excess, precisions)
                design = Design.of(offered.select(whitened, 0, design.smooths, is_gated=True), regressors)
            spread, logs, held_logs = design.solve(logs + excess, self.rows.weights * precisions, self._folds)
            sds = np.exp(logs)
        return spread, sds, np.exp(held_logs)

    def _median(self, means: Vector, sds: Vector) -> float:
        """Of the standardised errors, or 0 if many are censored. A wrong mean hardly moves sizes about it."""
        if np.mean(np.isinf(self.ends).any(axis=0) | (self.points == 0)) > _MANY_CENSORED:
            return 0
        shifts = self._moments(means, sds)[0]
        return float(np.quantile(shifts, 0.5, weights=self.rows.weights, method="inverted_cdf"))

    def _rescaling(self, means: Vector, sds: Vector) -> float:
        """The factor that takes the `sds` towards their likeliest size. A single threshold has none."""
        if not np.isfinite(self.ends).all(axis=0).any():
            return 1
        shifts, shares = self._moments(means, sds)
        return float(np.sqrt(self.rows.mean(shifts**2 + (self._floor / sds) ** 2) / self.rows.mean(shares)))

    def _whitened(self, design: Design, index: Vector, residuals: Vector, precisions: Vector) -> Matrix:
        """The errors of a group are taken to be as alike as the `residuals` show, as in a random effect."""
        residuals = residuals.clip(-_WILD / np.sqrt(precisions), _WILD / np.sqrt(precisions))
        roots, response = np.sqrt(self.rows.weights * precisions), index + residuals
        table = np.vstack([design.features, response - np.average(response, weights=roots**2)]) * roots
        if self.rows.groups is None:
            return np.asarray(table)
        sizes, errors = np.bincount(self.units), residuals * roots
        products = np.sum(np.bincount(self.units, errors) ** 2) - errors @ errors
        covariance = products / max(np.dot(sizes, sizes - 1), 1)
        likeness = np.clip(covariance / (np.mean(errors**2) + 1e-300), 0, 0.99)
        shares = (1 - np.sqrt((1 - likeness) / (1 - likeness + sizes * likeness))) / sizes
        shared = np.array([np.bincount(self.units, row) * shares for row in table])
        return np.asarray((table - shared[:, self.units]) / np.sqrt(1 - likeness))

    def _moments(self, means: Vector, spreads: Vector) -> tuple[Vector, Vector]:
        """The mean of each standardised error within its cell, and 1 less its variance."""
        low, high = (self.ends - means) / spreads
        shifts, shares, is_wide = (self.points - means) / spreads, np.ones(len(low)), high - low > _NARROW
        shifts[is_wide], shares[is_wide] = matched(low[is_wide], high[is_wide])
        return shifts, np.maximum(shares, 1e-8)

    def _sizes(self, means: Vector, spreads: Vector) -> Vector:
        """The mean of each standardised error's absolute value within its cell."""
        low, high = (self.ends - means) / spreads
        sizes, is_across = np.abs(self._moments(means, spreads)[0]), (low < 0) & (high > 0)
        low, high = low[is_across], high[is_across]
        heights = -np.expm1(-(low**2) / 2) - np.expm1(-(high**2) / 2)
        sizes[is_across] = heights / np.sqrt(2 * np.pi) / np.exp(log_mass(low, high))
        return np.asarray(np.hypot(sizes, self._floor / spreads))

    def _mean_size(self, means: Vector, sds: Vector) -> float:
        return self.rows.mean(self._sizes(means, sds))

    def _scores(self, means: Vector, spreads: Vector) -> Vector:
        widths = spreads * (0.6 if self.is_category else 0.72 * self._mean_size(means, spreads))
        low, high = (self.ends - means) / widths
        spans = np.where(low < high, -np.expm1(low - high), 1 / widths)
        return np.asarray(np.log(spans) - np.logaddexp(0, low) - np.logaddexp(0, -high))

    @cached_property
    def _folds(self) -> Indices:
        return np.asarray(np.random.default_rng(0).permutation(self.units.max() + 1)[self.units] % _FOLDS)

    @cached_property
    def _floor(self) -> float:
        """The standard deviation that the rounding of points has, or a little of that of intervals."""
        if self.is_category:
            return 0.0
        step = self.rows.steps.get(self.name) or recording_step(self.points)
        return step / sqrt(12) * (1 if (self.ends[0] == self.ends[1]).any() else 0.1)

    @cached_property
    def _log_range(self) -> tuple[float, float]:
        return np.log(self.points[self.points > 0].min()) - 5, np.log(self.points.max()) + 1


def _control(rows: Rows, at: int, design: Matrix) -> Vector:
    """A column's error, from its curves or from least squares on the `design`, and 0 at its blanks."""
    column, name = rows.values[:, at], rows.columns[at]
    if curves := rows.arrows.curves.get(name):
        return np.nan_to_num(column - curves.means(rows.arrows.regressors(rows.values)))
    design, is_known = np.column_stack([np.nan_to_num(design), np.ones(len(design))]), ~np.isnan(column)
    roots = np.sqrt(rows.weights[is_known])
    slopes = np.linalg.lstsq(design[is_known] * roots[:, None], column[is_known] * roots)[0]
    return np.nan_to_num(column - design @ slopes)


def _outline(curves: Curves) -> set[tuple[str | int, ...]]:
    return {(*smooth.knots, *smooth.shape) for smooth in curves.mean.smooths + curves.spread.smooths}
