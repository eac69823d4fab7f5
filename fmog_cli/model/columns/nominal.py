"""Unordered categories, commonest first, with a coordinate each that asks: this one, or a rarer one?"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fmog_cli.arrays import Indices
from fmog_cli.model.columns.categorical import Categorical

MOST_COORDINATES = 29
FEWEST_ROWS = 10  # of a category, for it to have a coordinate. The rarest share the last one.


@dataclass(frozen=True)
class Nominal(Categorical):
    """Of two categories, the second is above the threshold, as in a probit."""

    word: ClassVar[str] = "nominal"

    @property
    def order(self) -> Indices:
        if len(self.seen) == 2:
            return self.seen[::-1]
        return np.argsort(np.negative(self.counts), kind="stable")[: len(self.seen)]

    @property
    def n_coordinates(self) -> int:
        n_common = sum(count >= min(FEWEST_ROWS, sum(self.counts) / 10) for count in self.counts)
        return max(min(n_common, len(self.seen) - 1, MOST_COORDINATES), 1)
