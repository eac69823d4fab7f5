import os
import shlex
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings

from fmog_cli.commands.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, fill)` is a folder that `fill(folder)` wrote, such as a costly fit, for all workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def filled(name, fill):
        if not (folder := shared / f"once-{name}").exists():
            fill(draft := tmp_path_factory.mktemp(name))
            with suppress(OSError):  # another worker was quicker
                draft.rename(folder)
        return folder

    return filled


@pytest.fixture
def fmog(tmp_path, monkeypatch):
    """Run a command line in a scratch folder. Any exception other than an exit is raised."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def frame(tmp_path):
    """The table t.csv: a skewed `a` drives `b`, and `c` has two modes and is independent of both."""
    rng = np.random.default_rng(0)
    a = rng.gamma(3.0, size=120)
    columns = {"a": a, "b": 50 + 10 * (a + rng.normal(size=120)), "c": rng.normal(rng.choice([-3, 3], 120))}
    table = pd.DataFrame(columns).round(3)
    table.to_csv(tmp_path / "t.csv", index=False)
    return table
