"""A real Dask scheduler and workers, on loopback."""

import json
import socket
import sys
from pathlib import Path

import pytest

from fmog_cli.commands import run_tasks
from fmog_cli.experiment import cluster

RUN = "crossval --config c.yaml -o out --scheduler"
LOOPBACK = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"


def after_tasks(monkeypatch, n_tasks, action):
    saved = []

    def save_task(folder, record, real=run_tasks.save_task):
        real(folder, record)
        saved.append(record)
        if len(saved) == n_tasks:
            action()

    monkeypatch.setattr(run_tasks, "save_task", save_task)


@pytest.mark.slow
def test_a_cluster_gives_the_bytes_of_one_job_and_losing_part_of_it_loses_nothing(
    fmog, expected, start, tmp_path_factory, monkeypatch
):
    elsewhere = tmp_path_factory.mktemp("cluster")
    scheduler = start(f"dask scheduler {LOOPBACK} --port 0 --scheduler-file s.json", elsewhere)
    line = f"dask worker --scheduler-file s.json {LOOPBACK} --no-nanny --local-directory . --nthreads"
    workers = [start(f"{line} {threads}", elsewhere) for threads in (1, 2)]
    for worker in workers:
        assert any("Registered to" in line for line in worker.stderr)
    address = json.loads((elsewhere / "s.json").read_text())["address"]

    with monkeypatch.context() as patch:
        after_tasks(patch, 3, workers[0].kill)
        assert "has 2 worker" in fmog(f"{RUN} {address}").stderr
    assert workers[0].wait() < 0
    assert Path("out/scores.csv").read_bytes() == expected

    with monkeypatch.context() as patch:
        patch.setattr(cluster, "build", lambda: "0.0.0")
        assert "Install the same everywhere" in fmog(f"{RUN} {address} --seed 1", 1).stderr

    with monkeypatch.context() as patch:
        after_tasks(patch, 2, scheduler.kill)
        assert "Lost the Dask scheduler" in fmog(f"{RUN} {address} --seed 2", 2).stderr
    assert ", 18 to run" not in fmog(f"{RUN} {address} --seed 2 --dry-run").stdout


@pytest.fixture
def deaf_address():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


def test_a_scheduler_that_does_not_answer_is_refused(fmog, expected, deaf_address, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    assert "Cannot reach a Dask scheduler" in fmog(f"{RUN} {deaf_address}", 2).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("address", ["foo://127.0.0.1:1", "127.0.0.1", "127.0.0.1:port"])
def test_a_malformed_address_is_refused(fmog, expected, address):
    assert "such as tcp://host:8786" in fmog(f"{RUN} {address}", 2).stderr


def test_without_dask_the_extra_is_named(fmog, expected, deaf_address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "fmog-cli[dask]" in fmog(f"{RUN} {deaf_address}", 2).stderr
