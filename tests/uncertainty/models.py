"""Short ways to fit a mixed graph and to get its estimates."""

from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.checks import checked_arrows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import ModelSettings
from fmog_cli.uncertainty.estimates import Request, estimates

PAPERS = {"k": 2, "indicators": "independent", "margins": "none", "estimator": "ml"}


def fitted(frame, parents, edges=(), types=None, **settings):
    """A model of the keys of `parents`, Gaussian unless there are settings, and its training rows."""
    arrows = checked_arrows(list(parents), [], parents, Types(types or {}))
    rows = Rows(arrows, frame[list(arrows.inputs)].to_numpy(float), {})
    plan = resolve(ModelSettings(**settings or {"kind": "gaussian"}))
    return fit_model(rows, Graph.of(arrows.columns, edges), plan, 0, Runtime()), rows


def table(model, rows, **request):
    return estimates(model, rows, Request(**request)).table.set_index(["kind", "a", "b"])
