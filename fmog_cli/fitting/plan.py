"""Settings resolved into a plan, and the refusal of plans that are undefined or too large."""

from collections.abc import Sequence
from typing import Literal

from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.priors import ExpertsPrior
from fmog_cli.fitting.settings import AlgorithmName, Estimator, Init, Kind, ModelSettings
from fmog_cli.inference.exact import MAX_CONFIGS, MAX_ENTRIES
from fmog_cli.inference.listed import MAX_LISTED
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.schema import Schema

DEFAULT_LEVELS = 2
DEFAULT_BUDGET = 64
DEFAULT_MAX_ITER = 5000
MAX_COVARIANCES = 5000  # the preconditioner is a dense matrix over them

_OF_BASELINE = {"lvm": ("direct",), "gaussian": ("icf", "direct"), "gmm": (None,)}


class Plan(Schema):
    """Every choice that a fit makes. The plain mixture has EM of its own, and so no `algorithm`."""

    kind: Kind
    k: int | dict[str, int]
    estimator: Estimator
    prior: ExpertsPrior | None = None
    algorithm: AlgorithmName | None = None
    inference: Literal["exact", "budgeted"] = "exact"
    budget: int | None = None
    init: Init
    starts: int
    max_iter: int
    tol: float

    def levels(self, column: str) -> int:
        return self.k if isinstance(self.k, int) else self.k.get(column, DEFAULT_LEVELS)

    def graph_of(self, given: Graph) -> Graph:
        """The graph that the fitted density obeys."""
        return Graph.complete(given.nodes) if self.kind == "gmm" else given

    def parts(self, given: Graph) -> list[tuple[Graph, Layout]]:
        """The connected components, which are fitted apart, each with its columns in the tree's order."""
        parts = []
        for component in self.graph_of(given).components():
            # Columns with one level come first, where the tree has not yet branched.
            names = sorted(component.nodes, key=lambda name: (self.levels(name) > 1, name))
            levels = [self.levels(name) for name in names]
            layout = Layout((len(names),), (levels[0],)) if self.kind == "gmm" else Layout.factorial(*levels)
            parts.append((component.subgraph(names), layout))
        return parts


def resolve(settings: ModelSettings) -> Plan:
    """Fill in what was left out, and refuse a combination that has no meaning."""
    kind, budgeted = settings.kind, settings.inference == "budgeted"
    algorithm = settings.algorithm or _default_algorithm(settings)
    estimator = settings.estimator or ("map" if kind == "fmog" and algorithm != "relaxed" else "ml")
    _refuse_conflicts(settings, algorithm, estimator)
    return Plan(
        kind=kind,
        k=1 if kind == "gaussian" else settings.k or DEFAULT_LEVELS,
        estimator=estimator,
        prior=settings.prior or ExpertsPrior() if estimator == "map" else None,
        algorithm=algorithm,
        inference="budgeted" if budgeted else "exact",
        budget=settings.budget or DEFAULT_BUDGET if budgeted else None,
        init=settings.init or "auto",
        starts=settings.starts or (1 if kind == "gaussian" else 2),
        max_iter=settings.max_iter or (200 if kind == "fmog" and algorithm != "direct" else DEFAULT_MAX_ITER),
        tol=settings.tol or (1e-14 if (kind, algorithm) == ("gaussian", "icf") else 1e-8),
    )


def _default_algorithm(settings: ModelSettings) -> AlgorithmName | None:
    if settings.kind == "gmm":
        return None
    return "icf" if settings.kind == "gaussian" or settings.inference == "budgeted" else "direct"


def _refuse_conflicts(settings: ModelSettings, algorithm: AlgorithmName | None, estimator: Estimator) -> None:
    kind, budgeted = settings.kind, settings.inference == "budgeted"
    baseline = kind != "fmog"
    conflicts = {
        f"kind: {kind} is a maximum likelihood baseline. Use estimator: ml, or kind: fmog.": (
            baseline and estimator == "map"
        ),
        "The closed form of algorithm: relaxed is for estimator: ml. For MAP, use algorithm: icf.": (
            algorithm == "relaxed" and (estimator == "map" or settings.prior is not None)
        ),
        "Maximum likelihood takes no prior. Remove prior, or use kind: fmog with estimator: map.": (
            estimator == "ml" and settings.prior is not None
        ),
        "Only kind: fmog can start from the latent variable model. Remove init.": (
            baseline and settings.init == "lvm"
        ),
        "kind: gaussian has one level. Remove k, or use kind: fmog.": (
            kind == "gaussian" and settings.k not in (None, 1)
        ),
        "kind: gmm has one indicator for all columns. Give k as one number.": (
            kind == "gmm" and isinstance(settings.k, dict)
        ),
        "A baseline's inference is exact. Remove inference, or use kind: fmog.": baseline and budgeted,
        f"kind: {kind} is not fitted by algorithm: {algorithm}. Remove algorithm, or use kind: fmog.": (
            baseline and algorithm not in _OF_BASELINE[kind]
        ),
        "inference: budgeted is a bound for EM. Use algorithm: icf or relaxed, or inference: exact.": (
            budgeted and algorithm not in ("icf", "relaxed")
        ),
        "Only inference: budgeted takes a budget. Set that, or remove budget.": (
            not budgeted and settings.budget is not None
        ),
    }
    for message, found in conflicts.items():
        if found:
            raise InputError(message)


def check_rows(plan: Plan, columns: Sequence[str], n_rows: int) -> None:
    most = max(map(plan.levels, columns))
    if n_rows < most:
        raise InputError(f"{most} levels cannot be fitted to {n_rows} rows. Use a smaller k, or more rows.")


def check_size(plan: Plan, graph: Graph) -> None:
    """Refuse a plan that is past a limit on this graph."""
    on_tree = plan.algorithm == "direct" or plan.init == "lvm"
    listed = plan.kind == "fmog" and plan.algorithm != "direct" and plan.budget is None
    for component, layout in plan.parts(graph):
        n_covariances = sum(plan.levels(a) * plan.levels(b) for a, b in component.edges)
        for applies, count, most, noun in (
            (listed, layout.n_configs, MAX_LISTED, "configurations"),
            (on_tree, layout.n_configs, MAX_CONFIGS, "configurations"),
            (on_tree, n_covariances, MAX_COVARIANCES, "covariances"),
            (True, layout.n_entries, MAX_ENTRIES, "levels in all"),
        ):
            if applies and count > most:
                budget = " Or, for kind: fmog, use inference: budgeted with init: auto." * (
                    most != MAX_ENTRIES
                )
                raise InputError(
                    f"The {layout.n_vars} connected columns {listing(component.nodes, 4)} have {count:,} "
                    f"{noun}, and the limit is {most:,}. Use fewer columns (--columns) or a smaller k: "
                    f"-k 1 for all columns, or k: {{column: 1}} for some.{budget}"
                )
        if "lvm" in (plan.kind, plan.init):
            component.cliques()
