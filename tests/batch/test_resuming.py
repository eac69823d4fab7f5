import errno
import os
from pathlib import Path

import pandas as pd
import pytest

from fmog_cli.commands import run_output
from fmog_cli.experiment import tasks
from fmog_cli.pipeline import whole_table

RUN = "crossval --config c.yaml --jobs 1 -o"


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_rerun_runs_nothing_and_changes_nothing(fmog, expected, frame):
    fmog(f"{RUN} run")
    before = files("run")
    assert "18 already done, 0 to run" in fmog(f"{RUN} run").stderr
    assert files("run") == before
    frame.assign(note="x").to_csv("t.csv", sep=";", decimal=",", index=False)
    assert " 0 to run" in fmog(f"{RUN} expected").stderr


def test_a_change_makes_pending_just_the_tasks_that_it_touches(fmog, expected):
    for change, n_pending in {
        "--set models.gmm.k=[2,4]": 6,
        "--set models.gmm.tol=1e-3": 12,
        "--set folds.repeats=3": 9,
        "--set datasets.t.steps.a=0.5": 18,
        "--seed 1": 18,
        "--alpha 0.01": 18,
        "--columns a,b": 18,
    }.items():
        assert fmog(f"{RUN} expected --dry-run {change}").stdout.endswith(f", {n_pending} to run.\n")


def test_another_version_or_one_changed_value_redoes_every_task(fmog, expected, frame, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "build", lambda: "99")
        assert ", 18 to run" in fmog(f"{RUN} expected --dry-run").stdout
    frame.loc[7, "c"] += 0.001
    frame.to_csv("t.csv", index=False)
    assert "18 to run" in fmog(f"{RUN} expected").stderr
    assert Path("expected/scores.csv").read_bytes() != expected


def test_a_damaged_or_misnamed_task_file_is_redone(fmog, expected):
    first, second, third, *_ = Path("expected/tasks").iterdir()
    first.write_text(first.read_text()[:50])
    second.write_text(third.read_text())
    assert "16 already done, 2 to run" in fmog(f"{RUN} expected").stderr
    assert Path("expected/scores.csv").read_bytes() == expected


def test_a_failed_task_is_recorded_and_tried_again(fmog, expected, monkeypatch):
    def fit_model(rows, graph, plan, *rest, real=whole_table.fit_model):
        return {}["oops"] if plan.k == 3 else real(rows, graph, plan, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(whole_table, "fit_model", fit_model)
        assert "6 failed, so their models have no mean" in fmog(f"{RUN} out", 1).stdout
    assert "gmm k=3 on fold 1, 2, 3, 4, 5, 6): The task failed. 'oops'" in fmog("report out", 1).stderr
    assert "6 to run" in fmog(f"{RUN} out").stderr
    assert Path("out/scores.csv").read_bytes() == expected


def test_a_graph_that_fails_fails_its_folds_tasks(fmog, expected, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr("fmog_cli.structure.learning.learn_graph", exhausted)
    assert "The task failed. MemoryError" in fmog(f"{RUN} out", 1).stderr
    assert set(pd.read_csv("out/scores.csv").status) == {"failed"}


def test_a_full_disk_is_named_and_keeps_the_finished_tasks(fmog, expected, monkeypatch):
    def fsync(_descriptor):
        if len(list(Path("out").glob("tasks/*.json"))) == 5:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left on device. Free some space" in fmog(f"{RUN} out", 2).stderr
    assert [path.suffix for path in files("out")] == [".json"] * 6
    assert "5 already done" in fmog(f"{RUN} out").stderr
    assert Path("out/scores.csv").read_bytes() == expected


def test_the_users_files_are_neither_deleted_nor_replaced(fmog, expected):
    Path("out/tasks").mkdir(parents=True)
    for name in ("notes.txt", "tasks/mine.json", "scores.csv"):
        Path("out", name).write_text("mine")
    assert "scores.csv is not from a run" in fmog(f"{RUN} out", 2).stderr
    Path("out/scores.csv").rename("out/old.csv")
    mine = files("out")
    fmog(f"{RUN} out")
    assert mine.items() <= files("out").items()


def test_report_names_what_is_missing_and_gives_no_mean_for_it(fmog, expected):
    assert fmog(f"{RUN} out --shard 2/18").stdout == ""
    result = fmog("report out", 1)
    assert "t (gaussian on fold 1, 3, 4, 5, 6; gmm k=2 on fold 1," in result.stderr
    assert "17 missing" in result.stdout
    assert "| mean |  |  |  |" in Path("out/table.md").read_text()
    assert Path("out/scores.csv").read_text().splitlines()[1] == "t,gaussian,1,80,40,,missing,,,"


def test_a_slow_shard_leaves_no_older_tables(fmog, expected, monkeypatch):
    def save_scores(folder, run, real=run_output.save_scores):
        monkeypatch.setattr(run_output, "save_scores", real)
        fmog(f"{RUN} out --shard 2/2")
        real(folder, run)

    monkeypatch.setattr(run_output, "save_scores", save_scores)
    fmog(f"{RUN} out --shard 1/2")
    assert Path("out/scores.csv").read_bytes() == expected


@pytest.mark.parametrize("shard", ["0/3", "4/3", "3", "1/0", "a/b"])
def test_a_bad_shard_is_refused(fmog, shard):
    assert "I from 1 to N" in fmog(f"crossval t.csv -o out --shard {shard}", 2).stderr


def test_a_dry_run_lists_sizes_and_writes_nothing(fmog, frame):
    result = fmog(
        "crossval t.csv -o out --dry-run --shard 1/5 --set graph.edges=[[a,b]] --set models.lvm.k=3"
    )
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[0] == "dataset model fold n_train n_test columns edges configurations state"
    assert lines[2] == "t lvm 1 96 24 3 1 12 pending"
    assert lines[-1] == "4 tasks, 4 to run."
    assert not Path("out").exists()


def test_a_log_has_a_plain_line_for_each_task(fmog, expected):
    log = fmog(f"{RUN} out --shard 1/6").stderr
    assert "\n[1/3] t, fold 1, gaussian: converged in " in log
    assert "\n[3/3] t, fold 1, gmm k=3: " in log
    assert not {"\r", "\x1b"} & set(log)
    assert "[1/3]" not in fmog(f"{RUN} out --shard 2/6 --quiet").stderr


def test_too_many_tasks_are_refused(fmog, frame):
    line = f"crossval t.csv -o out --set folds.repeats=400 --set 'models.gmm.k={[*range(1, 60)]}'"
    assert "124,000 tasks, and the limit is 100,000" in fmog(line, 2).stderr
