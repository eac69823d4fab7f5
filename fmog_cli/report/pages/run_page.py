"""A cross-validation as one self-contained HTML page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast

import numpy as np
import yaml

from fmog_cli.errors import listing
from fmog_cli.experiment.record import FoldRecord, RunRecord
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.report.figures.drawing import house_style
from fmog_cli.report.figures.plots import draw_differences
from fmog_cli.report.pages.page import Picture, graphed, plotted, render
from fmog_cli.report.text.comparison import compare
from fmog_cli.report.text.run_warnings import run_warnings
from fmog_cli.report.text.sheet import Sheet

_MOST_RIVALS = 12  # that get a plot


@dataclass(frozen=True)
class _Rival:
    """A model that is set against the first."""

    name: str
    n_ahead: int
    n_compared: int
    picture: str


@dataclass(frozen=True)
class _Edges:
    """`by_count` has the edges under the number of the `n_graphs` that they are in, the commonest first."""

    n_graphs: int
    by_count: dict[int, list[Edge]]
    picture: Picture


@dataclass(frozen=True)
class _Dataset:
    name: str
    folds: Sequence[FoldRecord]
    differences: Sheet
    rivals: list[_Rival]
    edges: _Edges | None


def run_page(run: RunRecord) -> str:
    with house_style():
        datasets = [_dataset(run, name, folds) for name, folds in run.by_dataset().items()]
    return render(
        "run.html",
        title=listing(run.by_dataset(), 4),
        run=run,
        table=compare(run),
        datasets=datasets,
        statuses=Counter(outcome.status for _, _, outcome in run.outcomes()),
        seconds=sum(outcome.seconds for _, _, outcome in run.outcomes()),
        unfinished=_unfinished(run),
        warnings=list(run_warnings(run)),
        config=yaml.safe_dump(run.config, sort_keys=False, default_flow_style=None, width=50).splitlines(),
    )


def _dataset(run: RunRecord, name: str, folds: Sequence[FoldRecord]) -> _Dataset:
    first, *others = run.models
    scores = np.array([[own.test_loglik for own in fold.models.values()] for fold in folds], dtype=np.float64)
    leads = scores[:, :1] - scores[:, 1:]
    rows = [
        (fold.fold, *("" if np.isnan(lead) else f"{lead:+z.2f}" for lead in own))
        for fold, own in zip(folds, leads, strict=True)
    ]
    rivals = [
        _Rival(other, int(np.sum(own > 0)), n_compared, plotted(draw_differences, own))
        for other, own in zip(others[:_MOST_RIVALS], leads.T, strict=False)
        if (n_compared := int(np.sum(~np.isnan(own))))
    ]
    differences = Sheet(f"{first} minus each", "", ("fold", *others), "<" + ">" * len(others), rows)
    return _Dataset(name, folds, differences, rivals, _edges(_columns(run, name), folds))


def _columns(run: RunRecord, dataset: str) -> list[str]:
    """Nothing else needs the record's config, so one that was edited only loses the columns with no edge."""
    try:
        return list(map(str, cast(Any, run.config)["datasets"][dataset]["columns"]))
    except (KeyError, TypeError):
        return []


def _edges(columns: Sequence[str], folds: Sequence[FoldRecord]) -> _Edges | None:
    graphs = [fold.graph.edges for fold in folds if fold.graph]
    counts = Counter(edge for edges in graphs for edge in edges)
    nodes = list(dict.fromkeys(chain(columns, *counts)))
    if not (graphs and nodes):
        return None
    by_count: dict[int, list[Edge]] = {}
    for edge, count in counts.most_common():
        by_count.setdefault(count, []).append(edge)
    opacity = {edge: 0.1 + 0.9 * (count / len(graphs)) ** 2 for edge, count in counts.items()}
    return _Edges(len(graphs), by_count, graphed(Graph.of(nodes, counts), opacity=opacity))


def _unfinished(run: RunRecord) -> Sheet:
    folds: dict[tuple[str, ...], list[str]] = {}
    for fold, model, outcome in run.outcomes():
        if not outcome.is_done:
            folds.setdefault((fold.dataset, model, outcome.status), []).append(fold.fold)
    rows = [(*task, ", ".join(labels)) for task, labels in folds.items()]
    return Sheet("", "", ("dataset", "model", "status", "folds"), "<<<<", rows)
