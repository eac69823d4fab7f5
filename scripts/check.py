"""Make an environment, and run the linter, the type checker, the import-layer check and the tests.

Arguments are passed to pytest.
"""

import sys

from environment import prepare, run

prepare(".[dev]")
run("ruff", "check", ".")
run("ruff", "format", "--check", ".")
run("mypy")
run("lint-imports", "--no-cache")
run("pytest", "-q", "-rfEs", "-n", "2", "--dist", "loadfile", *sys.argv[1:])
