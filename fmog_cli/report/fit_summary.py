"""A fit in two lines."""

from fmog_cli.fitting.fit import FittedModel
from fmog_cli.report.wording import counted, printable


def fit_summary(title: str, model: FittedModel) -> str:
    graph, plan, record = model.density.graph, model.plan, model.record
    levels = sorted({plan.levels(column) for column in graph.nodes})
    return (
        f"{printable(title)}: {counted(record.n_rows, 'row')}, {counted(len(graph.nodes), 'column')}, "
        f"{counted(len(graph.edges), 'edge')}; {plan.kind} with k = {', '.join(map(str, levels))}, "
        f"by {plan.estimator.upper()} from {counted(plan.starts, 'start')}\n"
        f"  {record.status} after {counted(len(record.trace) - 1, 'iteration')}; "
        f"training log-likelihood {record.train_loglik:.4f} a row"
    )
