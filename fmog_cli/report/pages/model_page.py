"""A fitted model as one self-contained HTML page."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import islice
from math import comb
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fmog_cli.answers.questions import Answers
from fmog_cli.arrays import Indices
from fmog_cli.errors import InputError
from fmog_cli.model.rows import Rows
from fmog_cli.report.figures import effects, frequencies, plots
from fmog_cli.report.figures.drawing import house_style, saved
from fmog_cli.report.figures.plot_data import PlotData
from fmog_cli.report.pages.page import graphed, plotted, render
from fmog_cli.report.predictions import affordable
from fmog_cli.report.text.parameters import has_regressors, parameter_sheets
from fmog_cli.report.text.search import fit_details, search_sheets
from fmog_cli.report.text.summary import evidence, modelled
from fmog_cli.spec.record import FittedModel
from fmog_cli.tables.coding import rows_named
from fmog_cli.tables.prepare import training_rows
from fmog_cli.tables.table import Table
from fmog_cli.tables.weights import weights_of
from fmog_cli.uncertainty.estimates import Estimates, Request, estimates

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]  # of some items, their number and a title

_MOST_COLUMNS, _MOST_PAIRS, _MOST_LEVELS, _MOST_CATEGORIES = 60, 12, 6, 100
_BUDGET = 3e9  # operations for predictions: a few seconds
_RESAMPLES = 40  # enough for a picture


def model_page(
    title: str, model: FittedModel, table: Table | None, note: Callable[..., None], progress: Progress
) -> str:
    """The model is set against the rows of any `table`."""
    density = replace(model.density, draws=None)
    rows, positions = _rows(model, table, note)
    is_quick = model.plan.kind == "gaussian" or not rows.blank_parents.any()
    intervals = _intervals(model, table, progress) if table and is_quick else None
    traces = model.record.posterior.traces if model.record.posterior else ()
    with house_style(), threadpool_limits(1), rows_named(table, positions) if table else nullcontext():
        data = PlotData(density, rows.values, rows.weights)
        names = data.density.columns[:_MOST_COLUMNS]
        panels = islice(effects.panels(density, rows, intervals), _MOST_COLUMNS) if table else ()
        return render(
            "model.html",
            title=title,
            model=model,
            table=table and Path(table.source).name,
            rows=rows,
            data=data,
            n_pairs=comb(len(density.columns), 2),
            summary=[*modelled(model), *evidence(model)],
            estimates=intervals,
            equations=_equations(rows, intervals).groupby("a", sort=False) if intervals else [],
            effects=[(one, plotted(effects.draw_effect, one)) for one in panels],
            graph_picture=graphed(density.graph, density.arrows),
            columns={name: _column(data, name) for name in names},
            pairs={pair: _pair(data, *pair) for pair in data.pairs(_MOST_PAIRS)},
            calibrations=list(_calibrations(data, names)),
            parameters=parameter_sheets(density, _MOST_LEVELS, _MOST_CATEGORIES),
            searches=search_sheets(model),
            details=fit_details(model),
            trace=plotted(plots.draw_traces, [model.record.trace]),
            chains=[(trace, plotted(plots.draw_traces, trace.chains)) for trace in traces],
        )


def effects_picture(
    kind: str, model: FittedModel, table: Table, note: Callable[..., None], progress: Progress
) -> bytes:
    """The page's plots of effects, as a "png", "svg" or "pdf" file. Its bands are worth a wait."""
    rows, _ = _rows(model, table, note)
    intervals = _intervals(model, table, progress)
    with house_style(), threadpool_limits(1):
        if not (panels := list(effects.panels(model.density, rows, intervals))):
            raise InputError("No column has a regressor whose effect could be drawn. Use -o page.html.")
        return saved(effects.effects_figure(panels), kind)


