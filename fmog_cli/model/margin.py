"""A smooth, rising transform of one column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmog_cli.arrays import Indices, Vector

FARTHEST = 100.0  # in the tail's own units, so that squares of the inverse do not overflow


@dataclass(frozen=True, eq=False)
class Margin:
    """z = T(x), whose slope is linear between the knots. Every method works cell by cell, and keeps NaN.

    At a distance d beyond an outer knot with slope s, T has moved by s w asinh(d / w), where w is that
    tail's width. So it grows like a logarithm, and a far outlier costs little. Its inverse then grows
    exponentially, so it stops at the `bounds`, lest one draw or a sliver of the tail rule an answer.
    """

    knots: Vector  # (n_knots,), rising
    slopes: Vector  # (n_knots,), positive
    origin: float  # T at the first knot
    tail_widths: tuple[float, float]
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @cached_property
    def heights(self) -> Vector:
        """T at the knots."""
        rises = np.diff(self.knots) * (self.slopes[:-1] + self.slopes[1:]) / 2
        return np.cumsum(np.append(self.origin, rises))

    def apply(self, x: Vector) -> Vector:
        piece, along, beyond = _locate(x, self.knots)
        slope, width = self._slope(piece, along), self._tail_width(beyond)
        within = self.heights[piece] + along * (self.slopes[piece] + slope) / 2
        return within + slope * width * np.arcsinh(beyond / width)

    def slope(self, x: Vector) -> Vector:
        """T'(x)."""
        piece, along, beyond = _locate(x, self.knots)
        return self._slope(piece, along) / np.hypot(1, beyond / self._tail_width(beyond))

    def undo(self, z: Vector) -> Vector:
        piece, rise, beyond = _locate(z, self.heights)
        first, width = self.slopes[piece], self._tail_width(beyond)
        slope = np.sqrt(np.maximum(first**2 + 2 * self.bends[piece] * rise, self.slopes.min() ** 2))
        within: Vector = self.knots[piece] + 2 * rise / (first + slope)
        within += width * np.sinh(np.clip(beyond / (slope * width), -FARTHEST, FARTHEST))
        return np.clip(within, *self.bounds)

    @cached_property
    def bends(self) -> Vector:
        """T'' on each piece."""
        return np.diff(self.slopes) / np.diff(self.knots)

    def _slope(self, piece: Indices, along: Vector) -> Vector:
        return self.slopes[piece] + self.bends[piece] * along

    def _tail_width(self, beyond: Vector) -> Vector:
        return np.where(beyond < 0, *self.tail_widths)


def _locate(points: Vector, bounds: Vector) -> tuple[Indices, Vector, Vector]:
    """The nearest piece between `bounds`, how far along it each point is, and how far beyond the ends."""
    inside = np.clip(points, bounds[0], bounds[-1])
    piece = np.searchsorted(bounds[1:-1], inside, side="right")
    return piece, inside - bounds[piece], points - inside
