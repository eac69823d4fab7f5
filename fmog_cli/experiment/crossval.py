"""Cross-validation: every fold's graph, and then every model on every fold, in parallel."""

import platform
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import version
from time import perf_counter
from typing import Any, TypeVar

from joblib import Parallel, delayed, parallel_config

from fmog_cli.experiment import tasks
from fmog_cli.experiment.folds import make_folds
from fmog_cli.experiment.record import FORMAT_VERSION, FoldRecord, RunRecord
from fmog_cli.experiment.study import Study

_PACKAGES = ("fmog-cli", "hyppo", "numba", "numpy", "pandas", "scikit-learn", "scipy")

Key = TypeVar("Key")
Result = TypeVar("Result")
Watch = Callable[
    [Iterable[Any], int, str], Iterable[Any]
]  # passes on results, given their number and a title


def cross_validate(study: Study, jobs: int, watch: Watch) -> RunRecord:
    """Run on at most `jobs` cores. No model is fitted until all are known to be within the limits."""
    began, config = perf_counter(), study.config
    folds = [fold for dataset in study.datasets for fold in make_folds(dataset, config.folds, config.seed)]
    for fold in folds:
        fold.training().check()

    n_fits = len(folds) * len(study.plans)
    workers = min(jobs, n_fits)
    graphs = _run(
        {at: partial(tasks.find_graph, fold) for at, fold in enumerate(folds)}, workers, watch, "graphs"
    )
    for at, fold in enumerate(folds):
        study.check_plans(fold.training(), graphs[at][0])

    fits = {
        (at, name): partial(tasks.fit_and_score, fold, graphs[at][0], plan, config.seed, jobs // workers)
        for name, plan in study.plans.items()
        for at, fold in enumerate(folds)
    }
    outcomes = _run(fits, workers, watch, "fits")

    records = [
        FoldRecord(
            dataset=fold.dataset.name,
            fold=fold.label,
            n_train=len(fold.dataset.values) - len(fold.test_rows),
            n_test=len(fold.test_rows),
            edges=graphs[at][0].edges,
            graph_seconds=graphs[at][1],
            models={name: outcomes[at, name] for name in study.plans},
        )
        for at, fold in enumerate(folds)
    ]
    return RunRecord(
        format_version=FORMAT_VERSION,
        config=study.resolved_config(),
        versions={"python": platform.python_version()} | {package: version(package) for package in _PACKAGES},
        data_sha256={dataset.name: dataset.sha256 for dataset in study.datasets},
        seconds=perf_counter() - began,
        folds=tuple(records),
    )


def _run(
    work: Mapping[Key, Callable[[], Result]], workers: int, watch: Watch, title: str
) -> dict[Key, Result]:
    with parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(workers, batch_size=1, return_as="generator_unordered")
        return dict(watch(parallel(delayed(_keyed)(*item) for item in work.items()), len(work), title))


def _keyed(key: Key, task: Callable[[], Result]) -> tuple[Key, Result]:
    return key, task()
