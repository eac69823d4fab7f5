"""Plots of each regressor's effect on a column's mean and on its spread, with a band and the rows."""

from collections.abc import Iterator, Sequence
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.model.density import Density
from fmog_cli.model.rows import Rows
from fmog_cli.regression.outcome import Outcome
from fmog_cli.report.figures.drawing import BLUE, GREY
from fmog_cli.report.predictions import sampled
from fmog_cli.report.text.formatting import printable
from fmog_cli.uncertainty.effects import Effects, moments_of
from fmog_cli.uncertainty.estimates import Estimates

_MOST_ROWS, _LONGEST_LABEL, _LONGEST_LINE, _ACROSS = 600, 9, 20, 4


class Panel(NamedTuple):
    """`heights` (3, n_points) are a curve on the `grid`, and its band. `labels` name any categories."""

    across: str
    up: str
    grid: Vector
    heights: Matrix
    points: tuple[Vector, Vector]
    labels: list[str]


def panels(density: Density, rows: Rows, intervals: Estimates | None) -> Iterator[Panel]:
    """A row's point is its error, set on the curve. With no `intervals` there are no bands."""
    effects = Effects(density, rows, has_profiles=not intervals)
    bands = intervals.bands if intervals else effects.bands(np.tile(effects(density), (3, 1)))
    for (moment, column, name, grid, _), band in bands:
        outcome = Outcome.of(rows, *density.positions([column]))
        inputs = dict(zip(density.inputs, outcome.rows.values.T, strict=True))
        kind, fitted = density.types[column], moments_of(density, column)(outcome.regressors)
        cells, title = inputs[column], f"{moment.removeprefix('log_')} of {column}"
        curve = band if moment == "mean" else np.exp(band)
        if isinstance(kind, Categorical) and kind.numbers is not None:
            cells = kind.numbers[kind.positions(cells)]
        elif len(kind.categories) == 2:
            title = f"chance of {column}={kind.categories[1]}"
        on_curve, errors = np.interp(inputs[name], grid, curve[0]), cells - fitted["mean"]
        moved = (
            on_curve + errors if moment == "mean" else on_curve * np.abs(errors) / np.exp(fitted["log_sd"])
        )
        shown, labels = sampled(outcome.rows.weights, _MOST_ROWS), density.types[name].categories
        points = inputs[name][shown], (cells if kind.categories else moved)[shown]
        yield Panel(name, title, grid, curve, points, [labels[int(code)] for code in grid if labels])


def draw_effect(axes: Axes, panel: Panel) -> None:
    (middle, low, high), (x, y) = panel.heights, panel.points
    if panel.labels or len(panel.grid) == 2:
        x = x + np.ptp(panel.grid) / len(panel.grid) * np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
        axes.vlines(panel.grid, low, high, color=BLUE, linewidth=2, zorder=3)
        axes.plot(panel.grid, middle, "_", color=BLUE, markersize=min(14, 80 / len(middle)), mew=2, zorder=3)
        labels = [printable(label)[:_LONGEST_LABEL] for label in panel.labels]
        axes.set_xticks(panel.grid, labels or None)
        axes.tick_params("x", labelsize=7, labelrotation=90 if sum(map(len, labels)) > 24 else 0)
    else:
        axes.fill_between(panel.grid, low, high, color=BLUE, alpha=0.25, linewidth=0, zorder=3)
        axes.plot(panel.grid, middle, color=BLUE, linewidth=1.6, zorder=3)
    axes.plot(x, y, ".", color=GREY, alpha=0.35, markersize=3.5, mew=0, rasterized=True)
    least, most = np.nanquantile(np.append(y, middle), [0.005, 0.995])  # so no wild row flattens the curve
    least, most = min(least, np.nanmin(middle, initial=least)), max(most, np.nanmax(middle, initial=most))
    axes.set_ylim(least - (most - least) / 15, most + (most - least) / 15)


def effects_figure(shown: Sequence[Panel]) -> Figure:
    n_across, n_down = min(len(shown), _ACROSS), -(-len(shown) // _ACROSS)
    figure = Figure(figsize=(2.4 * n_across, 2 * n_down), layout="constrained")
    for number, panel in enumerate(shown, 1):
        axes = figure.add_subplot(n_down, n_across, number)
        axes.locator_params(nbins=4)
        axes.set(xlabel=printable(panel.across), ylabel=fill(printable(panel.up), _LONGEST_LINE))
        draw_effect(axes, panel)
    return figure
