"""The indicators' distribution as free parameters: a softmax for each of its simplexes."""

from collections.abc import Sequence

import numpy as np

from fmog_cli.arrays import Stack, Vector
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.layout import Layout


class Logits:
    """The weights of each block that is in no `coupled` group, then each group's shares and weights."""

    def __init__(self, layout: Layout, coupled: Sequence[tuple[int, ...]], n_classes: int) -> None:
        self._layout, self._coupled, self._n_classes = layout, coupled, n_classes
        grouped = [block for blocks in coupled for block in blocks]
        self._alone = [block for block in range(len(layout.levels)) if block not in grouped]
        self._is_alone = np.repeat(np.isin(np.arange(len(layout.levels)), self._alone), layout.levels)
        lengths = [layout.levels[block] for block in self._alone]
        for blocks in coupled:
            lengths += [n_classes, *(layout.levels[block] for block in blocks for _ in range(n_classes))]
        self._lengths, self._firsts = np.array(lengths), np.cumsum([0, *lengths[:-1]])
        self.size = sum(lengths)
        self.even = np.repeat(1 / self._lengths, lengths)  # the weights of uniform distributions

    def of(self, indicators: Indicators) -> Vector:
        """Where `indicators` lack a group's coupling, all of its classes get the marginal weights."""
        given = {coupling.blocks: coupling for coupling in indicators.couplings}
        parts = [indicators.log_weights[block] for block in self._alone]
        for blocks in self._coupled:
            if own := given.get(blocks):
                parts += [own.log_shares, *(log_weights.ravel() for log_weights in own.log_weights)]
            else:
                parts.append(np.zeros(self._n_classes))
                parts += [np.tile(indicators.log_weights[block], self._n_classes) for block in blocks]
        return np.concatenate(parts)

    def indicators(self, logits: Vector) -> Indicators:
        simplexes = iter(np.split(self.normalised(logits), self._firsts[1:]))
        couplings = [Coupling((block,), np.zeros(1), (next(simplexes)[None],)) for block in self._alone]
        for blocks in self._coupled:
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
        return np.repeat(np.add.reduceat(counts, self._firsts), self._lengths)

    def counts(self, indicators: Indicators, config_mass: Vector) -> Vector:
        """The expected number of rows behind each weight, given the rows in each configuration."""
        parts = [self._layout.level_totals(config_mass)[self._is_alone]]
        branching = [block for block, k in enumerate(self._layout.levels) if k > 1]
        mass = config_mass.reshape([self._layout.levels[block] for block in branching])
        for coupling in indicators.couplings[len(self._alone) :]:
            own = _summed_to(mass, [branching.index(block) for block in coupling.blocks])
            log_joint = coupling.log_joint()
            joint = own * np.exp(log_joint - np.logaddexp.reduce(log_joint))
            parts += [
                _summed_to(joint, [0]),
                *(_summed_to(joint, [0, b]).ravel() for b in range(1, joint.ndim)),
            ]
        return np.concatenate(parts)


def _summed_to(table: Stack, axes: list[int]) -> Stack:
    """The sum over all other axes. `axes` are in rising order."""
    sums: Stack = table.sum(axis=tuple(axis for axis in range(table.ndim) if axis not in axes))
    return sums
