"""Make an environment, and run the linter, the type checker, the import-layer check and the tests.

--quick leaves out the tests that are marked slow. Other arguments are passed to pytest.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from environment import prepare, run

prepare(".[dev]")
os.environ |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}  # a core a worker
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process that a test starts would parse the package
run("ruff", "check", ".")
run("ruff", "format", "--check", ".")
with ThreadPoolExecutor(1) as other_core:
    compiling = other_core.submit(run, "python", "scripts/compile_kernels.py")
    run("mypy")
    run("lint-imports", "--no-cache")
    compiling.result()

tier = ["-m", "not slow"] if "--quick" in sys.argv else []
arguments = [argument for argument in sys.argv[1:] if argument != "--quick"]
run("pytest", "-q", "-rfEs", "-n", "2", "--dist", "worksteal", *tier, *arguments)
