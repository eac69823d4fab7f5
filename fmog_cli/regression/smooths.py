"""Weighted least squares on penalised lines, curves and products, and the choice among them.

A smooth is B b, for a basis B whose rougher functions are smaller, and b ~ N(0, I / penalty). If q and S are
the score and the information that the other smooths leave for b, the evidence for it, in nats, is

    (q' inv(S + penalty I) q - log|I + S / penalty|) / 2

Each takes the penalty with the most, and is left out if that is little (Tipping and Faul, 2003).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import log, prod

import numpy as np

from fmog_cli.arrays import Indices, Mask, Matrix, Vector
from fmog_cli.model.curves import Regressors, Smooth, Sum

_MOST_KNOTS, _ALL_KNOTS, _PAIR_KNOTS = 24, 1500, 8  # of a curve, of all curves, and of a surface's side
_MOST_FUNCTIONS = 24  # in the basis of a surface
_MOST_PAIRED = 12  # regressors
_MOST_STEPS, _MOST_ADDED = 25, 4  # smooths in a step
_PENALTIES = np.logspace(1, -9, 41)  # times a smooth's information
_JITTER = 1e-11


def spanning(regressors: Regressors, names: Sequence[str], n_knots: int, penalty: float = 1) -> Smooth:
    """With knots at values of each term, halfway between even steps and even shares of the rows."""
    knots = {}
    for name in names:
        values, counts = np.unique(regressors[name], return_counts=True)
        if len(values) > n_knots:
            places = np.cumsum(counts) / counts.sum() + values / np.ptp(values)
            wanted = np.linspace(places[0], places[-1], n_knots)
            values = values[np.unique(np.interp(wanted, places, range(len(places))).round().astype(int))]
        knots[name] = tuple(values.tolist())
    return Smooth(knots=knots, heights=(0,) * prod(map(len, knots.values())), penalty=penalty)


def bends(regressors: Regressors, names: Sequence[str], has_surfaces: bool = False) -> list[Smooth]:
    """A curve for each of the terms, and products of pairs of the first few."""
    curves = [spanning(regressors, [name], min(_ALL_KNOTS // len(names) + 3, _MOST_KNOTS)) for name in names]
    pairs = list(combinations(sorted(names[:_MOST_PAIRED]), 2))
    surfaces = [spanning(regressors, pair, _PAIR_KNOTS) for pair in pairs if has_surfaces]
    products = [spanning(regressors, pair, 2) for pair in pairs]
    return products + [smooth for smooth in curves + surfaces if max(smooth.shape) > 2]


@cache
def _waves(n_knots: int) -> Matrix:
    """(n_functions, n_knots): a line, and the eigenvectors of the second differences."""
    differences = np.diff(np.eye(n_knots), 2)
    roughness, waves = np.linalg.eigh(differences @ differences.T)
    sizes = np.sqrt(n_knots / 2 * roughness[2:3] / roughness[2:])
    return np.vstack([np.linspace(-1, 1, n_knots), (waves[:, 2:] * sizes).T])


def _basis(smooth: Smooth, regressors: Regressors) -> Matrix:
    """(n_functions, n_heights). Each side is centred on the rows, so that a product holds no main effect."""
    sides = []
    for name, knots in smooth.knots.items():
        places, waves = np.interp(regressors[name], knots, range(len(knots))), _waves(len(knots))
        left = np.minimum(places.astype(int), len(knots) - 2)
        counts = np.bincount(np.append(left, left + 1), np.append(left + 1 - places, places - left))
        sides.append(waves - (waves[:, : len(counts)] @ counts)[:, None] / len(places))
    if len(sides) == 1:
        return np.asarray(sides[0])
    sizes = np.kron(*(np.linalg.norm(_waves(n_knots), axis=1) for n_knots in smooth.shape))
    return np.asarray(np.kron(*sides)[np.argsort(-sizes.round(9), kind="stable")[:_MOST_FUNCTIONS]])


@dataclass(frozen=True)
class Design:
    """`features` (n_features, n_rows) are 1 and then the `bases` of the `smooths`, which lie at `places`."""

    smooths: Sequence[Smooth]
    bases: list[Matrix]
    features: Matrix
    places: list[slice]

    @classmethod
    def of(cls, smooths: Sequence[Smooth], regressors: Regressors) -> "Design":
        bases = [_basis(smooth, regressors) for smooth in smooths]
        blocks = [smooth.read(basis, regressors) for smooth, basis in zip(smooths, bases, strict=True)]
        ends = np.cumsum([1, *map(len, blocks)])
        features = np.vstack([np.ones_like(next(iter(regressors.values()))), *blocks])
        return cls(smooths, bases, features, list(map(slice, ends[:-1], ends[1:])))

    def solve(self, response: Vector, weights: Vector, folds: Indices) -> tuple[Sum, Vector, Vector]:
        """The fit, its values, and the values that each fold's rows get from the other folds."""
        members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
        rooted = self.features * np.sqrt(weights)
        grams = np.array([(part := rooted[:, rows]) @ part.T for rows in members])
        sums = np.array([self.features[:, rows] @ (weights * response)[rows] for rows in members])
        penalties = _JITTER * grams.sum(axis=0).diagonal()
        for smooth, place in zip(self.smooths, self.places, strict=True):
            penalties[place] += smooth.penalty
        gram, held_out = grams.sum(axis=0) + np.diag(penalties), np.empty(len(response))
        slopes = np.linalg.solve(gram, sums.sum(axis=0))
        of_folds = np.linalg.solve(gram - grams, (sums.sum(axis=0) - sums)[..., None])[..., 0]
        for rows, of_fold in zip(members, of_folds, strict=True):
            held_out[rows] = of_fold @ self.features[:, rows]
        smooths = tuple(
            smooth.replace(heights=tuple((slopes[place] @ basis).tolist()))
            for smooth, basis, place in zip(self.smooths, self.bases, self.places, strict=True)
        )
        fitted = slopes @ self.features
        limits = np.clip([fitted.min() - 1, fitted.max() + 1], -300, 300).tolist()
        return Sum(constant=slopes[0], limits=limits, smooths=smooths), fitted, held_out

    def select(
        self, whitened: Matrix, n_forced: int, start: Sequence[Smooth], is_gated: bool
    ) -> list[Smooth]:
        """The first `n_forced` smooths, and those of the rest that have evidence, found from a `start`.

        `whitened` are the features and then the response, with errors that are independent and standard.
        Curves and products, and if it `is_gated` lines too, are all left out while none has more evidence
        than chance would give the best.
        """
        places, earlier = self.places, {(*one.knots, *one.shape): one.penalty for one in start}
        penalties = np.array([earlier.get((*one.knots, *one.shape), np.inf) for one in self.smooths])
        penalties[:n_forced] = [smooth.penalty for smooth in self.smooths[:n_forced]]
        is_open = np.arange(len(places)) >= n_forced
        is_line = np.array([smooth.shape == (2,) for smooth in self.smooths], dtype=np.bool_)
        is_free = is_line & (not is_gated)
        chance, crosses = log(max(is_open.sum(), 1)), {-1: whitened @ whitened[:1].T}
        bars = np.where(is_gated & ~is_line, chance + 1, max(chance - 2, 1))
        grams, sums = [whitened[place] @ whitened[place].T for place in places], whitened @ whitened[-1]
        for _ in range(_MOST_STEPS):
            is_in = penalties < np.inf
            for at in {*np.flatnonzero(is_in).tolist()} - crosses.keys():
                crosses[at] = whitened @ whitened[places[at]].T
            cross = np.hstack([crosses[at] for at in (-1, *np.flatnonzero(is_in))])
            gains, best = self._evidence(cross, sums, grams, penalties, is_open)
            is_real = is_free | (gains[~is_free].max(initial=0) > chance + 1)
            margins = np.where(is_real, gains - bars, -1 / (1 + gains))
            penalties[is_in & is_open] = np.sqrt(penalties[is_in & is_open] * best[is_in & is_open])
            offers = np.where(is_open & ~is_in, margins, 0)
            added = [at for at in np.argsort(-offers)[:_MOST_ADDED] if offers[at] > offers.max() / 2 > 0]
            penalties[added] = best[added]
            if (is_weak := is_in & is_open & (margins < 0)).any():
                weakest = np.where(is_weak, gains, np.inf).argmin()
                penalties[weakest], is_open[weakest] = np.inf, False
            elif not added:
                break
        pairs = zip(self.smooths, penalties.tolist(), strict=True)
        return [one.replace(penalty=penalty) for one, penalty in pairs if penalty < np.inf]

    def _evidence(
        self, cross: Matrix, sums: Vector, grams: Sequence[Matrix], penalties: Vector, is_open: Mask
    ) -> Matrix:
        """(2, n_smooths), the most for each that `is_open`, and the penalty that gives it."""
        precisions = np.repeat([0, *penalties], [1, *map(len, grams)])
        used = np.flatnonzero(precisions < np.inf)
        covariance = np.linalg.inv(cross[used] + np.diag(precisions[used] + _JITTER * cross[used].diagonal()))
        slopes, explained = covariance @ sums[used], cross @ covariance
        scores, evidence = sums - cross @ slopes, np.zeros((2, len(grams)))
        for at in np.flatnonzero(is_open).tolist():
            place = self.places[at]
            if penalties[at] < np.inf:
                inner = slice(*used.searchsorted([place.start, place.stop]))
                precision = np.linalg.inv(covariance[inner, inner])
                information = precision - penalties[at] * np.eye(len(precision))
                score = precision @ slopes[inner]
            else:
                information, score = grams[at] - explained[place] @ cross[place].T, scores[place]
            sizes, axes = np.linalg.eigh(information)
            tried = _PENALTIES[:, None] * (grams[at].trace() + _JITTER)
            totals = sizes.clip(0) + tried
            gains = np.sum((score @ axes) ** 2 / totals - np.log(totals / tried), axis=1) / 2
            evidence[:, at] = max(gains.max(), 0), tried[gains.argmax(), 0]
        return evidence
