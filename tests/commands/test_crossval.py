import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from fmog_cli.pipeline import whole_table
from tests.fits import SAMPLES

HEADER = "dataset,model,fold,n_train,n_test,n_edges,status,train_loglik,test_loglik,test_loglik_raw"
CHEAP = (
    "--set 'models={fmog: {k: 2, indicators: independent, margins: none, estimator: ml, starts: 1, "
    "tol: 1e-3}, lvm: {starts: 1, tol: 1e-3}, gaussian: , gmm: {starts: 1}}' --types continuous"
)
BY_COLUMN = f"--jobs 1 --set folds.column=fold {CHEAP}"


@pytest.fixture
def folded(frame, tmp_path):
    table = frame.assign(fold=np.arange(len(frame)) % 3)
    table.to_csv(tmp_path / "t.csv", index=False)
    return table


def scores(folder):
    return pd.read_csv(f"{folder}/scores.csv")


@pytest.mark.slow
def test_any_number_of_jobs_gives_the_same_bytes_and_so_does_the_recorded_config(fmog, frame):
    fmog(f"crossval t.csv -o one --jobs 1 {CHEAP} --set folds.n=2 --set folds.repeats=2")
    Path("again.yaml").write_text(json.dumps(json.loads(Path("one/run.json").read_text())["config"]))
    fmog("crossval --config again.yaml -o two --jobs 2")
    for name in ("scores.csv", "table.md", "table.tex"):
        assert Path("one", name).read_bytes() == Path("two", name).read_bytes()

    found = scores("one")
    assert ",".join(found) == HEADER
    assert list(found.model) == list(np.repeat(["fmog", "lvm", "gaussian", "gmm"], 4))
    assert list(found.fold) == [1, 2, 3, 4] * 4
    assert found.test_loglik.nunique() == 16


def test_scores_are_on_the_training_folds_scale(fmog, folded):
    fmog(
        f"crossval t.csv -o out {BY_COLUMN} --set models={{gaussian:}} --set graph.edges=[[a,b],[b,c],[a,c]]"
    )
    for row in scores("out").itertuples():
        train, test = (
            folded[keep].drop(columns="fold") for keep in (folded.fold != row.fold, folded.fold == row.fold)
        )
        normal, log_scale = (
            multivariate_normal(train.mean(), train.cov(ddof=0)),
            np.log(train.std(ddof=0)).sum(),
        )
        assert (row.n_train, row.n_test, row.n_edges) == (80, 40, 3)
        assert row.test_loglik_raw == pytest.approx(normal.logpdf(test).mean(), abs=1e-3)
        assert row.test_loglik == pytest.approx(row.test_loglik_raw + log_scale, abs=1e-12)
        assert row.train_loglik == pytest.approx(normal.logpdf(train).mean() + log_scale, abs=1e-6)


def test_test_rows_change_nothing_that_is_learnt(fmog, folded):
    fmog(f"crossval t.csv -o clean {BY_COLUMN}")
    folded.loc[folded.fold == 0, "c"] = 1000 * folded.a
    folded.to_csv("t.csv", index=False)
    fmog(f"crossval t.csv -o changed {BY_COLUMN}")

    clean, changed = scores("clean"), scores("changed")
    own, learnt = clean.fold == 0, ["n_edges", "status", "train_loglik"]
    assert clean.loc[own, learnt].equals(changed.loc[own, learnt])
    assert (changed.test_loglik[own] < clean.test_loglik[own] - 100).all()
    assert (changed.n_edges[~own] > clean.n_edges[~own]).all()


def test_a_column_that_is_constant_in_one_training_fold_is_refused(fmog, folded):
    folded.assign(c=folded.c.where(folded.fold == 1, 0.1)).to_csv("t.csv", index=False)
    assert (
        "training rows of fold 1: column 'c' is constant"
        in fmog(f"crossval t.csv -o out {BY_COLUMN}", 2).stderr
    )
    assert not Path("out").exists()


def test_a_graph_learnt_beforehand_gets_a_warning(fmog, frame):
    fmog("learn-graph t.csv -o g.json")
    assert (
        "optimistic" in fmog("crossval t.csv -o out --jobs 1 --graph g.json --set models={gaussian:}").stderr
    )


def test_a_failed_task_keeps_the_others_and_gives_status_1(fmog, folded, monkeypatch):
    def fit_model(rows, graph, plan, *rest, real=whole_table.fit_model):
        if plan.kind == "gmm" and rows.values[0, 0] != folded.a[0]:
            raise np.linalg.LinAlgError("no eigenvalues")
        return real(rows, graph, plan, *rest)

    monkeypatch.setattr(whole_table, "fit_model", fit_model)
    result = fmog(f"crossval t.csv -o out {BY_COLUMN}", 1)
    assert "t (gmm on fold 0): The task failed. no eigenvalues" in result.stderr
    assert scores("out").status.value_counts().to_dict() == {"converged": 11, "failed": 1}
    mean_row = next(
        line for line in Path("out/table.md").read_text().splitlines() if line.startswith("| mean")
    )
    assert mean_row.endswith("|  |")


