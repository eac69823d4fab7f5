import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.fits import ROOT

CONFIG = """
datasets: {t: {path: t.csv}}
folds: {n: 3, repeats: 2}
models:
  gaussian: {}
  gmm: {k: [2, 3], starts: 1, max_iter: 5}
"""


@pytest.fixture
def expected(fmog, frame, once):
    """The scores.csv of one job on c.yaml, which has 18 quick tasks. Its folder is `expected`."""
    Path("c.yaml").write_text(CONFIG)
    kept = once("expected", lambda folder: fmog(f"crossval --config c.yaml -o '{folder}' --jobs 1"))
    shutil.copytree(kept, "expected")
    return Path("expected/scores.csv").read_bytes()


@pytest.fixture
def start(tmp_path):
    """Start `python -m` a command line in a process group of its own, and end it after the test."""
    processes = []

    def start(line, cwd=tmp_path, output=subprocess.PIPE, **environment):
        process = psutil.Popen(
            [sys.executable, "-m", *line.split()],
            cwd=cwd,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
            stdout=output,
            stderr=output,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.communicate()
