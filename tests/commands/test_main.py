"""What the command line makes of a machine that gives out, and of a terminal."""

import os
import re

import numpy as np
import pytest
from joblib import Parallel, delayed

GAUSSIAN = "--jobs 1 --set models.fmog.kind=gaussian"


def exhaust(*_):
    np.empty(2**59)


def kill_a_worker(*_):
    Parallel(2)(delayed(os._exit)(9) for _ in range(2))


@pytest.mark.parametrize(("failure", "message"), [(exhaust, "Out of memory"), (kill_a_worker, "worker died")])
def test_no_memory_and_a_dead_worker_give_one_line(fmog, frame, monkeypatch, failure, message):
    monkeypatch.setattr("fmog_cli.pipeline.whole_table.fit_model", failure)
    (line,) = fmog(f"fit t.csv -o m.json --quiet {GAUSSIAN}", 1).output.splitlines()
    assert message in line
    assert "fewer --jobs" in line


def test_estimates_have_a_few_digits_on_a_terminal_and_all_in_a_pipe(fmog, frame, monkeypatch):
    frame.assign(b=1e4 * frame.b).to_csv("t.csv", index=False)
    fmog(f"fit t.csv -o m.json {GAUSSIAN} --columns b --covariates a")
    slope = np.polyfit(frame.a, 1e4 * frame.b, 1)[0]
    assert re.search(
        rf"coefficient,b,a,{slope // 1:.0f}\.\d{{8}}", fmog("estimates m.json t.csv --jobs 1").stdout
    )
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)
    lines = [line.split() for line in fmog("estimates m.json t.csv --jobs 1").stdout.splitlines()]
    (line,) = (line for line in lines if line[0] == "coefficient")
    assert (line[3], line[-1]) == (f"{slope:.0f}", "<0.001")
