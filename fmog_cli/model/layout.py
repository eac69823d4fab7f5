"""Which (column, level) entries a pool has, and which of them each configuration picks."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Mask


@dataclass(frozen=True)
class Layout:
    """Consecutive blocks of columns, each block under one indicator.

    Block b has `sizes[b]` columns and `levels[b]` levels. Entries run by block, then level, then column.
    Configurations are numbered with the last block's level changing fastest.
    """

    sizes: tuple[int, ...]
    levels: tuple[int, ...]

    @classmethod
    def factorial(cls, *levels: int) -> Self:
        """One indicator for each column."""
        return cls((1,) * len(levels), levels)

    @property
    def n_vars(self) -> int:
        return sum(self.sizes)

    @property
    def n_entries(self) -> int:
        return len(self.column)

    @property
    def n_configs(self) -> int:
        return prod(self.levels)

    @cached_property
    def block(self) -> Indices:
        """(n_vars,), the block of each column."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def column(self) -> Indices:
        """(n_entries,), the column of each entry."""
        blocks = enumerate(self.levels)
        return np.concatenate([np.tile(np.flatnonzero(self.block == b), k) for b, k in blocks])

    @cached_property
    def level(self) -> Indices:
        """(n_entries,), the level of each entry."""
        blocks = zip(self.sizes, self.levels, strict=True)
        return np.concatenate([np.repeat(np.arange(k), size) for size, k in blocks])

    @cached_property
    def entry(self) -> Indices:
        """(n_vars, most levels), the entry of each column at each of its levels."""
        table = np.zeros((self.n_vars, max(self.levels)), dtype=np.int64)
        table[self.column, self.level] = np.arange(self.n_entries)
        return table

    @cached_property
    def between_levels(self) -> Mask:
        """(n_entries, n_entries), true for two levels of one indicator, which are never picked together."""
        block = self.block[self.column]
        between: Mask = (block[:, None] == block) & (self.level[:, None] != self.level)
        return between

    @cached_property
    def leading_entries(self) -> Indices:
        """(n_levels, size), the entries of each level of the first block."""
        return np.arange(self.levels[0] * self.sizes[0]).reshape(self.levels[0], -1)

    def led_by(self, n_levels: int) -> Self:
        """With so many levels in the first block."""
        return type(self)(self.sizes, (n_levels, *self.levels[1:]))

    def entries_of(self, column: int) -> Indices:
        """(n_levels,), the entry of the column at each of its levels."""
        return np.flatnonzero(self.column == column)

    def config_levels(self, configs: Indices) -> Indices:
        """(n_configs, n_blocks), the level of every block in the numbered configurations."""
        spans = [prod(self.levels[b + 1 :]) for b in range(len(self.levels))]
        levels: Indices = configs[:, None] // np.array(spans) % np.array(self.levels)
        return levels

    def all_levels(self) -> Indices:
        return self.config_levels(np.arange(self.n_configs))

    def picked(self, levels: Indices) -> Indices:
        """(n_configs, n_vars), the entries picked by `levels` (n_configs, n_blocks)."""
        return self.entry[np.arange(self.n_vars), levels[:, self.block]]

    def n_covariances(self, joined: Mask) -> int:
        """How many the pool has for the pairs of columns that `joined` (n_vars, n_vars) marks."""
        levels, is_shared = np.repeat(self.levels, self.sizes), self.block[:, None] == self.block
        return int(np.sum(np.where(is_shared, levels, np.outer(levels, levels)), where=np.tril(joined)))
