"""Real processes: side by side, signalled and killed."""

import os
import random
import signal
import threading
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from threadpoolctl import threadpool_info

from fmog_cli.experiment.workers import LokyProcess, local_workers
from tests.fits import SAMPLES

RUN = "crossval --config c.yaml -o out"

pytestmark = pytest.mark.slow
needs_signals = pytest.mark.skipif(os.name != "posix", reason="needs signals and process groups")


def saved():
    return {path: path.stat().st_mtime_ns for path in Path("out").glob("tasks/*.json")}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def have_ended(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


def test_two_shards_at_once_give_the_bytes_of_one_job(fmog, expected, start):
    shards = [start(f"fmog_cli {RUN} --jobs 1 --shard {number}/2") for number in (1, 2)]
    assert all("9 tasks: 0 already done" in shard.communicate()[1] for shard in shards)
    assert [shard.returncode for shard in shards] == [0, 0]
    assert Path("out/scores.csv").read_bytes() == expected
    assert "missing" not in fmog("report out").output


def test_a_run_killed_at_random_moments_repeats_no_task_and_leaves_no_worker(fmog, expected, start):
    rng, finished = random.Random(0), {}
    for flags in ("--jobs 1 --shard 1/2", "--jobs 2"):  # however late the first is killed, tasks are left
        run, target = start(f"fmog_cli {RUN} {flags}"), len(finished) + rng.randint(1, 3)
        wait_for(lambda target=target: len(saved()) >= target)
        time.sleep(rng.uniform(0, 0.01))
        workers = run.children()
        run.kill()
        wait_for(partial(have_ended, [run, *workers]))
        assert finished.items() < saved().items()
        finished = saved()

    assert f"{len(finished)} already done" in fmog(f"{RUN} --jobs 1").stderr
    assert finished.items() <= saved().items()
    assert Path("out/scores.csv").read_bytes() == expected


@needs_signals
@pytest.mark.parametrize(
    ("send", "number", "jobs"), [("killpg", signal.SIGINT, 2), ("kill", signal.SIGTERM, 1)]
)
def test_a_signal_stops_long_tasks_and_keeps_the_finished(expected, start, send, number, jobs):
    run = start(f"fmog_cli {RUN} --jobs {jobs} --set models.gmm.starts=1000 --set models.gmm.max_iter=5000")
    wait_for(lambda: len(saved()) >= 6)
    workers = run.children()
    getattr(os, send)(run.pid, number)
    log = run.communicate(timeout=30)[1]
    assert run.returncode == 128 + number
    assert log.endswith("the same command goes on from there.\n")
    assert "Traceback" not in log
    wait_for(partial(have_ended, workers))
    assert len(saved()) == 6


@needs_signals
@pytest.mark.parametrize(
    "line", ["fit pipe -o m.json", "learn-graph pipe", f"score {SAMPLES}/model-v1.json pipe"]
)
def test_ctrl_c_ends_any_command_with_130(fmog, start, line):
    os.mkfifo("pipe")
    run = start(f"fmog_cli {line} --jobs 1")
    with Path("pipe").open("w"):  # which opens once the command is waiting for its table
        run.send_signal(signal.SIGINT)
        assert (run.communicate(timeout=30), run.returncode) == (("", "Stopped.\n"), 130)


def test_workers_have_one_thread_and_one_that_dies_takes_only_its_own_work(monkeypatch):
    for library in ("OMP", "OPENBLAS"):
        monkeypatch.setenv(f"{library}_NUM_THREADS", "2")
    with local_workers(cores=2, n_tasks=9) as workers:
        work = {"dies": partial(os._exit, 9), "raises": partial(int, "x"), "pools": threadpool_info}
        results = dict(workers.run(work | {number: partial(abs, -number) for number in range(6)}))
        assert (workers.threads(9), workers.threads(1)) == (1, 2)
        assert dict(workers.run({"a": int, "b": int})) == {"a": 0, "b": 0}
    assert "died" in str(results["dies"])
    assert isinstance(results["raises"], ValueError)
    assert {pool["num_threads"] for pool in results["pools"]} == {1}
    assert [results[number] for number in range(6)] == [*range(6)]


@needs_signals
def test_workers_ignore_ctrl_c_from_their_start_and_need_no_thread_that_could_race_the_exit(monkeypatch):
    def start(process, real=LokyProcess.start):
        real(process)
        os.kill(process.pid, signal.SIGINT)

    monkeypatch.setattr(LokyProcess, "start", start)
    threads = set(threading.enumerate())
    with local_workers(cores=2, n_tasks=2) as workers:
        assert dict(workers.run({"a": int, "b": int})) == {"a": 0, "b": 0}
        assert set(threading.enumerate()) <= threads


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_default_is_the_cores_that_the_job_may_use(fmog, expected, monkeypatch):
    asked, allowed = [], os.sched_getaffinity(0)
    monkeypatch.setattr(
        "fmog_cli.commands.run_tasks.local_workers",
        lambda *sizes: asked.append(sizes) or local_workers(*sizes),
    )
    os.sched_setaffinity(0, {min(allowed)})
    try:
        fmog(f"{RUN} --shard 1/6")
    finally:
        os.sched_setaffinity(0, allowed)
    assert asked == [(1, 3)]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_under_the_log_and_the_table_loses_no_work(expected, start):
    with Path("/dev/full").open("w") as full:
        assert start(f"fmog_cli {RUN} --jobs 1", output=full).wait() == 2
    assert Path("out/scores.csv").read_bytes() == expected
