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
