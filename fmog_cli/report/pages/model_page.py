"""A fitted model as one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import comb

import numpy as np

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.errors import listing
from fmog_cli.model.density import Density
from fmog_cli.model.graph import Edge
from fmog_cli.report.figures import frequencies, plots
from fmog_cli.report.figures.calibration import Ranks
from fmog_cli.report.figures.chains import draw_chains
from fmog_cli.report.figures.coefficients import equations
from fmog_cli.report.figures.drawing import house_style
from fmog_cli.report.figures.frequencies import Bars, HeatMap
from fmog_cli.report.figures.plot_data import PlotData
from fmog_cli.report.pages.page import graphed, plotted, render
from fmog_cli.report.text.column_types import has_regressors, type_sheets
from fmog_cli.report.text.fit_summary import columns_of, criteria, described
from fmog_cli.report.text.parameters import parameter_sheets
from fmog_cli.report.text.sheet import Sheet
from fmog_cli.spec.record import FittedModel, Search
from fmog_cli.uncertainty.estimates import Estimates

_MOST_COLUMNS, _MOST_PAIRS, _MOST_LEVELS = 60, 12, 6


@dataclass(frozen=True)
class _Column:
    """A picture, or bars, or for a number with an atom both."""

    name: str
    picture: str | None
    bars: Bars | None = None
    n_outside: int = 0
    is_error: bool = False


@dataclass(frozen=True)
class _Pair:
    """`names` are those of the axes, across and then up. It has a picture or a heat map."""

    names: Edge
    is_edge: bool
    kind: str
    content: str | HeatMap


@dataclass(frozen=True)
class _Calibration:
    title: str
    picture: str
    coverage: float  # of the central 90% intervals


def model_page(
    title: str, model: FittedModel, table: str | None, values: Matrix, estimates: Estimates | None = None
) -> str:
    """`values` (n_rows, n_inputs) are those of the `table`, and have no rows if there is none."""
    density, graph = replace(model.density, draws=None), model.density.graph
    arrows = density.regression.arrows if density.regression else None
    plot_data = PlotData(density, values)
    traces = model.record.posterior.traces if model.record.posterior else ()
    shown = plot_data.density.columns
    with house_style():
        return render(
            "model.html",
            title=title,
            model=model,
            graph=graph,
            arrows=arrows,
            table=table,
            n_rows=len(values),
            n_plotted=len(plot_data.chosen),
            n_pairs=comb(len(graph.nodes), 2),
            n_plottable=len(shown),
            is_typed=bool(plot_data.density.types.by_name),
            criteria=criteria(model.record),
            estimates=estimates,
            equations=list(equations(density, values, estimates)) if estimates else [],
            graph_picture=graphed(graph, arrows),
            columns=[_column(plot_data, name) for name in shown[:_MOST_COLUMNS]],
            pairs=[_pair(plot_data, a, b) for a, b in plot_data.pairs(_MOST_PAIRS)],
            calibrations=list(_calibrations(plot_data, shown[:_MOST_COLUMNS])),
            parameters=[*type_sheets(density), *parameter_sheets(density, _MOST_LEVELS)],
            searches=[_trials(search, density) for search in model.record.searches or ()],
            trace=plotted(plots.draw_trace, model.record.trace),
            chains=[(trace, plotted(draw_chains, trace)) for trace in traces],
            settings=model.plan.model_dump(exclude_none=True) | {"seed": model.record.seed},
        )


def _column(plot_data: PlotData, name: str) -> _Column:
    if plot_data.density.types[name].categories:
        return _Column(name, None, frequencies.categories(plot_data, name))
    if counts := frequencies.counts(plot_data, name):
        return _Column(name, plotted(plots.draw_counts, counts, is_low=True), None, counts.n_outside)
    curve, atoms = plot_data.curve(name), frequencies.atoms(plot_data, name)
    picture = plotted(plots.draw_curve, curve, is_low=True) if len(curve.grid) > 1 else None
    return _Column(name, picture, atoms, curve.n_outside, has_regressors(plot_data.density, name))


def _pair(plot_data: PlotData, a: str, b: str) -> _Pair:
    types, is_edge = plot_data.density.types, (a, b) in plot_data.density.graph.edges
    if types[a].categories and types[b].categories:
        return _Pair((b, a), is_edge, "heat map", frequencies.heat_map(plot_data, a, b))
    if types[a].categories or types[b].categories:
        number, category = (b, a) if types[a].categories else (a, b)
        boxes = frequencies.boxes(plot_data, category, number)
        return _Pair((number, category), is_edge, "boxes", plotted(plots.draw_boxes, boxes))
    return _Pair((a, b), is_edge, "contours", plotted(plots.draw_surface, plot_data.surface(a, b)))


def _calibrations(plot_data: PlotData, names: Sequence[str]) -> Iterator[_Calibration]:
    def calibration(title: str, ranks: list[Vector]) -> _Calibration:
        coverage = float(np.mean(np.abs(np.concatenate(ranks) - 0.5) <= 0.45))
        return _Calibration(title, plotted(plots.draw_calibration, ranks), coverage)

    ranks = Ranks(plot_data.density, plot_data.values, plot_data.chosen)
    if any(map(len, alone := ranks.alone(names))):
        yield calibration("Each column alone", alone)
        if plot_data.density.graph.edges and (given := ranks.given_the_rest(names)):
            yield calibration("Each column given the rest of its row", given)


def _trials(search: Search, density: Density) -> Sheet:
    """The best first."""
    trials = sorted(search.trials, key=lambda trial: np.inf if trial.lead is None else -trial.lead)
    rows = [
        (
            ". ".join(filter(None, [described(trial.choice, search, density), trial.failure])),
            "" if trial.choice.ridge is None else f"{trial.choice.ridge:g}",
            "" if trial.lead is None else f"{trial.lead:+z.3f}",
            str(trial.n_rows or ""),
        )
        for trial in trials
    ]
    chosen = described(search.chosen, search, density)
    return Sheet(
        listing(columns_of(density, search.columns), 6),
        chosen,
        ("candidate", "ridge", "lead", "rows"),
        "<>>>",
        rows,
    )
