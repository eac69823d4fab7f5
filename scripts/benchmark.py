"""Measure fmog beside its peers, and fail if it misses a target.

Run it on an idle machine, with the Python of an environment that has fmog.
"""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module

from benchmarks.results import table

SECTIONS = ["tree", "blanks", "answers", "graph", "startup", "reading", "streaming", "particles", "fits"]


def run(section: str) -> list[str]:
    """Print a section's figures, and return those that miss their targets."""
    module = import_module(f"benchmarks.{section}")
    print(f"\n{section}: {module.__doc__.splitlines()[0]}", flush=True)
    figures = list(module.measure())
    print(table(figures), end="", flush=True)
    return [f"{section}: {figure.name}" for figure in figures if figure.missed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; all if none")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {min(unknown)}; choose from {', '.join(SECTIONS)}")

    # Each section gets a new process, so its peak memory is its own and OpenBLAS picks its best kernel.
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has its bytecode, as the peers do
    missed = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor:
        for section in arguments.sections or SECTIONS:
            missed += executor.submit(run, section).result()
    if missed:
        sys.exit("\n  ".join(["\nMissed:", *missed]))


if __name__ == "__main__":
    main()
