"""A fitted model as one self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.fitting.record import FittedModel, Search
from fmog_cli.model.graph import Graph
from fmog_cli.report import plots
from fmog_cli.report.drawing import house_style
from fmog_cli.report.fit_summary import described
from fmog_cli.report.page import graphed, plotted, render
from fmog_cli.report.parameters import parameter_sheets
from fmog_cli.report.portrait import Portrait
from fmog_cli.report.sheet import Sheet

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
    portrait, names = Portrait(density, values), graph.nodes[:_MOST_COLUMNS]
    curves = [portrait.curve(name) for name in names]
    surfaces = [portrait.surface(a, b) for a, b in portrait.pairs(_MOST_PAIRS)]
    with house_style():
        return render(
            "model.html",
            title=title,
            model=model,
            graph=graph,
            arrows=arrows,
            table=table,
            n_rows=len(values),
            n_plotted=len(portrait.rows),
            n_pairs=comb(len(graph.nodes), 2),
            graph_picture=graphed(graph, arrows),
            curves=[(curve, plotted(plots.draw_curve, curve, is_low=True)) for curve in curves],
            surfaces=[(surface.names, plotted(plots.draw_surface, surface)) for surface in surfaces],
            calibrations=_calibrations(portrait, names),
            parameters=parameter_sheets(density, _MOST_LEVELS),
            searches=[_trials(search, graph) for search in model.record.searches or ()],
            trace=plotted(plots.draw_trace, model.record.trace),
            settings=model.plan.model_dump(exclude_none=True) | {"seed": model.record.seed},
        )


def _calibrations(portrait: Portrait, names: Sequence[str]) -> list[_Calibration]:
    def calibration(title: str, ranks: list[Vector]) -> _Calibration:
        coverage = float(np.mean(np.abs(np.concatenate(ranks) - 0.5) <= 0.45))
        return _Calibration(title, plotted(plots.draw_calibration, ranks), coverage)

    alone = portrait.ranks_alone(names)
    if not any(map(len, alone)):
        return []
    found = [calibration("Each column alone", alone)]
    if portrait.density.graph.edges and (given := portrait.ranks_given_the_rest(names)):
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
