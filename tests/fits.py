"""Short ways to make densities and fits."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fmog_cli.fitting.base import Problem
from fmog_cli.fitting.component import ComponentData
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.fitting.thresholds import fitted_arrows
from fmog_cli.inference import queries
from fmog_cli.model.density import Density, Scaling
from fmog_cli.model.graph import Graph
from fmog_cli.model.indicators import Indicators
from fmog_cli.model.layout import Layout
from fmog_cli.model.mixture import Mixture
from fmog_cli.model.pool import Pool
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.objective.batch import Batch
from fmog_cli.objective.encoding import Encoder
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings

ROOT = Path(__file__).parents[1]
SAMPLES = ROOT / "tests" / "samples"
CHAIN = [("a", "b"), ("b", "c")]


def uci(name, columns):
    return pd.read_csv(ROOT / "data" / f"{name}.csv")[columns.split()].astype(float)


def observed(frame, arrows=None, steps=None):
    return Rows(arrows or Arrows(tuple(frame), (), {}), frame.to_numpy(dtype=float), steps or {})


def auto(frame, edges=None, steps=None, seed=0, arrows=None, **settings):
    """A fit on the given edges, or else on the complete graph. Settings that are left out are chosen."""
    columns = arrows.columns if arrows else list(frame)
    graph = Graph.complete(columns) if edges is None else Graph.of(columns, edges)
    plan = resolve(ModelSettings(**settings))
    return fit_model(observed(frame, arrows, steps), graph, plan, seed, Runtime())


def fit(frame, edges=None, **settings):
    """The same, but what is left out is as in the paper."""
    papers = {"k": 2, "indicators": "independent", "margins": "none"}
    if settings.get("estimator") != "ml" and settings.get("algorithm") != "relaxed":
        papers["prior"] = "experts"
    return auto(frame, edges, **(papers | settings if settings.get("kind", "fmog") == "fmog" else settings))


def problem(graph, layout, rows, floor, prior=None, **more):
    return Problem(graph, layout, Encoder(Batch.of(rows)), floor, prior, 50, 1e-8, Runtime(), **more)


def component(rows, graph=None):
    """The data of a connected component, which by default has all the coordinates."""
    rows = replace(rows, arrows=fitted_arrows(rows))
    return ComponentData(graph or Graph.complete(rows.arrows.coordinates), rows, Graph(rows.columns, ()))


def planted():
    """The chain a <-> b <-> c with two well-parted levels a column, in the columns' own units."""
    covariance = np.diag([1.0, 0.5, 0.6, 1.2, 0.8, 0.4])
    covariance[2:4, 0:2] = [[0.4, -0.2], [-0.5, 0.3]]
    covariance[4:6, 2:4] = [[0.3, 0.5], [-0.2, -0.3]]
    covariance += np.tril(covariance, -1).T
    pool = Pool(Layout.factorial(2, 2, 2), np.array([-2.0, 2.5, -3.0, 2.0, 0.0, 4.0]), covariance)
    indicators = Indicators.independent(list(np.log([[0.3, 0.7], [0.5, 0.5], [0.6, 0.4]])))
    scaling = Scaling(np.zeros(3), np.ones(3))
    return Density(Graph.of("abc", CHAIN), scaling, np.zeros(3), {("a", "b", "c"): Mixture(pool, indicators)})


def draw(density, n_rows, seed=0):
    return pd.DataFrame(queries.sample(density, n_rows, np.random.default_rng(seed)), columns=density.columns)
