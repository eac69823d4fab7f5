"""Scores of a mixture q whose sources S have densities of their own: p(z) = p(z_S) q(z_R | z_S).

The driven columns R are joined to every other, so they may depend on S in any way, and every independence is
one of p(z_S). A blank source of a known driven cell is summed out under q, which estimates the same thing.
"""

import numpy as np

from fmog_cli.arrays import Mask, Vector
from fmog_cli.inference.base import Engine
from fmog_cli.model.cells import Cells


class SourcedEngine:
    """Its conditionals and draws are those of q, so sources of blanks alone must be asked of the `parts`."""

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
