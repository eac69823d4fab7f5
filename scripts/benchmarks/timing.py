"""Clocks and gauges."""

import os
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, process_time

from threadpoolctl import threadpool_limits

FMOG = str(Path(sys.executable).with_name("fmog"))
WINE = str(Path(__file__).resolve().parents[2] / "data" / "wine.csv")

_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e6 / 1024


def best_seconds(
    *tasks: Callable[[], object], rounds: int = 5, clock: Callable[[], float] = perf_counter
) -> list[float]:
    """Each task's shortest time over rounds in which they take turns."""
    best = [float("inf")] * len(tasks)
    for _ in range(rounds):
        for index, task in enumerate(tasks):
            began = clock()
            task()
            best[index] = min(best[index], clock() - began)
    return best


def cpu_seconds(*tasks: Callable[[], object], rounds: int = 5) -> list[float]:
    """`best_seconds` of the processor's time, with BLAS on one thread."""
    with threadpool_limits(1):
        return best_seconds(*tasks, rounds=rounds, clock=process_time)


def peak_megabytes() -> float:
    """The most that this process has had resident."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _PER_MEGABYTE


def run(folder: str, *command: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of a command. A child's peak starts from its parent's."""
    began = perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return perf_counter() - began, usage.ru_maxrss / _PER_MEGABYTE


def fit_wine(folder: str) -> None:
    """Write m.json: six columns of two levels each, with no margins."""
    columns = "malic_acid,ash,alcalinity,magnesium,total_phenols,flavanoids"
    model = "models.fmog={k: 2, indicators: independent, margins: none, starts: 1}"
    run(
        folder,
        FMOG,
        "fit",
        WINE,
        "--columns",
        columns,
        "--types",
        "continuous",
        "--set",
        model,
        "-o",
        "m.json",
        "--quiet",
    )
