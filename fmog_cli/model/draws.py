"""Draws of a density's parameters from their posterior, each as one vector."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from fmog_cli.arrays import Indices, Matrix, Stack, Vector
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.margin import Margin
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool

if TYPE_CHECKING:
    from fmog_cli.model.density import Density

Change = Callable[[Vector], Vector]

MOST_AVERAGED = 200  # draws in an answer, which are evenly spaced since neighbours in a chain are alike


@dataclass(frozen=True, eq=False)
class Draws:
    """Densities like the `mode`, whose `parameters_of` are `centre` + `spread` * `deviations`.

    The deviations are (n_chains, n_each, n_parameters), in single precision, as a model file has them. Draws
    are numbered chain after chain, and each has its `intervened` columns set. Chains that have `weights` are
    thinned in proportion, so that the draws that are left count equally.
    """

    mode: "Density"
    centre: Vector
    spread: Vector
    deviations: NDArray[np.float32]
    intervened: tuple[str, ...] = ()
    weights: tuple[float, ...] | None = None

    @classmethod
    def of(cls, mode: "Density", parameters: Stack) -> Self:
        centre, spread = parameters[0, 0], np.ptp(parameters, axis=(0, 1))
        deviations = (parameters - centre) / np.where(spread > 0, spread, 1)
        return cls(mode, centre, spread, deviations.astype(np.float32))

    @property
    def n_chains(self) -> int:
        return len(self.deviations)

    @cached_property
    def _places(self) -> list[tuple[int, int]]:
        """Each draw's chain, and its place in that."""
        n_each, weights = self.deviations.shape[1], self.weights or [1.0] * self.n_chains
        counts = (round(n_each * weight / max(weights)) for weight in weights)
        return [(chain, at) for chain, count in enumerate(counts) for at in evenly(n_each, count).tolist()]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, number: int) -> "Density":
        parameters = self.centre + self.spread * self.deviations[self._places[number]]
        return with_parameters(self.mode, parameters).intervened(self.intervened)

    def traces(self, measure: Callable[["Density"], Vector]) -> Stack:
        """(n_measures, n_chains, n_each), of the whole chains."""
        whole = replace(self, weights=None)
        measures = [measure(whole[number]) for number in range(len(whole))]
        return np.transpose(measures).reshape(-1, *self.deviations.shape[:2])


def evenly(n_all: int, most: int) -> Indices:
    """At most so many of the numbers below `n_all`, evenly spaced."""
    return np.arange(min(n_all, most)) * n_all // min(n_all, most)


def parameters_of(density: "Density") -> Vector:
    """All that differs between the draws of one model."""
    parts: list[Vector] = []

    def note(part: Vector) -> Vector:
        parts.append(part)
        return part

    _changed(density, note)
    return np.concatenate(parts)


def with_parameters(density: "Density", parameters: Vector) -> "Density":
    """`parameters_of` backwards."""
    end = 0

    def take(part: Vector) -> Vector:
        nonlocal end
        end += len(part)
        return parameters[end - len(part) : end]

    return _changed(density, take)


def _changed(density: "Density", change: Change) -> "Density":
    """With each part of its parameters changed in turn. This order is the model file's."""
    scaling, regression = replace(density.scaling, centre=change(density.scaling.centre)), density.regression
    if regression:
        coefficients, is_arrow = regression.coefficients.copy(), regression.arrows.term_mask()
        coefficients[is_arrow] = change(coefficients[is_arrow])
        regression = replace(regression, coefficients=coefficients)
    margins = {
        name: _margin(density.margins[name], change)
        for name in density.coordinates
        if name in density.margins
    }
    components = {
        names: _mixture(density.components[names], change)
        for names in sorted(density.components, key=lambda names: min(density.positions(names)))
    }
    return replace(
        density, scaling=scaling, components=components, margins=margins, regression=regression, draws=None
    )


def _margin(margin: Margin, change: Change) -> Margin:
    slopes, (origin,) = np.exp(change(np.log(margin.slopes))), change(np.array([margin.origin]))
    low, high = np.exp(change(np.log(margin.tail_widths)))
    return Margin(margin.knots, slopes, float(origin), (float(low), float(high)), margin.bounds)


def _mixture(mixture: Mixture, change: Change) -> Mixture:
    pool, layout = mixture.pool, mixture.pool.layout
    mean, covariance = change(pool.mean), np.zeros((layout.n_entries, layout.n_entries))
    first, second = np.nonzero(np.tril(~layout.between_levels))
    covariance[first, second] = covariance[second, first] = change(pool.covariance[first, second])

    def simplexes(log_weights: Matrix) -> Matrix:
        logits = change(log_weights.ravel()).reshape(log_weights.shape)
        return np.subtract(logits, np.logaddexp.reduce(logits, axis=-1, keepdims=True), dtype=np.float64)

    couplings = tuple(
        Coupling(coupling.blocks, simplexes(coupling.log_shares), tuple(map(simplexes, coupling.log_weights)))
        for coupling in sorted(mixture.indicators.couplings, key=lambda coupling: coupling.blocks)
    )
    return Mixture(Pool(layout, mean, covariance), Indicators(couplings))
