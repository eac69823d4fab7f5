"""A regression with squares, products and cubes, quick enough to choose and fit again for every copy.

Unlike a smooth it is not shrunk, and it goes on bending a little way beyond its rows. That would predict less
well, but it is what keeps a later analysis of the same terms free of bias.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import log, sqrt
from typing import Self

import numpy as np
from scipy.special import logsumexp

from fmog_cli.arrays import Indices, Matrix, Vector
from fmog_cli.inference.truncated import log_mass, matched
from fmog_cli.model.density import Scaling

ROWS_EACH = 4  # for each slope, at least

_MOST_PAIRED, _MOST_BENDS = 10, 12
_FEWEST_VARYING = 10  # rows, for a term to bend
_REACH = 1.0  # standard deviations beyond its rows, where a term stops bending
_CUBE_BAR = 8  # how much more chi-square a cube needs, since it is wild where rows are few
_RIDGE, _EVEN_SPREAD = 0.1, 2.5  # rows
NARROW = 0.3  # standard deviations, under which an interval is a point
_MOST_STEPS, _SPREAD_STEPS, _SETTLED = 8, 3, 0.02  # of Fisher scoring, and a last move in standard deviations
_CENTRES = 12
_WIDE, _WIDE_SHARE = 4.0, 0.01  # a part of the errors' density, which keeps wild rows from ruling


@dataclass(frozen=True)
class Polynomial:
    """The mean has `slopes` on 1, on the z-score of each term, and on the products that are its `bends`.

    The log of the spread is a line in that mean. The standardised errors are the fitted rows' `shifts`, by
    their `weights`, each blurred by what its cell leaves unknown. A `design` is (n_rows, n_terms), and `ends`
    (2, n_rows) are those of the cells.
    """

    scaling: Scaling
    limits: Matrix  # (2, n_terms), within which z-scores are multiplied
    bends: Indices  # (n_bends, 3) of terms, with -1 for no factor
    slopes: Vector
    spread: Matrix  # (2, 2), a low and a high mean, over the logs of the spread there
    shifts: Vector
    shares: Vector  # 1 less the variance that each cell leaves
    weights: Vector
    gain: float = 0  # the chi-square of the bends, for each row

    @classmethod
    def fit(cls, design: Matrix, ends: Matrix, weights: Vector, is_category: bool) -> Self:
        """By least squares, or as a probit or a Tobit where cells are intervals."""
        scaling, points = Scaling.of_design(design), _points(ends)
        z, scale = scaling.apply(design), 1 if is_category else points.std()
        limits = np.array([z.min(axis=0) - _REACH, z.max(axis=0) + _REACH])
        slopes, spread = np.append(points.mean(), 0 * z[0]), np.array([[0, 1], [log(scale)] * 2])
        flat = cls(scaling, limits, np.empty((0, 3), dtype=np.int64), slopes, spread, points, points, weights)
        fit = flat._climbed(design, ends, scale)._bent(design)._climbed(design, ends, scale)
        return fit if is_category else fit._with_spread(design, ends)

    def log_density(self, design: Matrix, ends: Matrix) -> Vector:
        """Or an interval's log probability, by a kernel estimate that keeps the errors' variance."""
        width = max(min(1.5 * len(self.shifts) ** -0.2, 0.9), sqrt(max(1 - self._mean(self.shares), 0)))
        levels = (np.arange(_CENTRES) + 0.5) / _CENTRES
        centres = np.quantile(self.shifts, levels, weights=self.weights, method="inverted_cdf")
        centres = np.append((centres - centres.mean()) / (centres.std() or 1) * sqrt(1 - width**2), 0)
        widths, (means, sds) = np.append([width] * _CENTRES, _WIDE), self.moments(design)
        low, high = (((ends - means) / sds)[..., None] - centres) / widths
        spans, is_wide = np.where(ends[0] < ends[1], ends[1] - ends[0], 1), ends[1] - ends[0] > NARROW * sds
        with np.errstate(invalid="ignore"):  # at the infinite ends of wide cells
            logs = np.log(spans / sds)[:, None] - ((low + high) ** 2 / 4 + np.log(2 * np.pi * widths**2)) / 2
        logs[is_wide] = log_mass(low[is_wide], high[is_wide])
        return np.asarray(
            logsumexp(logs, axis=1, b=[(1 - _WIDE_SHARE) / _CENTRES] * _CENTRES + [_WIDE_SHARE])
        )

    def sample(self, design: Matrix, rng: np.random.Generator, width: float = 1) -> Vector:
        """With errors multiplied by the `width`."""
        means, sds = self.moments(design)
        donors = rng.choice(len(self.shifts), len(means), p=self.weights / self.weights.sum())
        return means + width * sds * rng.normal(self.shifts[donors], np.sqrt(1 - self.shares[donors]))

    def moments(self, design: Matrix) -> tuple[Vector, Vector]:
        means = self.features(design) @ self.slopes
        return means, np.exp(np.interp(means, *self.spread))

    def _climbed(self, design: Matrix, ends: Matrix, scale: float) -> Self:
        """With one spread, which a single threshold leaves as it is."""
        features, slopes, sd = self.features(design), self.slopes.copy(), np.exp(self.spread[1, 0])
        shifts, shares = _errors(ends, features @ slopes, sd)
        for _ in range(_MOST_STEPS):
            ridge = _RIDGE * (sd / scale) ** 2 * (np.arange(len(slopes)) > 0)
            gram = features.T * (self.weights * shares) @ features + np.diag(ridge + 1e-9)
            step = np.linalg.solve(gram, (self.weights * shifts * sd) @ features - ridge * slopes)
            slopes, is_exact = slopes + step, shares.min() == 1
            shifts, shares = _errors(ends, features @ slopes, sd)
            if np.isfinite(ends).all(axis=0).any():
                sd = max(sd * sqrt(self._mean(shifts**2) / self._mean(shares)), 1e-4 * scale)
                shifts, shares = _errors(ends, features @ slopes, sd)
            if (is_exact and shares.min() == 1) or np.std(features @ step) < _SETTLED * sd:
                break
        spread = np.array([np.quantile(features @ slopes, [0.02, 0.98]), [log(sd)] * 2])
        return replace(self, slopes=slopes, spread=spread, shifts=shifts, shares=shares)

    def _bent(self, design: Matrix) -> Self:
        """With the bends that stepwise choice takes, among those of the terms that seem to matter most."""
        z, n_lines = self.scaling.apply(design), len(self.slopes)
        curvatures = np.average(z.T**2 * self.shifts, axis=1, weights=self.weights) / 2
        sizes = np.hypot(self.slopes[1:] / np.exp(self.spread[1, 0]), curvatures)
        is_common = np.sum(z != np.median(z, axis=0), axis=0) >= _FEWEST_VARYING
        terms = [at for at in np.argsort(-sizes, kind="stable") if is_common[at]][:_MOST_PAIRED]
        if not (pairs := [(*pair, -1) for pair in combinations_with_replacement(terms, 2)]):
            return self
        offered = np.array(pairs + [(at, at, at) for at in terms])
        bars = 2 + 2 * log(len(pairs)) + _CUBE_BAR * (offered[:, 2] >= 0)
        table = np.column_stack([replace(self, bends=offered).features(design), self.shifts / self.shares])
        gram = table.T * (self.weights * self.shares) @ table
        lines, cross = np.hsplit(gram[:n_lines], [n_lines])
        left = gram[n_lines:, n_lines:] - cross.T @ np.linalg.solve(lines + _RIDGE * np.eye(n_lines), cross)
        chosen, gain, size = list[int](), 0.0, self.weights.sum()
        while len(chosen) < min(_MOST_BENDS, len(z) // ROWS_EACH - n_lines):
            is_new = left.diagonal()[:-1] > 1e-3 * gram.diagonal()[n_lines:-1] + 2 * _RIDGE
            drops = is_new * left[-1, :-1] ** 2 / left.diagonal()[:-1].clip(_RIDGE)
            gains = -size * np.log(np.maximum(1 - drops / max(left[-1, -1], 1e-9), 1e-9))
            if gains[best := int(np.argmax(gains - bars))] < bars[best]:
                break
            left, gain = left - np.outer(left[best], left[best]) / left[best, best], gain + gains[best] / size
            chosen.append(best)
        return replace(self, bends=offered[chosen], slopes=np.pad(self.slopes, (0, len(chosen))), gain=gain)

    def _with_spread(self, design: Matrix, ends: Matrix) -> Self:
        """Then widened by as much as the fitted rows' errors are smaller than those of new ones."""
        means, (places, logs) = self.features(design) @ self.slopes, self.spread
        sides = np.array([np.interp(means, places, side) for side in np.eye(2)])
        shifts, shares, pull = self.shifts, self.shares, _EVEN_SPREAD * (2 * np.eye(2) - 1)
        for _ in range(_SPREAD_STEPS):
            score = sides @ (self.weights * (np.minimum(shifts**2, _WIDE**2) - shares)) - pull @ logs
            information = 2 * sides * (self.weights * shares) @ sides.T + pull
            logs = logs + np.linalg.solve(information, score).clip(-1, 1)
            shifts, shares = _errors(ends, means, np.exp(logs @ sides))
        shifts = shifts - self._mean(shifts)
        variance = max(self._mean(shifts**2 + 1 - shares), 1e-12)
        logs = logs + log(variance / max(1 - 2 * len(self.slopes) / len(means), 0.5)) / 2
        return replace(self, spread=np.array([places, logs]), shifts=shifts / sqrt(variance), shares=shares)

    def _mean(self, of_rows: Vector) -> float:
        return float(of_rows @ self.weights / self.weights.sum())

    def features(self, design: Matrix) -> Matrix:
        z, ones = self.scaling.apply(design), np.ones((len(design), 1))
        first, second, third = np.hstack([z.clip(*self.limits), ones]).T[self.bends.T]
        return np.hstack([ones, z, (first * second * third).T])


def _points(ends: Matrix) -> Vector:
    """The middle of each cell, or its one finite end."""
    return np.asarray(np.where(np.isinf(ends), ends[::-1], ends).mean(axis=0))


def _errors(ends: Matrix, means: Vector, sds: Vector | float) -> tuple[Vector, Vector]:
    """The mean of each standardised error within its cell, and 1 less its variance."""
    low, high = (ends - means) / sds
    shifts, shares, is_wide = (_points(ends) - means) / sds, np.ones(len(low)), high - low > NARROW
    shifts[is_wide], shares[is_wide] = matched(low[is_wide], high[is_wide])
    return shifts, np.maximum(shares, 1e-8)
