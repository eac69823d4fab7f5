"""The Python API."""

from fmog_cli.estimator.graphs import learn_graph
from fmog_cli.estimator.mixture import FactorialMixture, load

__all__ = ["FactorialMixture", "learn_graph", "load"]
