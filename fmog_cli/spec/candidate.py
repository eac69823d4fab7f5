"""One definite model for a connected component."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, Self

from fmog_cli.model.graph import Graph
from fmog_cli.schema import Schema

Family = Literal["independent", "coupled", "shared"]
Margins = Literal["none", "flexible"]


class Candidate(Schema):
    """`k` has the columns with more than one level. `strength` and `ridge` are those of a shrinkage prior.

    Flexible margins leave out any `straight` columns. `members` counts the further fits of the leading clique
    that are averaged with the first. With a number of `particles`, the configurations are not enumerated.
    `leading` is the first clique to share an indicator, if it was chosen. With `sources`, the mixture joins
    every pair, and gives only the other columns given those, which have mixtures of their own.
    """

    indicators: Family
    k: dict[str, int]
    classes: int | None = None
    margins: Margins
    straight: tuple[str, ...] | None = None
    strength: float | None = None
    ridge: float | None = None
    members: int | None = None
    particles: int | None = None
    leading: tuple[str, ...] | None = None
    sources: tuple[str, ...] | None = None

    @property
    def is_the_papers(self) -> bool:
        return (self.indicators, self.margins, self.strength) == ("independent", "none", None)

    def partition(self, component: Graph) -> tuple[tuple[str, ...], ...]:
        """Cliques that hold each column once."""
        return _partition(component, self.leading) if self.leading else component.partition

    def levels(self, *names: str) -> int:
        """Of a column, or of columns that share an indicator."""
        return max(self.k.get(name, 1) for name in names)

    def with_levels(self, names: Iterable[str], k: int) -> Self:
        return self.replace(
            k={name: n for name, n in sorted((self.k | dict.fromkeys(names, k)).items()) if n > 1}
        )


@lru_cache(maxsize=16)
def _partition(component: Graph, leading: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    return leading, *component.subgraph([name for name in component.nodes if name not in leading]).partition
