"""A mixed graph's arrows and coefficients, from the entries of a model file."""

from graphlib import CycleError

import numpy as np

from fmog_cli.model.columns.types import Types
from fmog_cli.model.graph import Graph
from fmog_cli.model.regression import Arrows, Regression
from fmog_cli.storage.model_schema import ModelEntries


def regression_of(document: ModelEntries, graph: Graph, types: Types) -> Regression | None:
    given = {column.name: column.coefficients or {} for column in document.columns}
    if not (document.covariates or any(given.values())):
        return None
    sources = types.terms(graph.nodes)
    regressors = {child: given[types.coordinates([child])[0]] for child in graph.nodes}
    parents = {
        child: tuple(dict.fromkeys(sources[t] for t in own if t in sources))
        for child, own in regressors.items()
    }
    arrows = Arrows(
        graph.nodes, document.covariates or (), {child: own for child, own in parents.items() if own}, types
    )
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
