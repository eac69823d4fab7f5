import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

GAUSSIAN = "--set 'models={fmog: {kind: gaussian}}'"


@pytest.fixture
def table(tmp_path):
    """x and the flag drive `a` and `b`, with independent errors. `c` is `a` plus noise that it scales."""
    rng = np.random.default_rng(0)
    (x, a, b, c), flag = rng.normal(size=(4, 300)), rng.integers(2, size=300)
    table = pd.DataFrame({"x": x, "flag": flag, "a": 2 * x + a, "b": 3 * flag - x + b})
    table["c"] = table.a + c * np.exp(a / 2)
    table.to_csv(tmp_path / "t.csv", index=False)
    return table


def test_the_graph_is_learnt_on_residuals(fmog, table):
    assert "1 edge among 1 pair" in fmog("learn-graph t.csv --columns a,b").stdout
    assert "0 edges among 1 pair" in fmog("learn-graph t.csv --columns a,b --covariates x,flag").stdout


def test_a_learnt_edge_beside_an_arrow_is_dropped_with_a_warning(fmog, table):
    mixed = f"t.csv --covariates x,flag --set 'datasets.t.parents={{c: [a]}}' {GAUSSIAN}"
    assert "dropped" in fmog(f"learn-graph {mixed}").stdout
    assert "Dropped a <-> c" in fmog(f"fit {mixed} -o m.json").stderr
    assert "Dropped a <-> c" in fmog(f"crossval {mixed} --folds 2 --jobs 1 -o run").stderr
    model = json.loads(Path("m.json").read_text())
    assert [column["name"] for column in model["columns"]] == ["a", "b", "c"]
    assert {"a", "c"} not in [{edge["a"], edge["b"]} for edge in model["edges"]]
    assert model["columns"][1]["coefficients"] == pytest.approx({"x": -1, "flag": 3}, abs=0.25)


def test_held_out_scores_are_of_the_columns_given_the_covariates_and_skip_blanks(fmog, table):
    table.loc[:29, "b"], table["half"] = np.nan, np.arange(300) % 2
    table.to_csv("t.csv", index=False)
    fmog(f"crossval t.csv --columns b --covariates flag --set folds.column=half {GAUSSIAN} --jobs 1 -o run")
    train, test = (rows.dropna() for _, rows in reversed(list(table.groupby("half"))))
    means = train.groupby("flag").b.mean()
    scores = norm.logpdf(test.b, test.flag.map(means), (train.b - train.flag.map(means)).std(ddof=0))
    first = pd.read_csv("run/scores.csv").iloc[0]
    assert first.test_loglik_raw == pytest.approx(scores.mean(), abs=1e-4)
    assert first.test_loglik == pytest.approx((scores + np.log(train.b.std(ddof=0))).mean(), abs=1e-4)


REFUSED = {
    "--set 'datasets.t.parents={c: [a], a: [b], b: [c]}'": "form a cycle",
    "--set 'datasets.t.parents={c: [c]}'": "cycle, c -> c",
    "--set 'datasets.t.parents={c: [a]}' --set 'graph.edges=[[c, a]]'": "the coefficient of a -> c",
    "--set 'datasets.t.parents={flag: [c]}' --columns a,c": "'flag' has parents, but is not",
    "--set 'datasets.t.parents={c: [x]}' --covariates x": "'x' is a covariate",
    "--columns a,x --covariates x": "'x' is named twice",
    "--covariates y": "no column 'y'",
    "--covariates x --set models.fmog.algorithm=icf": "takes no covariates or parents. Use algorithm: direct",
}


@pytest.mark.parametrize("flags", REFUSED)
def test_what_is_not_defined_is_refused_by_name(fmog, table, flags):
    assert REFUSED[flags] in fmog(f"fit t.csv -o m.json {flags}", 2).stderr
    assert not Path("m.json").exists()


def test_a_blank_covariate_is_refused_with_its_line_and_a_blank_parent_is_not(fmog, table):
    table.assign(x=table.x.mask(table.index == 4)).to_csv("t.csv", index=False)
    message = fmog("fit t.csv -o m.json --covariates x", 2).stderr
    assert "t.csv, line 6" in message
    assert "covariate 'x' is unknown" in message
    assert "delete the row, or else fit again with the column modelled, as a parent" in message
    fmog(f"fit t.csv -o m.json --columns x,a --set 'datasets.t.parents={{a: [x]}}' {GAUSSIAN}")
    assert json.loads(Path("m.json").read_text())["fit"]["n_rows"] == 300
