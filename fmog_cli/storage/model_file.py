"""model.json: a fitted density under its columns' names, with its settings and how the fit went."""

from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from fmog_cli.arrays import Indices
from fmog_cli.errors import listing
from fmog_cli.fitting.fit import FitRecord, FittedModel
from fmog_cli.fitting.plan import Plan
from fmog_cli.inference import exact
from fmog_cli.inference.elimination import NotPositiveDefiniteError
from fmog_cli.inference.listed import MAX_LISTED
from fmog_cli.model.density import Density, Mixture, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import IndependentIndicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.pool import Pool
from fmog_cli.schema import Schema
from fmog_cli.storage.versioned import read_document, write_document

FORMAT_VERSION = 1


class _Column(Schema):
    """`floor`, and the mean and variance at each level, are those of (y - centre) / scale."""

    name: str
    centre: float
    scale: PositiveFloat
    floor: PositiveFloat
    means: tuple[float, ...]
    variances: tuple[PositiveFloat, ...]


class _Indicator(Schema):
    """After a budgeted fit, `kept` has this indicator's level in each kept configuration."""

    columns: tuple[str, ...] = Field(min_length=1)
    weights: tuple[PositiveFloat, ...]
    kept: tuple[NonNegativeInt, ...] | None = Field(default=None, min_length=1, max_length=MAX_LISTED)

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if abs(sum(self.weights) - 1) > 1e-9:
            raise ValueError("the weights do not sum to 1")
        if self.kept and max(self.kept) >= len(self.weights):
            raise ValueError("a kept configuration has a level that does not exist")
        return self


class _Edge(Schema):
    """`covariances[i][j]` is for level i of `a` and level j of `b`."""

    a: str
    b: str
    covariances: tuple[tuple[float, ...], ...]


class _ModelDocument(Schema):
    format_version: int = Field(ge=1)
    settings: Plan
    columns: tuple[_Column, ...] = Field(min_length=1)
    indicators: tuple[_Indicator, ...]
    edges: tuple[_Edge, ...]
    fit: FitRecord

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        _density(self)
        return self


def save_model(path: Path, model: FittedModel) -> None:
    density = model.density
    columns, indicators, edges = {}, [], []
    for names, mixture in density.components.items():
        pool, entries = mixture.pool, _entries(names, mixture.pool.layout)
        for name, at in zip(names, density.graph.positions(names), strict=True):
            columns[name] = _Column(
                name=name,
                centre=density.scaling.centre[at],
                scale=density.scaling.scale[at],
                floor=density.floor[at],
                means=tuple(pool.mean[entries[name]]),
                variances=tuple(np.diag(pool.covariance)[entries[name]]),
            )
        for block, log_weights in enumerate(mixture.indicators.log_weights):
            members = tuple(names[column] for column in np.flatnonzero(pool.layout.block == block))
            kept = None if mixture.kept is None else mixture.kept[:, block].tolist()
            indicators.append(_Indicator(columns=members, weights=tuple(np.exp(log_weights)), kept=kept))
        for a, b in density.graph.subgraph(names).edges:
            edges.append(
                _Edge(a=a, b=b, covariances=pool.covariance[np.ix_(entries[a], entries[b])].tolist())
            )

    document = _ModelDocument(
        format_version=FORMAT_VERSION,
        settings=model.plan,
        columns=tuple(columns[name] for name in density.columns),
        indicators=tuple(indicators),
        edges=tuple(edges),
        fit=model.record,
    )
    write_document(path, document)


def load_model(path: Path) -> FittedModel:
    """Read a model, and refuse one that is not a valid density."""
    remedy = "Restore it, or make one with `fmog fit TABLE -o model.json`."
    document = read_document(path, _ModelDocument, version=FORMAT_VERSION, noun="model file", remedy=remedy)
    return FittedModel(_density(document), document.settings, document.fit)


def _density(document: _ModelDocument) -> Density:
    graph = Graph.of([column.name for column in document.columns], [(e.a, e.b) for e in document.edges])
    if len(graph.edges) < len(document.edges):
        raise ValueError("an edge is listed twice")
    if Counter(name for indicator in document.indicators for name in indicator.columns) != Counter(
        graph.nodes
    ):
        raise ValueError("each column must have exactly one indicator")
    for indicator in document.indicators:
        if graph.subgraph(indicator.columns).edges != tuple(combinations(indicator.columns, 2)):
            raise ValueError(
                f"{listing(indicator.columns)} share an indicator but are not all joined by edges"
            )

    centre, scale, floor = np.array([(c.centre, c.scale, c.floor) for c in document.columns]).T
    components = dict(_component(document, set(component.nodes)) for component in graph.components())
    return Density(graph, Scaling(centre, scale), floor, components)


def _component(document: _ModelDocument, members: set[str]) -> tuple[tuple[str, ...], Mixture]:
    indicators = [indicator for indicator in document.indicators if indicator.columns[0] in members]
    names = tuple(name for indicator in indicators for name in indicator.columns)
    layout = Layout(tuple(len(i.columns) for i in indicators), tuple(len(i.weights) for i in indicators))
    if len({len(indicator.kept or ()) for indicator in indicators}) > 1:
        raise ValueError(f"the indicators of {listing(names)} differ in how many configurations they keep")
    kept = np.array([indicator.kept for indicator in indicators]).T if indicators[0].kept else None
    if (kept is None and layout.n_configs > exact.MAX_CONFIGS) or layout.n_entries > exact.MAX_ENTRIES:
        raise ValueError(f"{listing(names)} have too many levels to enumerate")

    entries = _entries(names, layout)
    mean, covariance = np.zeros(layout.n_entries), np.zeros((layout.n_entries, layout.n_entries))
    for column in (column for column in document.columns if column.name in members):
        own = entries[column.name]
        if not len(column.means) == len(column.variances) == len(own):
            raise ValueError(f"{column.name!r} needs a mean and a variance for each of {len(own)} levels")
        mean[own], covariance[own, own] = column.means, column.variances
    for edge in (edge for edge in document.edges if edge.a in members):
        a, b = entries[edge.a], entries[edge.b]
        if [len(row) for row in edge.covariances] != [len(b)] * len(a):
            raise ValueError(f"{edge.a} <-> {edge.b} needs {len(a)} by {len(b)} covariances")
        covariance[np.ix_(a, b)], covariance[np.ix_(b, a)] = edge.covariances, np.transpose(edge.covariances)

    pool = Pool(layout, mean, covariance)
    try:
        if kept is None:
            exact.check_definite(pool)
        else:
            np.linalg.cholesky(pool.gaussians(kept)[1])
    except (NotPositiveDefiniteError, np.linalg.LinAlgError):
        raise ValueError(f"a covariance matrix of {listing(names)} is not positive definite") from None
    return names, Mixture(pool, IndependentIndicators(tuple(np.log(i.weights) for i in indicators)), kept)


def _entries(names: tuple[str, ...], layout: Layout) -> dict[str, Indices]:
    return {name: np.flatnonzero(layout.column == column) for column, name in enumerate(names)}
