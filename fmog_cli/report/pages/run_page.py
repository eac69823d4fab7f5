"""A cross-validation as one self-contained HTML page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import yaml

from fmog_cli.arrays import Matrix
from fmog_cli.errors import listing
from fmog_cli.experiment.record import FoldRecord, RunRecord
from fmog_cli.model.graph import Edge, Graph
from fmog_cli.report.figures.drawing import house_style
from fmog_cli.report.figures.plots import draw_differences
from fmog_cli.report.pages.page import Picture, graphed, plotted, render
from fmog_cli.report.text.comparison import Comparison, run_warnings
from fmog_cli.report.text.formatting import Sheet

_MOST_RIVALS = 12  # that get a plot


class _Dataset(NamedTuple):
    """Each of the `rivals` of the first model has a name, the folds that it loses and has, and a picture."""

    name: str
    differences: Sheet
    rivals: list[tuple[str, int, int, str]]
    n_graphs: int
    edges: Counter[Edge]  # how many of those have each
    picture: Picture | None


def run_page(run: RunRecord, table: Comparison) -> str:
    with house_style():
        datasets = [_dataset(run, name, folds, table.leads[name]) for name, folds in run.by_dataset().items()]
    return render(
        "run.html",
        title=listing(table.datasets, 4),
        run=run,
        table=table,
        datasets=datasets,
        statuses=Counter(outcome.status for _, _, outcome in run.outcomes()),
        seconds=sum(outcome.seconds for _, _, outcome in run.outcomes()),
        unfinished=_unfinished(run),
        warnings=list(run_warnings(run)),
        config=yaml.safe_dump(run.config, sort_keys=False, default_flow_style=None, width=50).splitlines(),
    )


def _dataset(run: RunRecord, name: str, folds: Sequence[FoldRecord], leads: Matrix) -> _Dataset:
    first, *others = run.models
    rows = [
        (fold.fold, *("" if np.isnan(lead) else f"{lead:+z.2f}" for lead in of_fold))
        for fold, of_fold in zip(folds, leads, strict=True)
    ]
    differences = Sheet(f"{first} minus each", "", ("fold", *others), "<" + ">" * len(others), rows)
    rivals = [
        (other, int(np.sum(lead > 0)), n_compared, plotted(draw_differences, lead))
        for other, lead in zip(others[:_MOST_RIVALS], leads.T, strict=False)
        if (n_compared := int(np.sum(~np.isnan(lead))))
    ]
    graphs = [fold.graph.edges for fold in folds if fold.graph]
    edges = Counter(chain(*graphs))
    nodes = list(dict.fromkeys(chain(run.columns(name), *edges)))
    opacity = {edge: 0.1 + 0.9 * (count / len(graphs)) ** 2 for edge, count in edges.items()}
    picture = graphed(Graph.of(nodes, edges), opacity=opacity) if graphs and nodes else None
    return _Dataset(name, differences, rivals, len(graphs), edges, picture)


def _unfinished(run: RunRecord) -> Sheet:
    folds = defaultdict(list)
    for fold, model, outcome in run.outcomes():
        if not outcome.is_done:
            folds[fold.dataset, model, outcome.status].append(fold.fold)
    rows = [(*task, ", ".join(labels)) for task, labels in folds.items()]
    return Sheet("", "", ("dataset", "model", "status", "folds"), "<<<<", rows)
