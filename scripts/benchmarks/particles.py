"""Particles beside exact inference: their scores at 14 columns, and their fits to wide planted rings.

A ring's columns are bimodal, and each is correlated with its two neighbours by an amount that depends on
both levels. The default fit has to learn the graph too.
"""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.results import Figure
from benchmarks.timing import peak_megabytes
from fmog_cli.arrays import Matrix
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.particles.engine import ParticleEngine
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture, Particles
from fmog_cli.model.pool import Pool
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.plan import DEFAULT_PARTICLES
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings

WDBC = Path(__file__).parents[2] / "data" / "leaderboard" / "wdbc.csv"
N_ROWS, THREADS = 2000, 2
PAPERS: dict[str, Any] = {"k": 2, "indicators": "independent", "margins": "none"}


def ring(n_columns: int) -> Density:
    """Each edge is a hidden factor, on which the levels of its two columns have loadings."""
    names = tuple(f"c{at:03}" for at in range(n_columns))
    layout, same = Layout.factorial(*[2] * n_columns), np.eye(n_columns)
    loadings = np.kron(same, [[0.5], [0.65]]) + np.kron(np.roll(same, 1, axis=1), [[0.45], [-0.6]])
    covariance = loadings @ loadings.T + 0.15 * np.eye(layout.n_entries)
    pool = Pool(layout, np.tile([-1.5, 1.5], n_columns), covariance)
    indicators = Indicators.independent([np.log([0.4, 0.6])] * n_columns)
    mixture = Mixture(pool, indicators, Particles(DEFAULT_PARTICLES))
    graph = Graph.of(names, zip(names, names[1:] + names[:1], strict=True))
    scaling = Scaling(np.zeros(n_columns), np.ones(n_columns))
    return Density(graph, scaling, np.zeros(n_columns), {names: mixture})


def fitted(rows: Matrix, graph: Graph, **settings: Any) -> Density:
    observations = Rows(Arrows(graph.nodes, (), {}), rows, {})
    return fit_model(observations, graph, resolve(ModelSettings(**settings)), 0, Runtime(THREADS)).density


def gap(density: Density, values: Matrix) -> float:
    ((names, mixture),) = density.components.items()
    rows = density.to_latent(density.errors(values))[0].columns(density.positions(names))
    scores = tree.log_density(mixture.pool, mixture.indicators.log_prior(), rows.lower, THREADS)
    return abs(float(np.mean(scores - ParticleEngine(mixture, DEFAULT_PARTICLES).log_density(rows, THREADS))))


def gain(n_columns: int, **settings: Any) -> tuple[float, float]:
    """Held-out nats a cell over `kind: gaussian` on the same graph, and the seconds that the fit took."""
    planted = ring(n_columns)
    train, test = np.split(sample(planted, 2 * N_ROWS, np.random.default_rng(1)), 2)
    began = perf_counter()
    graph = planted.graph if settings else learn_graph(train, planted.columns, IndependenceSettings()).graph
    density, seconds = fitted(train, graph, **settings), perf_counter() - began
    baseline = log_density(fitted(train, graph, kind="gaussian"), test)
    return float(np.mean(log_density(density, test, THREADS) - baseline)) / n_columns, seconds


def measure() -> Iterator[Figure]:
    planted, wdbc = ring(14), np.genfromtxt(WDBC, delimiter=",", skip_header=1)[:, :14]
    real = fitted(wdbc[::2], Graph.complete(planted.columns), inference="particles", **PAPERS)
    drawn = sample(planted, N_ROWS, np.random.default_rng(1))
    for name, density, values in (("the ring", planted, drawn), ("wdbc", real, wdbc[1::2])):
        yield Figure(
            f"Nats a row from the exact score, 14 columns of {name}", gap(density, values), most=0.05
        )

    to_match = gain(12, inference="exact", **PAPERS)[0]
    yield Figure("Gain of the exact fit at 12 columns", to_match)
    for width in (50, 100):
        for name, settings in (("`k: 2`", PAPERS), ("The default", {})):
            own, seconds = gain(width, **settings)
            yield Figure(f"{name} at {width} columns: share of that gain", own / to_match, least=0.9)
            yield Figure(f"{name} at {width} columns: seconds", seconds)
    yield Figure("Peak megabytes", peak_megabytes(), most=2000)
