"""A fitted model as one self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.model.graph import Graph
from fmog_cli.report.figures import plots
from fmog_cli.report.figures.drawing import house_style
from fmog_cli.report.figures.plot_data import PlotData
from fmog_cli.report.pages.page import graphed, plotted, render
from fmog_cli.report.text.fit_summary import described
from fmog_cli.report.text.parameters import parameter_sheets
from fmog_cli.report.text.sheet import Sheet
from fmog_cli.spec.record import FittedModel, Search

_MOST_COLUMNS, _MOST_PAIRS, _MOST_LEVELS = 60, 12, 6


@dataclass(frozen=True)
class _Calibration:
    title: str
    picture: str
    coverage: float  # of the central 90% intervals


def model_page(title: str, model: FittedModel, table: str | None, values: Matrix) -> str:
    """`values` (n_rows, n_inputs) are those of the `table`, and have no rows if there is none."""
    density, graph = model.density, model.density.graph
    arrows = density.regression.arrows if density.regression else None
    plot_data, names = PlotData(density, values), graph.nodes[:_MOST_COLUMNS]
    curves = [plot_data.curve(name) for name in names]
    surfaces = [plot_data.surface(a, b) for a, b in plot_data.pairs(_MOST_PAIRS)]
    with house_style():
        return render(
            "model.html",
            title=title,
            model=model,
            graph=graph,
            arrows=arrows,
            table=table,
            n_rows=len(values),
            n_plotted=len(plot_data.rows),
            n_pairs=comb(len(graph.nodes), 2),
            graph_picture=graphed(graph, arrows),
            curves=[(curve, plotted(plots.draw_curve, curve, is_low=True)) for curve in curves],
            surfaces=[(surface.names, plotted(plots.draw_surface, surface)) for surface in surfaces],
            calibrations=_calibrations(plot_data, names),
            parameters=parameter_sheets(density, _MOST_LEVELS),
            searches=[_trials(search, graph) for search in model.record.searches or ()],
            trace=plotted(plots.draw_trace, model.record.trace),
            settings=model.plan.model_dump(exclude_none=True) | {"seed": model.record.seed},
        )


def _calibrations(plot_data: PlotData, names: Sequence[str]) -> list[_Calibration]:
    def calibration(title: str, ranks: list[Vector]) -> _Calibration:
        coverage = float(np.mean(np.abs(np.concatenate(ranks) - 0.5) <= 0.45))
        return _Calibration(title, plotted(plots.draw_calibration, ranks), coverage)

    alone = plot_data.ranks_alone(names)
    if not any(map(len, alone)):
        return []
    found = [calibration("Each column alone", alone)]
    if plot_data.density.graph.edges and (given := plot_data.ranks_given_the_rest(names)):
        found.append(calibration("Each column given the rest of its row", given))
    return found


def _trials(search: Search, graph: Graph) -> Sheet:
    """The best first."""
    component = graph.subgraph(search.columns)
    trials = sorted(search.trials, key=lambda trial: np.inf if trial.lead is None else -trial.lead)
    rows = [
        (
            ". ".join(filter(None, [described(trial.choice, component), trial.failure])),
            "" if trial.choice.ridge is None else f"{trial.choice.ridge:g}",
            "" if trial.lead is None else f"{trial.lead:+z.3f}",
            str(trial.n_rows or ""),
        )
        for trial in trials
    ]
    chosen = described(search.chosen, component)
    return Sheet(listing(search.columns, 6), chosen, ("candidate", "ridge", "lead", "rows"), "<>>>", rows)
