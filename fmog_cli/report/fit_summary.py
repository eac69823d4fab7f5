"""A fit in two lines."""

from fmog_cli.fitting.fit import FittedModel
from fmog_cli.report.wording import counted, printable


def fit_summary(title: str, model: FittedModel) -> str:
    graph, plan, record = model.density.graph, model.plan, model.record
    levels = sorted({plan.levels(column) for column in graph.nodes})
    accepted = (
        "" if record.acceptance_rate is None else f"; {record.acceptance_rate:.0%} of relaxed steps stood"
    )
    bound = "at least " * any(projection.scores_are_bounds for projection in record.projections or ())
    return (
        f"{printable(title)}: {counted(record.n_rows, 'row')}, {counted(len(graph.nodes), 'column')}, "
        f"{counted(len(graph.edges), 'edge')}; {plan.kind} with k = {', '.join(map(str, levels))}, "
        f"by {plan.estimator.upper()} from {counted(plan.starts, 'start')}\n"
        f"  {record.status} after {counted(len(record.trace) - 1, 'iteration')}; "
        f"training log-likelihood {bound}{record.train_loglik:.4f} a row{accepted}"
    )
