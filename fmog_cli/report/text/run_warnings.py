"""A run's warnings, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Container, Iterator

from fmog_cli.experiment.record import RunRecord

_MISSING = (
    "Missing. Until it has run, its model has no mean. Wait for the other shards, or run the same "
    "`fmog crossval` again."
)


def run_warnings(run: RunRecord, shard: Container[str] | None = None) -> Iterator[tuple[str, str]]:
    """Each warning once for a dataset, after the models and folds that gave it."""
    sources: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for fold, model, outcome in run.outcomes():
        if shard is None or outcome.task in shard:
            of_graph = fold.graph.warnings if fold.graph else ()
            for warning in [_MISSING] if outcome.status == "missing" else of_graph + outcome.warnings:
                sources[fold.dataset, warning][model].append(fold.fold)
    for (dataset, warning), models in sources.items():
        where = "; ".join(f"{model} on fold {', '.join(folds)}" for model, folds in models.items())
        yield f"{dataset} ({where})", warning