def _rows(model: FittedModel, table: Table | None, note: Callable[..., None]) -> tuple[Rows, Indices]:
    """The table's rows, which have weights if it has the model's column, and their places."""
    arrows, answers = model.density.arrows, Answers(model)
    if not table:
        return Rows(arrows, np.empty((0, len(arrows.inputs))), {}), np.arange(0)
    roles, weights = model.roles, np.ones(table.n_rows)
    if roles and (name := roles.frequencies or roles.weights) and table.match(name):
        weights = weights_of(table, roles)
    positions = np.flatnonzero(weights)
    values = answers.rules.solved(answers.values(table.take(positions)))[:, : len(arrows.inputs)]
    note(*table.notes, *answers.notes.remarks())
    return Rows(arrows, values, {}, weights=weights[positions]), positions


def _intervals(model: FittedModel, table: Table, progress: Progress) -> Estimates | None:
    """None if there are no coefficients, if these are not the training rows, or if scores need particles."""
    if model.density.regression and not model.record.estimates:
        with suppress(InputError):
            rows, request = training_rows(model, table), Request(resamples=_RESAMPLES, has_bands=True)
            return estimates(model, rows, request, 1, lambda done: progress(done, _RESAMPLES, "Resamples"))
    return None


def _equations(rows: Rows, intervals: Estimates) -> pd.DataFrame:
    """The coefficients, with the places of their intervals and of zero from 0 to 1 on each equation's axis.

    Regressors have unlike units, so each is placed by the effect of its standard deviation.
    """
    table = intervals.table.query("kind == 'coefficient'")
    sds = pd.Series(np.nanstd(rows.arrows.design(rows.values), axis=0), rows.arrows.terms)
    sizes = table[["lower", "estimate", "upper"]].mul(table.b.map(sds), axis=0).assign(zero=0.0)
    low, high = (sizes.agg(end, axis=1).groupby(table.a).transform(end) for end in ("min", "max"))
    return table.join(sizes.sub(low, axis=0).div((high - low).replace(0, 1), axis=0).add_suffix("_at"))


def _column(data: PlotData, name: str) -> tuple[str | None, pd.DataFrame, int, bool]:
    """Any picture, the bars, how many cells are off the picture's scale, and whether it is of an error."""
    if (bars := frequencies.bars(data, name)) is not None:
        return None, bars, 0, False
    curve = data.curve(name)
    picture = plotted(plots.draw_curve, curve, is_low=True) if len(curve.grid) > 1 else None
    return picture, frequencies.atoms(data, name), curve.n_outside, has_regressors(data.density, name)


def _pair(data: PlotData, a: str, b: str) -> tuple[str, str, str, str | dict[str, pd.DataFrame]]:
    """The kind of plot, the names across and up, and its picture or the shares of a heat map."""
    types = data.density.types
    if types[a].categories and types[b].categories:
        return "heat map", b, a, frequencies.heat_map(data, a, b)
    if types[a].categories or types[b].categories:
        number, category = (b, a) if types[a].categories else (a, b)
        return "boxes", number, category, plotted(plots.draw_boxes, frequencies.boxes(data, category, number))
    return "contours", a, b, plotted(plots.draw_surface, data.surface(a, b))


def _calibrations(data: PlotData, names: tuple[str, ...]) -> Iterator[tuple[str, int, str, float]]:
    """A title, the number of columns, a picture and the coverage of the central 90% intervals."""
    if not len(data.chosen):
        return
    predicted = affordable(data.density, _BUDGET / len(data.chosen))[:_MOST_COLUMNS]
    for title, ranks_of, columns in (
        ("Each column alone", frequencies.ranks_alone, names),
        ("Each column given the rest of its row", frequencies.ranks_given_the_rest, predicted),
    ):
        if ranks := [some for name in columns if len(some := ranks_of(data, name))]:
            coverage = float(np.mean(np.abs(np.concatenate(ranks) - 0.5) <= 0.45))
            yield title, len(ranks), plotted(plots.draw_calibration, ranks), coverage
