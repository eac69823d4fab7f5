"""Settings resolved into a plan, and the refusal of plans that are undefined or too large."""

from collections.abc import Sequence

from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.priors import ExpertsPrior
from fmog_cli.fitting.settings import AlgorithmName, Estimator, Init, Kind, ModelSettings
from fmog_cli.inference.exact import MAX_CONFIGS, MAX_ENTRIES
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout
from fmog_cli.schema import Schema

DEFAULT_LEVELS = 2
MAX_COVARIANCES = 5000  # the preconditioner is a dense matrix over them


class Plan(Schema):
    """Every choice that a fit makes. The plain mixture has EM of its own, and so no `algorithm`."""

    kind: Kind
    k: int | dict[str, int]
    estimator: Estimator
    prior: ExpertsPrior | None = None
    algorithm: AlgorithmName | None = None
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
    kind = settings.kind
    estimator = settings.estimator or ("map" if kind == "fmog" else "ml")
    conflicts = {
        f"kind: {kind} is a maximum likelihood baseline. Use estimator: ml, or kind: fmog.": (
            kind != "fmog" and estimator == "map"
        ),
        "Maximum likelihood takes no prior. Remove prior, or use kind: fmog with estimator: map.": (
            estimator == "ml" and settings.prior is not None
        ),
        "Only kind: fmog can start from the latent variable model. Remove init.": (
            kind != "fmog" and settings.init == "lvm"
        ),
        "kind: gaussian has one level. Remove k, or use kind: fmog.": (
            kind == "gaussian" and settings.k not in (None, 1)
        ),
        "kind: gmm has one indicator for all columns. Give k as one number.": (
            kind == "gmm" and isinstance(settings.k, dict)
        ),
    }
    for message, found in conflicts.items():
        if found:
            raise InputError(message)

    return Plan(
        kind=kind,
        k=1 if kind == "gaussian" else settings.k or DEFAULT_LEVELS,
        estimator=estimator,
        prior=settings.prior or ExpertsPrior() if estimator == "map" else None,
        algorithm=None if kind == "gmm" else settings.algorithm or "direct",
        init=settings.init or "auto",
        starts=settings.starts or (1 if kind == "gaussian" else 2),
        max_iter=settings.max_iter or 5000,
        tol=settings.tol or 1e-8,
    )


def check_rows(plan: Plan, columns: Sequence[str], n_rows: int) -> None:
    most = max(map(plan.levels, columns))
    if n_rows < most:
        raise InputError(f"{most} levels cannot be fitted to {n_rows} rows. Use a smaller k, or more rows.")


def check_size(plan: Plan, graph: Graph) -> None:
    """Refuse a plan that is past a limit on this graph."""
    for component, layout in plan.parts(graph):
        n_covariances = sum(plan.levels(a) * plan.levels(b) for a, b in component.edges)
        for count, most, noun in (
            (layout.n_configs, MAX_CONFIGS, "configurations"),
            (layout.n_entries, MAX_ENTRIES, "levels in all"),
            (0 if plan.kind == "gmm" else n_covariances, MAX_COVARIANCES, "covariances"),
        ):
            if count > most:
                raise InputError(
                    f"The {layout.n_vars} connected columns {listing(component.nodes, 4)} have {count:,} "
                    f"{noun}, and the limit is {most:,}. Use fewer columns (--columns) or a smaller k: "
                    "-k 1 for all columns, or k: {column: 1} for some."
                )
        if "lvm" in (plan.kind, plan.init):
            component.cliques()
