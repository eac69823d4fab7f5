"""The plots of the pages. Each draws on given axes, and leaves the columns' names to its caller."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fmog_cli.arrays import Vector
from fmog_cli.report.figures.drawing import BLUE, COLOURS, GREY, ORANGE, PALE
from fmog_cli.report.figures.plot_data import Curve, Surface
from fmog_cli.report.text.formatting import printable

_SHADES = ("#e3edf7", "#bdd5ec", "#8db7de")
_MOST_FOLD_TICKS, _LONGEST_LABEL = 10, 28
_FAINT = 0.02  # of a plot's height


def draw_curve(axes: Axes, curve: Curve) -> None:
    """A spike at tied values is cut off, so that it does not flatten the rest. A tick marks a low bar."""
    top = curve.heights.max()
    if curve.n_outside < len(curve.values):
        shares, edges = np.histogram(curve.values, _bin_edges(curve), weights=curve.shares)
        bars = shares / np.diff(edges)
        axes.stairs(bars, edges, fill=True, color=PALE)
        top = np.clip(top, bars.max(), 1.5 * bars.max())
        is_faint = (bars > 0) & (bars < _FAINT * top)
        middles = (edges[:-1] + edges[1:])[is_faint] / 2
        axes.vlines(middles, 0, 3 * _FAINT * top, color=GREY, linewidth=0.8)
    else:
        axes.fill_between(curve.grid, curve.heights, color=_SHADES[0], linewidth=0)
    axes.plot(curve.grid, curve.heights, color=BLUE, linewidth=1.4)
    axes.set(xlim=curve.grid[[0, -1]], ylim=(0, 1.05 * top), yticks=[])
    axes.spines["left"].set_visible(False)


def _bin_edges(curve: Curve) -> Vector:
    """Each bin holds a whole number of the column's rounding steps, or the bars would alternate."""
    low, high = curve.grid[[0, -1]]
    width = (high - low) / np.clip(1.5 * np.sqrt(len(curve.values)), 8, 50)
    distinct = np.unique(curve.values[(curve.values >= low) & (curve.values <= high)])
    step = np.median(np.diff(distinct)) if len(distinct) > 1 else width
    width, origin = step * max(round(width / step), 1), distinct[0] - step / 2
    edges: Vector = origin + width * np.arange((low - origin) // width, (high - origin) // width + 2)
    return edges


def draw_boxes(axes: Axes, boxes: Mapping[str, pd.DataFrame]) -> None:
    """Each category has its name, then the model's box, then the table's."""
    places = np.arange(len(labels := boxes["model"].index))
    inks = (0.5, BLUE, _SHADES[2]), (0.75, GREY, PALE)
    for summaries, (shift, dark, light) in zip(boxes.values(), inks, strict=False):
        low, first, median, third, high, mean = summaries.to_numpy().T
        axes.hlines(places + shift, low, high, color=dark, linewidth=0.8, zorder=1)
        axes.barh(places + shift, third - first, 0.2, first, color=light)
        axes.vlines(median, places + shift - 0.1, places + shift + 0.1, color=dark, linewidth=1.4)
        axes.plot(mean, places + shift, "o", color=dark, markersize=2.5)
    for place, label in zip(places, map(printable, labels), strict=True):
        short = label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"
        axes.text(0.02, place + 0.36, short, transform=axes.get_yaxis_transform(), va="bottom", fontsize=8)
    axes.use_sticky_edges = False
    axes.set(ylim=(len(places), 0), yticks=[])


def draw_surface(axes: Axes, surface: Surface) -> None:
    field = surface.x, surface.y, surface.log_heights
    axes.contourf(*field, levels=surface.levels, colors=("none", *_SHADES), extend="both")
    axes.contour(*field, levels=surface.levels, colors=BLUE, linewidths=0.5, linestyles="solid")
    axes.plot(*surface.points.T, ".", color="#20262e", alpha=0.5, markersize=3.5, mew=0, rasterized=True)
    axes.set(xlim=surface.x[[0, -1]], ylim=surface.y[[0, -1]])
    axes.locator_params(nbins=4)


def draw_calibration(axes: Axes, ranks: Sequence[Vector]) -> None:
    """The share of cells below each of the model's quantiles: for each column, and for all together."""
    nominal = np.linspace(0, 1, 101)
    *each, together = (np.mean(some[:, None] <= nominal, axis=0) for some in (*ranks, np.concatenate(ranks)))
    axes.plot(nominal, np.transpose(each), color=_SHADES[2], linewidth=0.7)
    axes.plot(nominal, together, color=BLUE, linewidth=1.8)
    axes.plot([0, 1], [0, 1], color=ORANGE, linewidth=1, linestyle="dashed")
    axes.set(xlim=(0, 1), ylim=(0, 1), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def draw_traces(axes: Axes, traces: Sequence[Sequence[float]]) -> None:
    """Such as a sampler's chains. A dot marks the end of each."""
    for trace, colour in zip(traces, cycle(COLOURS), strict=False):
        axes.plot(trace, "o-", color=colour, linewidth=1.4 / len(traces) ** 0.5, markersize=3, markevery=[-1])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def draw_differences(axes: Axes, leads: Vector) -> None:
    """A stem for each fold that has a lead, and their mean if they all have."""
    folds, colours = np.arange(1, len(leads) + 1), np.where(leads >= 0, BLUE, ORANGE).tolist()
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.vlines(folds, 0, leads, colors=colours, linewidth=1.4)
    axes.scatter(folds, leads, s=22, c=colours, zorder=3)
    axes.axhline(leads.mean(), color=GREY, linewidth=1, linestyle="dashed")
    axes.set_xlim(0.5, len(leads) + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(_MOST_FOLD_TICKS, integer=True))
    axes.margins(y=0.12)
