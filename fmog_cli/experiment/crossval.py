"""Cross-validation: listing the tasks, and running those that are not yet done."""

import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from importlib.metadata import version

from fmog_cli.errors import InputError, refusals_in
from fmog_cli.experiment.folds import Fold
from fmog_cli.experiment.record import FORMAT_VERSION, FoldGraph, FoldRecord, Outcome, RunRecord, TaskRecord
from fmog_cli.experiment.study import Study
from fmog_cli.experiment.tasks import Task, build, find_graph
from fmog_cli.experiment.workers import Workers

MAX_TASKS = 100_000

_PACKAGES = ("fmog-cli", "hyppo", "numba", "numpy", "pandas", "scikit-learn", "scipy")

Graphs = Mapping[Fold, FoldGraph | Exception]


class CrossValidation:
    """A task for each of a study's models on each of the `folds`."""

    def __init__(self, study: Study, folds: Sequence[Fold]) -> None:
        if (n_tasks := len(folds) * len(study.plans)) > MAX_TASKS:
            raise InputError(
                f"{len(folds):,} folds and {len(study.plans):,} models make {n_tasks:,} tasks, and the limit "
                f"is {MAX_TASKS:,}. Use fewer, or split the config."
            )
        for fold in folds:
            fold.training().check()
        self.study, self.folds = study, folds
        self.tasks = {
            (name, fold): Task(fold, name, plan, study.config.seed)
            for name, plan in study.plans.items()
            for fold in folds
        }

    def shard(self, number: int, n_shards: int) -> list[Task]:
        """Every `n_shards`-th task, from the `number`-th. Tasks that differ only in name count as one."""
        distinct: dict[str, Task] = {}
        for task in self.tasks.values():
            distinct.setdefault(task.key, task)
        return list(distinct.values())[number - 1 :: n_shards]

    @cached_property
    def outline(self) -> RunRecord:
        """The record of this run with every task still missing."""
        folds = [
            FoldRecord(
                dataset=fold.dataset.name,
                fold=fold.label,
                n_train=fold.n_train,
                n_test=fold.n_test,
                models={
                    name: Outcome(task=self.tasks[name, fold].key, status="missing")
                    for name in self.study.plans
                },
            )
            for fold in self.folds
        ]
        versions = {package: version(package) for package in _PACKAGES}
        return RunRecord(
            format_version=FORMAT_VERSION,
            config=self.study.resolved_config(),
            versions={"python": platform.python_version(), "build": build()} | versions,
            data_sha256=self.study.file_hashes(),
            folds=tuple(folds),
        )

    def find_graphs(
        self, tasks: Iterable[Task], so_far: RunRecord, workers: Workers, progress: Callable[[], object]
    ) -> Graphs:
        """The graphs of these tasks' folds. A model that is past a limit on one of them is refused."""
        saved = {fold: record.graph for fold, record in zip(self.folds, so_far.folds, strict=True)}
        needed = dict.fromkeys(task.fold for task in tasks)
        graphs: dict[Fold, FoldGraph | Exception] = {fold: old for fold in needed if (old := saved[fold])}
        work = {fold: partial(find_graph, fold) for fold in needed if fold not in graphs}
        for fold, graph in workers.run(work):
            graphs[fold] = graph
            progress()
        for fold in needed:
            graph, training = graphs[fold], fold.training()
            if isinstance(graph, FoldGraph):
                self.study.check_plans(training, fold.graph_of(graph.edges))
            elif isinstance(graph, InputError):
                with refusals_in(training.place):
                    raise graph
        return graphs


def run_tasks(tasks: Sequence[Task], graphs: Graphs, workers: Workers) -> Iterator[tuple[Task, TaskRecord]]:
    """Each task as it ends. A failure is a record like any other, so that the rest go on."""
    threads, work = workers.threads(len(tasks)), {}
    for task in tasks:
        if isinstance(graph := graphs[task.fold], FoldGraph):
            work[task] = partial(task.run, task.fold.graph_of(graph.edges), threads)
        else:
            yield task, _record(task, graph, graph)
    for task, result in workers.run(work):
        yield task, _record(task, graphs[task.fold], result)


def _record(task: Task, graph: FoldGraph | Exception, result: Outcome | Exception) -> TaskRecord:
    if isinstance(result, Exception):
        cause = str(result) or type(result).__name__
        warning = f"The task failed. {cause.rstrip('.')}. Its model has no mean until a rerun finishes it."
        result = Outcome(task=task.key, status="failed", warnings=(warning,))
    learnt = graph if isinstance(graph, FoldGraph) else None
    return TaskRecord(format_version=FORMAT_VERSION, graph=learnt, outcome=result)
