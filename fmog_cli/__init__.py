"""Densities that keep a table's marginal independences: the factorial mixture of Gaussians."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["FactorialMixture", "learn_graph", "load"]

if TYPE_CHECKING:
    from fmog_cli.estimator import FactorialMixture, learn_graph, load
else:

    def __getattr__(name: str) -> object:
        """Import on first use, so that `fmog --help` need not wait for scikit-learn."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("fmog_cli.estimator"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
