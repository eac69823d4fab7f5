"""The indicators' distribution as free parameters: a softmax for each of its simplexes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fmog_cli._numba.jit import kernel
from fmog_cli.arrays import Indices, Stack, Vector
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.layout import Layout


class Logits:
    """The weights of each block that is in no `coupled` group, then each group's shares and weights."""

    def __init__(self, layout: Layout, coupled: Sequence[tuple[int, ...]], n_classes: int) -> None:
        self.layout, self.coupled, self._n_classes = layout, coupled, n_classes
        grouped = [block for blocks in coupled for block in blocks]
        self._alone = [block for block in range(len(layout.levels)) if block not in grouped]
        self.is_alone = np.repeat(np.isin(np.arange(len(layout.levels)), self._alone), layout.levels)
        lengths = [layout.levels[block] for block in self._alone]
        for blocks in coupled:
            lengths += [n_classes, *(layout.levels[block] for block in blocks for _ in range(n_classes))]
        self._lengths, self._firsts = np.array(lengths), np.cumsum([0, *lengths[:-1]])
        self._simplexes = list(map(slice, self._firsts, self._firsts + lengths))
        self.size = sum(lengths)
        self.even = np.repeat(1 / self._lengths, lengths)  # the weights of uniform distributions
        self.log_even, self.levels = np.log(self.even), np.array(layout.levels)

    def of(self, indicators: Indicators) -> Vector:
        given = {coupling.blocks: coupling for coupling in indicators.couplings}
        parts = [indicators.log_weights[block] for block in self._alone]
        for blocks in self.coupled:
            parts += [given[blocks].log_shares, *(by_class.ravel() for by_class in given[blocks].log_weights)]
        return np.concatenate(parts)

    def indicators(self, logits: Vector) -> Indicators:
        simplexes = map(self.normalised(logits).__getitem__, self._simplexes)
        couplings = [Coupling((block,), np.zeros(1), (next(simplexes)[None],)) for block in self._alone]
        for blocks in self.coupled:
            log_shares = next(simplexes)
            log_weights = tuple(np.array([next(simplexes) for _ in log_shares]) for _ in blocks)
            couplings.append(Coupling(blocks, log_shares, log_weights))
        return Indicators(tuple(couplings))

    def normalised(self, logits: Vector) -> Vector:
        """The log weights."""
        log_totals: Vector = np.logaddexp.reduceat(logits, self._firsts)
        return logits - log_totals.repeat(self._lengths)

    def totals(self, counts: Vector) -> Vector:
        """For each weight, the sum of `counts` over its simplex."""
        return np.add.reduceat(counts, self._firsts).repeat(self._lengths)

    def level_totals(self, by_config: Vector) -> Vector:
        """Sum `by_config` (n_configs,) over the configurations with each level of each block, in order."""
        totals = np.zeros(sum(self.layout.levels))
        _collect(by_config.copy(), self.levels, totals)
        return totals


@dataclass(frozen=True)
class Weights:
    """The indicators' distribution at one point. Blocks that are in no group need no `Indicators`."""

    logits: Logits
    log_weights: Vector

    @cached_property
    def indicators(self) -> Indicators:
        return self.logits.indicators(self.log_weights)

    def log_prior(self) -> Vector:
        """log Pi(c), (n_configs,)."""
        if self.logits.coupled:
            return self.indicators.log_prior()
        log_prior = np.zeros(self.logits.layout.n_configs)
        _spread(self.log_weights, self.logits.levels, log_prior)
        return log_prior

    def counts(self, config_mass: Vector) -> Vector:
        """The expected number of rows behind each weight, given the rows in each configuration."""
        logits, levels = self.logits, self.logits.layout.levels
        totals = logits.level_totals(config_mass)
        if not logits.coupled:
            return totals
        parts, branching = [totals[logits.is_alone]], [block for block, k in enumerate(levels) if k > 1]
        mass = config_mass.reshape([levels[block] for block in branching])
        for coupling in self.indicators.couplings[-len(logits.coupled) :]:
            own = _summed_to(mass, [branching.index(block) for block in coupling.blocks])
            log_joint = coupling.log_joint()
            joint = own * np.exp(log_joint - np.logaddexp.reduce(log_joint))
            parts += [
                _summed_to(joint, [0]),
                *(_summed_to(joint, [0, b]).ravel() for b in range(1, joint.ndim)),
            ]
        return np.concatenate(parts)


@kernel
def _spread(log_weights: Vector, levels: Indices, log_prior: Vector) -> None:
    """The outer sum of the blocks' log weights, built in place from the last block."""
    first, span = len(log_weights), 1
    for block in range(len(levels) - 1, -1, -1):
        first -= levels[block]
        for level in range(levels[block] - 1, -1, -1):
            for rest in range(span):
                log_prior[level * span + rest] = log_prior[rest] + log_weights[first + level]
        span *= levels[block]


@kernel
def _collect(mass: Vector, levels: Indices, totals: Vector) -> None:
    """`_spread` backwards, which uses up the `mass`."""
    first, span = 0, len(mass)
    for k in levels:
        span //= k
        for level in range(k):
            for rest in range(span):
                totals[first + level] += mass[level * span + rest]
                if level:
                    mass[rest] += mass[level * span + rest]
        first += k


def _summed_to(table: Stack, axes: list[int]) -> Stack:
    """The sum over all other axes. `axes` are in rising order."""
    sums: Stack = table.sum(axis=tuple(axis for axis in range(table.ndim) if axis not in axes))
    return sums
