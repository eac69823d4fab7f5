"""From the entries of a model file to its density. Whatever makes it no valid density is a ValueError."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from graphlib import CycleError
from math import comb

import numpy as np

from fmog_cli.arrays import Stack
from fmog_cli.errors import listing
from fmog_cli.inference.particles import engine as particles
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.arrowhead import Arrowhead
from fmog_cli.model.columns.types import Types
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Coupling, Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Budgeted, Exact, Mixture, Particles, Sourced
from fmog_cli.model.pool import MAX_DENSE, Pool
from fmog_cli.model.regression import Arrows, Regression
from fmog_cli.storage.model_schema import IndicatorEntry, ModelEntries, ParticlesEntry, SourceEntry
from fmog_cli.storage.model_types import graph_of_columns, types_of

_MOST_CELLS = 2**26  # of a covariance that is stored by blocks


def _checked_graph(document: ModelEntries | SourceEntry) -> Graph:
    graph = Graph.of([column.name for column in document.columns], [(e.a, e.b) for e in document.edges])
    if len(graph.edges) < len(document.edges):
        raise ValueError("an edge is listed twice")
    indicated = Counter(name for indicator in document.indicators for name in indicator.columns)
    if indicated != Counter(graph.nodes):
        raise ValueError("each column must have exactly one indicator")
    for indicator in document.indicators:
        _check_clique(graph, indicator.columns, "an indicator")
    for coupling in document.couplings or ():
        _check_clique(graph, coupling.weights, "a class")
    return graph


def decode(document: ModelEntries) -> Density:
    graph = _checked_graph(document)
    if not {entry.column for entry in document.particles or ()} <= set(graph.nodes):
        raise ValueError("particles are given for a column that is not in the model")

    centre, scale, floor = np.array([(c.centre, c.scale, c.floor) for c in document.columns]).T
    components = dict(_component(document, set(component.nodes)) for component in graph.components())
    graph = _with_sources(graph, components, document.sources or ())
    budgets = sorted(entry.budget for entry in document.particles or ())
    if budgets != sorted(estimate.particles for estimate in document.fit.estimates or ()):
        raise ValueError("the particles are not those whose error fit.estimates gives")
    margins = {column.name: column.margin.decoded() for column in document.columns if column.margin}
    types = types_of(document.types or {}, document.fit.n_rows)
    graph = graph_of_columns(graph, types, document.covariates or ())
    regression = regression_of(document, graph, types)
    return Density(graph, Scaling(centre, scale), floor, components, margins, regression, types)


def _with_sources(
    graph: Graph, components: dict[tuple[str, ...], Mixture], entries: Sequence[SourceEntry]
) -> Graph:
    """Hand each to its component, and return the graph with only their own edges among them."""
    graphs = list(map(_checked_graph, entries))
    sources = Counter(name for part in graphs for name in part.nodes)
    for entry, part in zip(entries, graphs, strict=True):
        members, source = _component(entry, set(part.nodes))
        names = next((names for names in components if {*members} < {*names}), ())
        if (
            not names
            or max(sources.values()) > 1
            or not isinstance(components[names].inference, Exact | Sourced)
        ):
            raise ValueError(f"the sources {listing(members)} are not a part of one exact component")
        _check_clique(graph, names, "sources")
        parts = (
            *getattr(components[names].inference, "parts", ()),
            (list(map(names.index, members)), source),
        )
        components[names] = replace(components[names], inference=Sourced(parts))
    others = [(a, b) for a, b in graph.edges if not (a in sources and b in sources)]
    return Graph.of(graph.nodes, others + [edge for part in graphs for edge in part.edges])


def _check_clique(graph: Graph, names: Collection[str], what: str) -> None:
    if not set(names) <= set(graph.nodes) or len(graph.subgraph(list(names)).edges) < comb(len(names), 2):
        raise ValueError(f"{listing(names)} share {what} but are not all joined by edges")


def _component(document: ModelEntries | SourceEntry, members: set[str]) -> tuple[tuple[str, ...], Mixture]:
    blocks = [indicator for indicator in document.indicators if indicator.columns[0] in members]
    names = tuple(name for block in blocks for name in block.columns)
    layout = Layout(tuple(len(b.columns) for b in blocks), tuple(len(b.weights) for b in blocks))
    if len({len(block.kept or ()) for block in blocks}) > 1:
        raise ValueError(f"the indicators of {listing(names)} differ in how many configurations they keep")
    kept = np.array([block.kept for block in blocks]).T if blocks[0].kept else None
    estimated = [entry for entry in document.particles or () if entry.column in members]
    if len(estimated) + (kept is not None) > 1:
        raise ValueError(f"{listing(names)} have more than one kind of inference")
    is_exact = kept is None and not estimated
    if not _is_within_limits(layout, is_exact):
        raise ValueError(f"{listing(names)} have too many levels to enumerate")

    mixture = Mixture(
        _pool(document, names, layout),
        _indicators(document, blocks),
        Exact() if kept is None else Budgeted(kept),
    )
    if estimated:
        return names, _with_particles(mixture, estimated[0], listing(names))
    if not (tree.is_definite(mixture.pool) if kept is None else _has_root(mixture.pool.gaussians(kept)[1])):
        raise ValueError(f"a covariance matrix of {listing(names)} is not positive definite")
    return names, mixture


def _is_within_limits(layout: Layout, is_exact: bool) -> bool:
    """Only the exact engine takes a pool that is stored by blocks."""
    if not is_exact:
        return layout.n_entries <= MAX_DENSE
    one_level = layout.led_by(1).n_entries
    return (
        layout.n_configs <= tree.MAX_CONFIGS
        and layout.n_entries <= tree.MAX_ENTRIES
        and one_level <= MAX_DENSE
        and layout.n_entries * one_level <= _MOST_CELLS
    )


def _with_particles(mixture: Mixture, entry: ParticlesEntry, names: str) -> Mixture:
    layout, covariance = mixture.pool.layout, mixture.pool.covariance.copy()
    a, b = np.nonzero(np.triu(layout.between_levels))
    if len(entry.between_levels) != len(a):
        raise ValueError(f"{names} need {len(a)} covariances between levels")
    if entry.budget * layout.n_entries**2 > particles.MAX_CELLS:
        raise ValueError(f"{names} have too many particles")
    if any(np.ptp(own.blocks) >= len(own.blocks) for own in mixture.indicators.couplings):
        raise ValueError(f"the coupled indicators of {names} must be listed together, for particles")
    covariance[a, b] = covariance[b, a] = entry.between_levels
    if not _has_root(covariance):
        raise ValueError(f"the pool of {names} is not positive definite")
    return Mixture(replace(mixture.pool, covariance=covariance), mixture.indicators, Particles(entry.budget))


def _has_root(covariances: Stack) -> bool:
    try:
        np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        return False
    return True


def _pool(document: ModelEntries | SourceEntry, names: tuple[str, ...], layout: Layout) -> Pool:
    entries = {name: layout.entries_of(column) for column, name in enumerate(names)}
    block = dict(zip(names, layout.block, strict=True))
    n_levels, size = layout.leading_entries.shape
    zeros = Arrowhead.zeros(n_levels, size, layout.n_entries - n_levels * size)
    pool = Pool.of_blocks(layout, np.zeros(layout.n_entries), zeros)
    mean, covariance = pool.mean, pool.covariance
    for column in (column for column in document.columns if column.name in entries):
        own = entries[column.name]
        if not len(column.means) == len(column.variances) == len(own):
            raise ValueError(f"{column.name!r} needs a mean and a variance for each of {len(own)} levels")
        mean[own], covariance[own, own] = column.means, column.variances
    for edge in (edge for edge in document.edges if edge.a in entries):
        a, b = entries[edge.a], entries[edge.b]
        rows = a[None, :] if block[edge.a] == block[edge.b] else a[:, None]
        if [len(row) for row in edge.covariances] != [len(b)] * len(rows):
            raise ValueError(f"{edge.a} <-> {edge.b} needs {len(rows)} by {len(b)} covariances")
        covariance[rows, b] = covariance[b, rows] = edge.covariances
    return pool


def _indicators(document: ModelEntries | SourceEntry, blocks: list[IndicatorEntry]) -> Indicators:
    """Those of the `blocks` that no coupling names are independent."""
    independent = Indicators.independent(np.log(block.weights) for block in blocks)
    alone = {block.columns: own for block, own in zip(blocks, independent.couplings, strict=True)}
    members = {name for block in blocks for name in block.columns}
    couplings = []
    for entry in (entry for entry in document.couplings or () if members.issuperset(entry.weights)):
        coupled: list[int] = []
        for name, weights in entry.weights.items():
            if (own := alone.pop((name,), None)) is None:
                raise ValueError(f"{name!r} can be coupled once, and only with an indicator of its own")
            marginal = blocks[own.blocks[0]].weights
            fits = [len(row) for row in weights] == [len(marginal)] * len(entry.shares)
            if not (fits and np.allclose(np.dot(entry.shares, weights), marginal)):
                raise ValueError(f"the weights of {name!r} by class do not average to those of its indicator")
            coupled += own.blocks
        log_weights = tuple(np.log(weights) for weights in entry.weights.values())
        couplings.append(Coupling(tuple(coupled), np.log(entry.shares), log_weights))
    return Indicators((*couplings, *alone.values()))


def regression_of(document: ModelEntries, graph: Graph, types: Types) -> Regression | None:
    given = {column.name: column.coefficients or {} for column in document.columns}
    if not (document.covariates or any(given.values())):
        return None
    covariates = document.covariates or ()
    sources = types.terms((*graph.nodes, *covariates))
    regressors = {
        child: dict.fromkeys(
            sources[term] for term in given[types.coordinates([child])[0]] if term in sources
        )
        for child in graph.nodes
    }
    shared = {name for name in covariates if all(name in own for own in regressors.values())}
    parents = {child: tuple(name for name in own if name not in shared) for child, own in regressors.items()}
    arrows = Arrows(graph.nodes, covariates, {child: own for child, own in parents.items() if own}, types)
    arrows = replace(arrows, curves={one.name: one.curves for one in document.columns if one.curves})
    for name, curves in arrows.curves.items():
        if not {*curves.mean.terms, *curves.terms, *curves.slopes, *curves.spread_slopes} <= {*given[name]}:
            raise ValueError(f"the curves of {name!r} have a term that is none of its regressors")
    known = set(arrows.terms)
    if len(set(arrows.inputs)) < len(arrows.inputs) or any(
        not known.issuperset(own) for own in given.values()
    ):
        raise ValueError("each regressor must be either a column or a covariate")
    try:
        arrows.order()
    except CycleError as error:
        raise ValueError(f"the arrows {' -> '.join(error.args[1])} form a cycle") from None
    return Regression(
        arrows, np.array([[own.get(name, 0.0) for own in given.values()] for name in arrows.terms])
    )
