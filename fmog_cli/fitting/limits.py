"""The refusal of plans that a table, or its graph, puts past a limit."""

from collections.abc import Sequence

from fmog_cli.errors import InputError, listing
from fmog_cli.fitting.plan import Plan
from fmog_cli.inference.exact import MAX_CONFIGS
from fmog_cli.inference.listed import MAX_LISTED
from fmog_cli.model.graph import Graph
from fmog_cli.model.layout import Layout

MAX_FITTED_ENTRIES = 600
MAX_COVARIANCES = 5000  # the preconditioner is a dense matrix over them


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
    for component, layout in plan.parts(graph):
        check_layout(plan, component, layout)
        if "lvm" in (plan.kind, plan.init):
            component.cliques()


def check_layout(plan: Plan, component: Graph, layout: Layout) -> None:
    on_tree = plan.algorithm == "direct" or plan.init == "lvm"
    listed = plan.kind == "fmog" and plan.algorithm != "direct" and plan.budget is None
    budget = " Or, for kind: fmog, use inference: budgeted with init: auto."
    for applies, count, most, noun, remedy in (
        (listed, layout.n_configs, MAX_LISTED, "configurations", budget),
        (on_tree, layout.n_configs, MAX_CONFIGS, "configurations", budget),
        (on_tree, covariances_at_once(component, layout), MAX_COVARIANCES, "covariances", budget),
        (True, layout.n_entries, MAX_FITTED_ENTRIES, "levels in all", ""),
    ):
        if applies and count > most:
            raise InputError(
                f"The {layout.n_vars} connected columns {listing(component.nodes, 4)} have {count:,} "
                f"{noun}, and the limit is {most:,}. Use fewer columns (--columns) or a smaller k: "
                f"-k 1 for all columns, or k: {{column: 1}} for some.{remedy}"
            )


def covariances_at_once(component: Graph, layout: Layout) -> int:
    """Those on edges, with a leading clique at one of its levels."""
    levels = [1 if layout.sizes[0] > 1 else layout.levels[0], *layout.levels[1:]]
    block = dict(zip(component.nodes, layout.block.tolist(), strict=True))
    return sum(
        levels[block[a]] * (1 if block[a] == block[b] else levels[block[b]]) for a, b in component.edges
    )
