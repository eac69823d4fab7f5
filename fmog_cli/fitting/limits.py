"""The refusal of plans that a table, or its graph, puts past a limit."""

from collections.abc import Sequence

from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.choice import MAX_COVARIANCES, Choice, arrange, covariances_at_once
from fmog_cli.fitting.plan import Plan
from fmog_cli.inference.exact import MAX_CONFIGS
from fmog_cli.inference.listed import MAX_LISTED
from fmog_cli.inference.particles import MAX_CELLS
from fmog_cli.model.graph import Graph

MAX_FITTED_ENTRIES = 600


def for_table(plan: Plan, has_blanks: bool, has_regressors: bool) -> Plan:
    """Only `direct` fits blanks and regressors. It reaches the baselines' maxima too, so they turn to it."""
    if plan.algorithm == "direct" or not (has_blanks or has_regressors):
        return plan
    if plan.kind == "fmog":
        what = "blanks" if has_blanks else "covariates or parents"
        raise InputError(
            f"algorithm: {plan.algorithm} takes no {what}. Use algorithm: direct with exact inference."
        )
    return plan.model_copy(update={"algorithm": "direct", "tol": max(plan.tol, 1e-10)})


def check_rows(plan: Plan, columns: Sequence[str], n_rows: int) -> None:
    most = max(map(plan.levels, columns))
    if n_rows < most:
        raise InputError(f"{most} levels cannot be fitted to {n_rows} rows. Use a smaller k, or more rows.")


def check_size(plan: Plan, graph: Graph) -> None:
    """Refuse a plan whose simplest model is past a limit on this graph."""
    for component in plan.graph_of(graph).components():
        check_choice(plan, component, plan.first_choice(component))
        if "lvm" in (plan.kind, plan.init):
            component.cliques()


def check_choice(plan: Plan, graph: Graph, choice: Choice) -> None:
    arrangement = arrange(graph, choice)
    component, layout = arrangement.graph, arrangement.layout
    on_tree = (plan.algorithm == "direct" or plan.init == "lvm") and not choice.particles
    listed = plan.kind == "fmog" and plan.algorithm != "direct" and plan.budget is None
    budget = " Or, for kind: fmog with init: auto, use inference: budgeted."
    particles = " Or, for kind: fmog with init: auto and algorithm: direct, use inference: particles."
    if (plan.algorithm == "direct" or plan.init == "lvm") and len(component.edges) > MAX_COVARIANCES:
        raise InputError(
            f"The {layout.n_vars} connected columns {listing(component.nodes, 4)} have "
            f"{len(component.edges):,} edges, and the limit is {MAX_COVARIANCES:,}. Use fewer columns "
            "(--columns), or a stricter test (--alpha)."
        )
    for applies, count, most, noun, remedy in (
        (listed, layout.n_configs, MAX_LISTED, "configurations", budget),
        (on_tree, layout.n_configs, MAX_CONFIGS, "configurations", particles),
        (on_tree, covariances_at_once(component, layout), MAX_COVARIANCES, "covariances", particles),
        (True, layout.n_entries, MAX_FITTED_ENTRIES, "levels in all", ""),
    ):
        if applies and count > most:
            raise InputError(
                f"The {layout.n_vars} connected columns {listing(component.nodes, 4)} have {count:,} "
                f"{noun}, and the limit is {most:,}. Use fewer columns (--columns) or a smaller k: "
                f"-k 1 for all columns, or k: {{column: 1}} for some.{remedy}"
            )
    if (choice.particles or 0) > (most := MAX_CELLS // layout.n_entries**2):
        raise InputError(
            f"{choice.particles:,} particles for the columns {listing(component.nodes, 4)} would need too "
            f"much memory. Use a budget of at most {most:,}."
        )