@pytest.mark.parametrize("source", ["run.json", "tasks"])
def test_a_run_folder_of_format_1_is_rebuilt_whole(fmog, source):
    frozen = SAMPLES / "run-v1"
    shutil.copytree(frozen, "run", ignore=shutil.ignore_patterns("*.csv", "table.*"))
    if source == "run.json":
        shutil.rmtree("run/tasks")
    else:
        run = json.loads(Path("run/run.json").read_text())
        for fold in run["folds"]:
            fold["graph"] = None
            fold["models"] = {
                m: {"task": own["task"], "status": "missing"} for m, own in fold["models"].items()
            }
        Path("run/run.json").write_text(json.dumps(run))
    assert "4 of 4 fits converged" in fmog("report run").stdout
    assert Path("run/scores.csv").read_bytes() == (frozen / "scores.csv").read_bytes()


def test_a_wide_table_is_compared_without_the_lvm_unless_it_is_asked_for(fmog):
    rng = np.random.default_rng(0)
    pd.DataFrame(rng.normal(size=(60, 1)) + rng.normal(size=(60, 24)) / 2).add_prefix("x").to_csv(
        "w.csv", index=False
    )
    result = fmog("crossval w.csv --folds 2 -k auto --dry-run")
    assert "Left out the lvm" in result.stderr
    assert "6 tasks" in result.stdout
    assert "model 'lvm'" in fmog("crossval w.csv --folds 2 --dry-run --set models.lvm.k=2", 2).stderr


def test_set_can_add_a_second_table(fmog, frame):
    assert (
        "16 tasks"
        in fmog(
            "crossval t.csv --folds 2 --dry-run --set datasets.u.path=t.csv --set datasets.u.exclude=[c]"
        ).stdout
    )


def test_the_lvm_is_a_baseline_unless_the_table_has_counts_or_categories(fmog, frame):
    assert " lvm " in fmog("crossval t.csv --folds 2 --dry-run").stdout  # though a and b are never negative
    frame.round().to_csv("t.csv", index=False)
    assert " lvm " not in fmog("crossval t.csv --folds 2 --dry-run").stdout
    assert " lvm " in fmog("crossval t.csv --folds 2 --dry-run --types continuous").stdout


def test_an_old_runs_results_are_not_replaced_by_those_of_other_columns(fmog, frame):
    line = "crossval t.csv -o out --folds 2 --jobs 1 --set 'models={gaussian: {}}'"
    frame.assign(flag=frame.index % 2).to_csv("t.csv", index=False)
    fmog(f"{line} --types continuous --columns a,b,c")
    run, before = json.loads(Path("out/run.json").read_text()), Path("out/scores.csv").read_text()
    del run["config"]["datasets"]["t"]["types"]
    Path("out/run.json").write_text(json.dumps(run | {"versions": {"build": "0.1.0+0"}}))
    for flags in ("", "--types continuous", "--columns a,b,c"):
        assert "add --types continuous --columns a,b,c" in fmog(f"{line} {flags}", 2).stderr
    fmog(f"{line} --types continuous --columns a,b,c")
    assert Path("out/scores.csv").read_text() == before


def test_the_scores_of_frequencies_are_those_of_the_expanded_table(fmog, frame):
    line, n = "--folds 2 --jobs 1 --set 'models={gaussian: {}}'", 1 + frame.index % 3
    frame.assign(n=n).to_csv("t.csv", index=False)
    table = fmog(f"crossval t.csv --frequencies n -o counted {line}").stdout
    for text in (table, *(Path("counted", name).read_text() for name in ("table.md", "report.html"))):
        assert "t: rows are weighted by the frequencies in n, in the fits and the scores." in text
    frame.loc[frame.index.repeat(n)].to_csv("t.csv", index=False)
    assert "weighted" not in fmog(f"crossval t.csv --copies keep -o expanded {line}").stdout
    pd.testing.assert_frame_equal(scores("counted"), scores("expanded"))


def test_the_papers_methods_take_positive_measurements_and_name_the_flag_for_counts(fmog, frame):
    line = "fit t.csv -o m.json --set 'models.fmog={kind: lvm, starts: 1, tol: 1e-3}'"
    fmog(line)
    frame.round().to_csv("t.csv", index=False)
    assert "--types continuous" in fmog(line, 2).stderr
