"""The distribution Pi of the mixture indicators."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fmog_cli.arrays import Indices, Matrix, Stack, Vector


@dataclass(frozen=True)
class Coupling:
    """A hidden class h, given which some blocks' indicators are independent.

    Pi(c_blocks) = sum_h exp(log_shares[h] + sum_b log_weights[b][h, c_b])
    """

    blocks: tuple[int, ...]
    log_shares: Vector  # (n_classes,)
    log_weights: tuple[Matrix, ...]  # (n_classes, n_levels) for each block

    def log_joint(self) -> Stack:
        """log Pi(h, c_blocks), with an axis for the class and then one for each block."""
        log_joint = self.log_shares
        for done, log_weights in enumerate(self.log_weights):
            log_joint = log_joint[..., None] + log_weights.reshape(len(log_weights), *(1,) * done, -1)
        return log_joint

    def classes_given(self, levels: Indices) -> Matrix:
        """p(h | c), (n_rows, n_classes), for `levels` (n_rows, n_blocks) that are -1 where unknown."""
        log_joint = np.tile(self.log_shares, (len(levels), 1))
        for block, log_weights in zip(self.blocks, self.log_weights, strict=True):
            log_joint += log_weights.T[levels[:, block]] * (levels[:, [block]] >= 0)
        classes: Matrix = np.exp(log_joint - np.logaddexp.reduce(log_joint, axis=1, keepdims=True))
        return classes


@dataclass(frozen=True)
class Indicators:
    """Pi is the product of the couplings, among which each block of columns stands once."""

    couplings: tuple[Coupling, ...]

    @classmethod
    def independent(cls, log_weights: Iterable[Vector]) -> Self:
        return cls(tuple(Coupling((b,), np.zeros(1), (own[None],)) for b, own in enumerate(log_weights)))

    @classmethod
    def even(cls, levels: Iterable[int]) -> Self:
        """Independent, and uniform over each block's `levels`."""
        return cls.independent(np.full(k, -np.log(k)) for k in levels)

    @cached_property
    def log_weights(self) -> tuple[Vector, ...]:
        """Each block's marginal distribution over its levels."""
        marginals = {
            block: np.logaddexp.reduce(coupling.log_shares[:, None] + log_weights)
            for coupling in self.couplings
            for block, log_weights in zip(coupling.blocks, coupling.log_weights, strict=True)
        }
        return tuple(marginals[block] for block in range(len(marginals)))

    def marginal(self, blocks: Sequence[int]) -> Self:
        """The distribution of `blocks` alone, numbered by their place in that list."""
        couplings = []
        for coupling in self.couplings:
            pairs = zip(coupling.blocks, coupling.log_weights, strict=True)
            if kept := {blocks.index(block): own for block, own in pairs if block in blocks}:
                couplings.append(Coupling(tuple(kept), coupling.log_shares, tuple(kept.values())))
        return type(self)(tuple(couplings))

    def log_prior(self) -> Vector:
        """log Pi(c), (n_configs,)."""
        log_prior, blocks = np.zeros(1), list[int]()
        for coupling in reversed(self.couplings):
            log_prior = np.add.outer(np.logaddexp.reduce(coupling.log_joint()), log_prior).ravel()
            blocks[:0] = coupling.blocks
        branching = [block for block in blocks if len(self.log_weights[block]) > 1]
        shape = [len(self.log_weights[block]) for block in branching]
        return log_prior.reshape(shape).transpose(np.argsort(branching).tolist()).ravel()

    def log_prior_of(self, levels: Indices) -> Vector:
        """log Pi(c) for each row of `levels` (n_configs, n_blocks)."""
        log_prior = np.zeros(len(levels))
        for coupling in self.couplings:
            pairs = zip(coupling.blocks, coupling.log_weights, strict=True)
            log_joint = coupling.log_shares[:, None] + sum(own[:, levels[:, block]] for block, own in pairs)
            log_prior += np.logaddexp.reduce(log_joint)
        return log_prior

    def given(self, levels: Indices) -> Stack:
        """(n_rows, n_blocks, most levels), each block's distribution given the `levels` that are not -1."""
        chances: Stack = 1.0 * (levels[:, :, None] == np.arange(max(map(len, self.log_weights))))
        for coupling in self.couplings:
            classes = coupling.classes_given(levels)
            for block, log_weights in zip(coupling.blocks, coupling.log_weights, strict=True):
                unknown = levels[:, block] < 0
                chances[unknown, block, : log_weights.shape[1]] = classes[unknown] @ np.exp(log_weights)
        return chances

    def completed(self, levels: Indices, rng: np.random.Generator) -> Indices:
        """`levels` (n_rows, n_blocks), with those that are -1 drawn given the rest."""
        drawn = np.empty_like(levels)
        for coupling in self.couplings:
            classes = choose(coupling.classes_given(levels), rng.random(len(levels)))
            for block, log_weights in zip(coupling.blocks, coupling.log_weights, strict=True):
                drawn[:, block] = choose(np.exp(log_weights)[classes], rng.random(len(levels)))
        return np.where(levels < 0, drawn, levels)


def choose(weights: Matrix, uniforms: Vector) -> Indices:
    """A position in each row of `weights`, in proportion to them."""
    bounds = np.cumsum(weights, axis=1)
    chosen: Indices = np.argmax(uniforms[:, None] * bounds[:, -1:] < bounds, axis=1)
    return chosen
