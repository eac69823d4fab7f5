"""What the rows of a group share, in the errors of a regression that took them as independent.

Slopes within groups may differ from those between them, and each group has a level of its own:

    e = x @ within + a + sd * noise,    a ~ N(mean of the group's x @ between, spread^2)

The parameters come from moments. Errors that are known only as intervals are drawn, in turn with the levels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.inference.truncated import truncated
from fmog_cli.regression.polynomial import NARROW, ROWS_EACH, Polynomial

_ROUNDS = 25
_GROUPS_EACH = 10  # for each slope between groups
_RIDGE = 0.1  # rows
_LEAST_SD = 1e-3
_MOST_LOYAL = 0.999  # so that no category is impossible in a group
_EVENER = 0.9  # the spread within groups that logs must leave, as a share of the numbers' own


@dataclass(frozen=True)
class Panel:
    """Every row's `design` and `ends`, which count only where it `is_known`. Groups are numbered from 0."""

    regression: Polynomial
    design: Matrix
    ends: Matrix
    is_known: Mask
    groups: Indices

    @cached_property
    def x(self) -> Matrix:
        return self.regression.features(self.design)

    @cached_property
    def contexts(self) -> Matrix:
        """Each group's mean of `x`."""
        return pd.DataFrame(self.x).groupby(self.groups).mean().to_numpy()

    @cached_property
    def counts(self) -> Vector:
        return np.bincount(self.groups, self.is_known).astype(float)

    @property
    def scale(self) -> float:
        return float(np.exp(self.regression.spread[1].mean()))

    @cached_property
    def bounds(self) -> Matrix:
        """Of the errors, in units of the `scale`."""
        return (self.ends - self.x @ self.regression.slopes) / self.scale

    @property
    def n_rounds(self) -> int:
        return _ROUNDS if (np.diff(self.bounds, axis=0) > NARROW)[0, self.is_known].any() else 1

    def means(self, cells: Vector) -> Vector:
        """Each group's, over its known rows."""
        return np.asarray(np.bincount(self.groups, cells * self.is_known) / self.counts.clip(1))


@dataclass(frozen=True)
class GroupEffects:
    within: Vector
    between: Vector
    sd: float = 1
    spread: float = 0
    share: float = 1  # of the errors' variance that is noise

    @classmethod
    def fit(cls, panel: Panel, weights: Vector, rng: np.random.Generator) -> Self | None:
        """None if too few known rows share a group."""
        groups, counts, n_slopes = panel.groups, panel.counts, panel.x.shape[1]
        n_groups, weights = np.count_nonzero(counts), weights * panel.is_known
        if (n_free := counts.sum() - n_groups) < ROWS_EACH * n_slopes:
            return None
        x = panel.x - np.column_stack([panel.means(term) for term in panel.x.T])[groups]
        strongest = np.argsort(-np.abs(np.append(np.inf, panel.regression.slopes[1:])))
        contexts = panel.contexts * np.isin(range(n_slopes), strongest[: max(n_groups // _GROUPS_EACH, 1)])
        n_between = n_groups - np.linalg.matrix_rank(contexts[counts > 0])
        effects, levels, shares = cls(*np.zeros((2, n_slopes))), 0 * counts, panel.means(weights)
        for _ in range(panel.n_rounds):
            errors = effects._errors(panel, levels, rng)
            within, left = _least_squares(x, errors - panel.means(errors)[groups], weights)
            variance = max(
                np.average(left**2, weights=weights) * counts.sum() / (n_free - n_slopes + 1), _LEAST_SD**2
            )
            noise = variance / counts.clip(1)
            precisions = shares / (max(1 - variance, 0) + noise)
            between, left = _least_squares(contexts, panel.means(errors - panel.x @ within), precisions)
            excess = np.average(left**2 * n_groups / max(n_between, 1) - noise, weights=precisions)
            share = variance / max(float(np.cov(errors, aweights=weights)), variance)
            effects = cls(within, between, variance**0.5, max(excess, 0) ** 0.5, share)
            levels = effects._levels(panel, errors, rng)
        return effects

    def sample(self, panel: Panel, rng: np.random.Generator) -> Vector:
        """The cells that are not known, on the regression's scale."""
        levels, is_blank = panel.contexts @ self.between, ~panel.is_known
        for _ in range(panel.n_rounds):
            levels = self._levels(panel, self._errors(panel, levels, rng), rng)
        centres = panel.x @ self.within + levels[panel.groups]
        return panel.regression.sample(panel.design[is_blank], rng, self.sd) + panel.scale * centres[is_blank]

    def _errors(self, panel: Panel, levels: Vector, rng: np.random.Generator) -> Vector:
        centres = panel.x @ self.within + levels[panel.groups]
        low, high = (panel.bounds - centres) / self.sd
        return np.asarray(centres + self.sd * truncated(low, high, rng)[0].clip(low, high))

    def _levels(self, panel: Panel, errors: Vector, rng: np.random.Generator) -> Vector:
        expected, told = panel.contexts @ self.between, panel.counts * self.spread**2
        trust = told / (told + self.sd**2)
        seen = panel.means(errors - panel.x @ self.within)
        return rng.normal(expected + trust * (seen - expected), self.spread * np.sqrt(1 - trust))


def log_unit(cells: Vector, groups: Indices) -> float | None:
    """The unit for asinh, if a column's cells are likelier to vary within groups by ratios than by sums."""
    cells, groups = cells[~np.isnan(cells)], groups[~np.isnan(cells)]
    if cells.min() < 0 or not cells.any():
        return None
    unit = float(cells.min() or np.median(cells[cells > 0]))
    both = pd.DataFrame({"plain": cells, "logs": np.arcsinh(cells / unit)}).groupby(groups).var().mean()
    rate = np.exp(np.log(np.hypot(cells, unit)).mean())
    return unit if rate * both["logs"] ** 0.5 < _EVENER * both["plain"] ** 0.5 else None


def loyalties(cells: Vector, groups: Indices, n_categories: int) -> Matrix:
    """(n_rows, n_categories), the log of how much likelier a group's known cells make each category.

    Each group has shares of its own, from a Dirichlet under which its cells agree as often as they do.
    """
    counts = pd.DataFrame(cells[:, None] == np.arange(n_categories)).groupby(groups).sum()
    shares, sizes = (counts.sum() + 0.5) / (counts.sum() + 0.5).sum(), counts.sum(axis=1)
    agreement = (counts * (counts - 1)).sum(axis=None) / max(sizes @ (sizes - 1), 1)
    excess = np.clip((agreement - shares @ shares) / (1 - shares @ shares), 0, _MOST_LOYAL)
    return np.asarray(np.log(1 - excess + excess * (counts / shares).loc[groups]))


def _least_squares(x: Matrix, y: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """The slopes, and the residuals."""
    slopes = np.linalg.solve(x.T * weights @ x + _RIDGE * np.eye(x.shape[1]), (weights * y) @ x)
    return slopes.astype(float), y - x @ slopes
