"""The trace of one quantity along a sampler's chains."""

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fmog_cli.report.figures.drawing import COLOURS
from fmog_cli.spec.posterior import Trace


def draw_chains(axes: Axes, trace: Trace) -> None:
    for chain, colour in zip(trace.chains, cycle(COLOURS), strict=False):
        axes.plot(chain, color=colour, linewidth=0.7, alpha=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.locator_params("y", nbins=4)
