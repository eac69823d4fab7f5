"""What a section finds, and how it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A measurement, with the `least` or the `most` that it may be."""

    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def missed(self) -> bool:
        if self.least is not None:
            return not self.value >= self.least
        return self.most is not None and not self.value <= self.most

    @property
    def target(self) -> str:
        bounds = {"at least": self.least, "at most": self.most}
        words = "".join(f"{side} {bound:,g}" for side, bound in bounds.items() if bound is not None)
        return f"{words}: **missed**" if self.missed else words


def table(figures: Iterable[Figure]) -> str:
    rows = (f"| {own.name} | {float(f'{own.value:.3g}'):,g} | {own.target} |\n" for own in figures)
    return "| | Measured | Target |\n|---|--:|---|\n" + "".join(rows)
