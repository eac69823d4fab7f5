"""model.json: a fitted density under its columns' names, with its settings and how the fit went."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import model_validator

from fmog_cli.inference.tree.engine import is_definite
from fmog_cli.model.density import Density
from fmog_cli.model.draws import MOST_AVERAGED, Draws, evenly, parameters_of
from fmog_cli.model.graph import Graph
from fmog_cli.model.mixture import Budgeted, Exact, Mixture, Particles, Sourced
from fmog_cli.model.ruleset import RuleSet
from fmog_cli.spec.record import FittedModel
from fmog_cli.storage.model_decoding import decode
from fmog_cli.storage.model_schema import (
    ColumnEntry,
    CouplingEntry,
    DrawsEntry,
    EdgeEntry,
    IndicatorEntry,
    MarginEntry,
    ModelEntries,
    ParticlesEntry,
    SourceEntry,
)
from fmog_cli.storage.model_types import rules_entry, rules_of, type_entry
from fmog_cli.storage.versioned import read_document, write_document

FORMAT_VERSION = 3  # each only adds keys to the one before
_SINGLE = np.dtype("<f4")


class _ValidModel(ModelEntries):
    _density: Density
    _rules: RuleSet | None

    @model_validator(mode="after")
    def _check_density(self) -> Self:
        if not (self.settings.estimator == "bayes") == bool(self.draws) == bool(self.fit.posterior):
            raise ValueError("estimator: bayes, draws and fit.posterior go together")
        mode = replace(decode(self), keeps_slivers=self.format_version < 3)
        weights = self.fit.posterior.weights if self.fit.posterior else None
        self._density = replace(mode, draws=draws_of(self.draws, mode, weights)) if self.draws else mode
        self._rules = rules_of(self.rules, mode.arrows) if self.rules else None
        rules = self._rules or RuleSet(mode.arrows)
        for name in self.recordings or ():
            if name not in rules.names or rules.types[name].categories:
                raise ValueError(f"{name!r} has a recording, but is no column of numbers")
        return self


def load_model(path: Path) -> FittedModel:
    """Read a model, and refuse one that is not a valid density."""
    remedy = "Restore it, or make one with `fmog fit TABLE -o model.json`."
    document = read_document(path, _ValidModel, version=FORMAT_VERSION, noun="model file", remedy=remedy)
    model = FittedModel(
        document._density, document.settings, document.fit, document.missing or (), document.roles
    )
    return replace(model, rules=document._rules, recordings=document.recordings or {})


def save_model(path: Path, model: FittedModel) -> None:
    density, parts, latent = model.density, model.density.components.items(), model.density.of_errors()
    columns = {entry.name: entry for part in parts for entry in _columns(density, *part)}
    document = _ValidModel(
        format_version=FORMAT_VERSION,
        settings=model.plan,
        missing=model.missing or None,
        roles=model.roles,
        covariates=density.inputs[len(density.columns) :] or None,
        types={name: type_entry(kind) for name, kind in density.types.by_name.items()} or None,
        rules=rules_entry(model.rules) if model.rules else None,
        recordings=dict(model.recordings) or None,
        columns=tuple(columns[name] for name in density.coordinates),
        indicators=tuple(entry for part in parts for entry in _indicators(*part)),
        couplings=tuple(entry for part in parts for entry in _couplings(*part)) or None,
        edges=tuple(entry for part in parts for entry in _edges(latent.graph, *part)),
        particles=tuple(entry for part in parts for entry in _particles(*part)) or None,
        sources=tuple(entry for part in parts for entry in _sources(latent, *part)) or None,
        fit=model.record,
        draws=draws_entry(density.draws) if density.draws else None,
    )
    write_document(path, document)


def _columns(density: Density, names: tuple[str, ...], mixture: Mixture) -> Iterator[ColumnEntry]:
    for column, (name, at) in enumerate(zip(names, density.positions(names), strict=True)):
        own, margin = mixture.pool.layout.entries_of(column), density.margins.get(name)
        yield ColumnEntry(
            name=name,
            coefficients=density.regression.of_column(at) or None if density.regression else None,
            curves=density.arrows.curves.get(name),
            centre=density.scaling.centre[at],
            scale=density.scaling.scale[at],
            margin=margin and MarginEntry.of(margin),
            floor=density.floor[at],
            means=tuple(mixture.pool.mean[own]),
            variances=tuple(mixture.pool.covariance[own, own]),
        )


def _indicators(names: tuple[str, ...], mixture: Mixture) -> Iterator[IndicatorEntry]:
    for block, log_weights in enumerate(mixture.indicators.log_weights):
        members = tuple(names[column] for column in np.flatnonzero(mixture.pool.layout.block == block))
        kept = mixture.inference.kept[:, block].tolist() if isinstance(mixture.inference, Budgeted) else None
        yield IndicatorEntry(columns=members, weights=tuple(np.exp(log_weights)), kept=kept)


def _couplings(names: tuple[str, ...], mixture: Mixture) -> Iterator[CouplingEntry]:
    name_of = dict(zip(mixture.pool.layout.block, names, strict=True))  # a coupled block has one column
    for coupling in mixture.indicators.couplings:
        if len(coupling.log_shares) > 1:
            pairs = zip(coupling.blocks, coupling.log_weights, strict=True)
            weights = {name_of[np.int64(block)]: np.exp(by_class).tolist() for block, by_class in pairs}
            yield CouplingEntry(shares=tuple(np.exp(coupling.log_shares)), weights=weights)


def _particles(names: tuple[str, ...], mixture: Mixture) -> Iterator[ParticlesEntry]:
    if isinstance(mixture.inference, Particles):
        between = mixture.pool.covariance[np.triu(mixture.pool.layout.between_levels)]
        yield ParticlesEntry(
            column=names[0], budget=mixture.inference.n_particles, between_levels=tuple(between)
        )


def _sources(density: Density, names: tuple[str, ...], mixture: Mixture) -> Iterator[SourceEntry]:
    for at, part in mixture.inference.parts if isinstance(mixture.inference, Sourced) else ():
        members = tuple(names[column] for column in at)
        yield SourceEntry(
            columns=tuple(_columns(replace(density, margins={}), members, part)),
            indicators=tuple(_indicators(members, part)),
            edges=tuple(_edges(density.graph, members, part)),
        )


def _edges(graph: Graph, names: tuple[str, ...], mixture: Mixture) -> Iterator[EdgeEntry]:
    layout = mixture.pool.layout
    graph = Graph.complete(names) if isinstance(mixture.inference, Sourced) else graph.subgraph(names)
    for a, b in graph.edges:
        i, j = names.index(a), names.index(b)
        rows = layout.entries_of(i).reshape((1, -1) if layout.block[i] == layout.block[j] else (-1, 1))
        yield EdgeEntry(a=a, b=b, covariances=mixture.pool.covariance[rows, layout.entries_of(j)].tolist())


def draws_entry(draws: Draws) -> DrawsEntry:
    packed = draws.deviations[:, :, draws.spread > 0].astype(_SINGLE).tobytes()
    return DrawsEntry(
        chains=draws.n_chains,
        each=draws.deviations.shape[1],
        centre=tuple(draws.centre),
        spread=tuple(draws.spread),
        checksum=zlib.crc32(packed),
        deviations=b64encode(packed).decode(),
    )


def draws_of(entry: DrawsEntry, mode: Density, weights: tuple[float, ...] | None) -> Draws:
    """Whatever makes them no valid densities is a ValueError."""
    if not all(isinstance(mixture.inference, Exact) for mixture in mode.components.values()):
        raise ValueError("only a model with exact inference has draws")
    centre, spread, packed = np.array(entry.centre), np.array(entry.spread), b64decode(entry.deviations)
    if not (size := len(parameters_of(mode))) == len(centre) == len(spread):
        raise ValueError(f"the draws need a centre and a spread for each of {size:,} parameters")
    shape = entry.chains, entry.each, int(np.count_nonzero(spread))
    if len(packed) != np.prod(shape) * _SINGLE.itemsize or zlib.crc32(packed) != entry.checksum:
        raise ValueError("the draws' deviations are damaged")
    if weights and len(weights) != entry.chains:
        raise ValueError("the draws need a weight for each chain")
    deviations = np.zeros((entry.chains, entry.each, size), np.float32)
    deviations[:, :, spread > 0] = np.frombuffer(packed, _SINGLE).reshape(shape)
    draws = Draws(mode, centre, spread, deviations, weights=weights)
    with suppress(FloatingPointError), np.errstate(over="raise", invalid="raise", divide="raise"):
        averaged = (draws[number] for number in evenly(len(draws), MOST_AVERAGED))
        if all(is_definite(mixture.pool) for draw in averaged for mixture in draw.components.values()):
            return draws
    raise ValueError("a draw is no valid density")
