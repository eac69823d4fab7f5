"""What a section finds, and how it is shown."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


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


@dataclass(frozen=True)
class Plot:
    """A panel for each label of the horizontal axis, with each method's seconds at each size."""

    panels: dict[str, dict[str, dict[int, float]]]

    def save(self, path: Path) -> None:
        from matplotlib.figure import Figure as Canvas  # late, since it would count in peaks of memory

        canvas = Canvas(figsize=(9, 2.8), layout="constrained")
        for axes, (label, curves) in zip(canvas.subplots(1, 2), self.panels.items(), strict=True):
            for method, seconds in curves.items():
                axes.plot(list(seconds), list(seconds.values()), "o-", label=method, markersize=4)
            sizes = sorted(next(iter(curves.values())))
            axes.set(xlabel=label, ylabel="CPU seconds", yscale="log")
            axes.set_xscale("log" if sizes[-1] > 10 * sizes[0] else "linear")
            axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
            axes.minorticks_off()
            axes.grid(color="0.9")
            axes.spines[["top", "right"]].set_visible(False)
            axes.legend(frameon=False)
        canvas.savefig(path, dpi=100)
