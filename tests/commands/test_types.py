"""Columns of every type, through the commands."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fmog_cli import FactorialMixture
from fmog_cli.storage.model_file import load_model
from tests.typed_rows import typed_frame

GAUSSIAN = "--set models.fmog.kind=gaussian --jobs 1"
KINDS = ["'=ant", "bee", "cow"]


def read(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture(scope="module")
def fitted():
    return FactorialMixture(kind="gaussian", types="auto").fit(typed_frame())


@pytest.fixture
def table(tmp_path, fitted):
    fitted.save(tmp_path / "m.json")
    typed_frame().to_csv(tmp_path / "t.csv", index=False)
    return typed_frame()


def test_fit_says_what_it_decided_and_gives_pythons_model(fmog, table, fitted):
    notes = fmog(f"fit t.csv -o own.json {GAUSSIAN}").stderr
    assert "continuous: size, rain (from 0); nominal: kind (3 categories), big (2 categories)" in notes
    assert "integer: visits (from 0)" in notes
    np.testing.assert_allclose(read(fmog("score own.json t.csv")).log_density, fitted.score_samples(table))


def test_with_types_continuous_only_text_that_is_asked_for_is_categorical(fmog, table):
    assert "left out kind (text" in fmog(f"fit t.csv --types continuous -o own.json {GAUSSIAN}").stderr
    assert not load_model(Path("own.json")).density.types.by_name
    fmog(f"fit t.csv --types continuous --columns kind,visits -o own.json {GAUSSIAN}")
    assert list(load_model(Path("own.json")).density.types.by_name) == ["kind"]


def test_a_text_covariate_gives_each_category_its_mean(fmog, table):
    fmog(f"fit t.csv --columns size --covariates kind -o own.json {GAUSSIAN}")
    means = read(fmog("predict own.json t.csv --target size")).size_mean
    np.testing.assert_allclose(means, table.groupby("kind")["size"].transform("mean"), atol=1e-4)


def test_class_probabilities_are_the_shares_of_the_rows_scores(fmog, table):
    rows = table.iloc[[0, 0, 0]].assign(kind=["=ant", "bee", "cow"])
    rows.to_csv("rows.csv", index=False)
    chances = np.exp(read(fmog("score m.json rows.csv")).log_density)
    found = read(fmog("predict m.json rows.csv --target kind"))
    assert list(found) == ["kind_mode", "kind_p_=ant", "kind_p_bee", "kind_p_cow"]
    np.testing.assert_allclose(found.iloc[0, 1:].astype(float), chances / chances.sum())
    assert found.kind_mode[0] == KINDS[chances.argmax()]


def test_numbered_categories_also_have_the_five_summaries(fmog, table):
    table.assign(grade=table.visits.clip(1, 3) * 10).to_csv("t.csv", index=False)
    fmog(f"fit t.csv --columns size,grade -o own.json {GAUSSIAN}")
    found = read(fmog("predict own.json t.csv --target grade"))
    assert " ".join(found).replace("grade_", "") == "mean sd q05 q50 q95 mode p_10 p_20 p_30"
    np.testing.assert_allclose(found.grade_mean, found.iloc[:, -3:] @ [10, 20, 30])


def test_cells_have_two_sided_p_values_in_any_model(fmog, table):
    fmog(f"fit t.csv --columns size -o own.json {GAUSSIAN}")
    z = (table["size"] - table["size"].mean()) / table["size"].std(ddof=0)
    found = read(fmog("score own.json t.csv --cells"))
    assert list(found) == ["log_density", "size_p"]
    np.testing.assert_allclose(found.size_p, 2 * norm.sf(abs(z)), atol=1e-6)


def test_the_odd_cell_has_the_least_p_value(fmog, table):
    Path("rows.csv").write_text("size,kind,big,visits,rain\n1.5,=ant,True,7,\n")
    found = read(fmog("score m.json rows.csv --cells")).iloc[0, 1:]
    assert found.idxmin() == "kind_p"
    assert found.isna().tolist() == [False] * 4 + [True]


def test_a_new_category_scores_as_half_a_row(fmog, table):
    table.iloc[[0, 0]].assign(kind=["dog", None]).to_csv("rows.csv", index=False)
    result = fmog("score m.json rows.csv")
    new, blank = read(result).log_density
    assert new - blank == pytest.approx(np.log(0.5 / 200))
    assert "kind (1, such as 'dog')" in result.stderr


def test_fills_are_written_as_the_columns_own_cells(fmog, table):
    Path("rows.csv").write_text("size,kind,big,visits,rain\n-2,,,,0\n2,dog,,,1\n")
    low, high = (line.split(",") for line in fmog("impute m.json rows.csv").stdout.splitlines()[1:])
    assert (low[:3], high[:3]) == (["-2", "'=ant", "False"], ["2", "dog", "True"])
    assert 0 <= int(low[3]) < int(high[3])


def test_draws_make_numbered_copies_that_differ_only_at_blanks(fmog, table, monkeypatch):
    monkeypatch.setattr("fmog_cli.tables.csv.parsing.BLOCK_SIZE", 2000)
    table.assign(rain=table.rain.mask(table.index % 2 == 0)).to_csv("t.csv", index=False)
    found = read(fmog("impute m.json t.csv --draws 3"))
    assert list(found) == ["imputation", *table]
    assert found.imputation.tolist() == np.repeat([1, 2, 3], 200).tolist()
    rain = found.rain.to_numpy().reshape(3, 200)
    assert (rain[:, 1::2] == table.rain[1::2].to_numpy()).all()
    assert rain.min() == 0
    assert (rain[0] != rain[1]).sum() > 30


def test_samples_are_possible_and_follow_what_is_given(fmog, table):
    rows = read(fmog("sample m.json -n 2000"))
    assert (set(rows.kind), rows.big.dtype, rows.visits.dtype) == (set(KINDS), bool, np.int64)
    assert rows.visits.min() == rows.rain.min() == 0
    assert (rows.rain == 0).mean() == pytest.approx((table.rain == 0).mean(), abs=0.05)

    ants = read(fmog("sample m.json -n 500 --given kind==ant"))
    assert set(ants.kind) == {"'=ant"}
    assert ants["size"].mean() == pytest.approx(rows["size"][rows.kind == "'=ant"].mean(), abs=0.15)

    Path("rows.csv").write_text("size,kind\n-3,\n3,\n,dog\n")
    found = read(fmog("sample m.json --given-table rows.csv"))
    assert (found.big.tolist()[:2], found.kind[2]) == ([False, True], "dog")
    assert found["size"].tolist()[:2] == [-3, 3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learn-graph t.csv --types kind=text", "Unknown type 'text'"),
        ("learn-graph t.csv --types kin=nominal", "Did you mean 'kind'"),
        (
            "learn-graph t.csv --types size=integer",
            "line 2: The value 0.1257 in column 'size' is not a whole",
        ),
        ("learn-graph t.csv --types size=nominal", "categories, and the limit is 100"),
        (
            "learn-graph t.csv --set 'datasets.t.types.size={type: continuous, lower: 0}'",
            "outside its bounds",
        ),
        ("crossval t.csv --set models.lvm.k=2 -o run", "model 'lvm': kind: lvm takes no categ"),
        ("sample m.json -n 1 --given kind=cw", "no category 'cw' in 'kind'. Did you mean 'cow'"),
        ("sample m.json", "Missing option '-n'"),
        ("impute m.json t.csv --draws 2 --fill mean", "would all be the same"),
        ("impute m.json t.csv --draws 0", "1 to 1000"),
    ],
)
def test_bad_input_is_refused(fmog, table, line, message):
    assert message in fmog(line, 2).stderr


def test_the_default_baselines_take_types(fmog, table):
    result = fmog("crossval t.csv --folds 2 --dry-run")
    assert "takes the place of the lvm" in result.stderr
    assert {line.split()[1] for line in result.stdout.splitlines()[1:9]} == {"fmog", "gaussian", "gmm", "lcm"}


def crossval(fmog, flags, folder):
    fmog(f"crossval {flags} -o {folder} --jobs 1")
    return pd.read_csv(f"{folder}/scores.csv")


def test_only_points_are_z_scored_and_the_record_repeats_the_run(fmog, table):
    table.assign(fold=table.index % 2).to_csv("t.csv", index=False)
    flags = "t.csv --set 'models={gaussian: {}}' --set folds.column=fold"
    scores = crossval(fmog, flags, "run")
    test, sd = table[::2], table[["size", "rain"]][1::2].std(ddof=0)
    shift = np.log(sd["size"]) + np.log(sd.rain) * (test.rain > 0).mean()
    assert scores.test_loglik[0] - scores.test_loglik_raw[0] == pytest.approx(shift)

    Path("again.yaml").write_text(json.dumps(json.loads(Path("run/run.json").read_text())["config"]))
    assert "2 already done, 0 to run" in fmog("crossval --config again.yaml -o run").stderr


def test_a_category_that_one_fold_alone_has_scores_as_half_a_row(fmog, table):
    table.assign(rare=table.index == 0, fold=table.index % 2).to_csv("t.csv", index=False)
    flags = "t.csv --set 'models={gaussian: {}}' --set folds.column=fold"
    plain, rare = (crossval(fmog, f"{flags} --columns {own}", own) for own in ("size", "size,rare"))
    assert rare.test_loglik[0] - plain.test_loglik[0] == pytest.approx(np.log(0.5 / 100) / 100, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "cell"),
    [("rain", -1.5), ("visits", 2.5), ("visits", -3), ("size", 9), ("grade", 1.5), ("kind", "bat")],
)
def test_test_rows_have_no_say_in_a_folds_types(fmog, table, name, cell):
    table = table.assign(grade=table.visits.clip(0, 8), fold=table.index % 2).drop(columns="big")
    table.to_csv("t.csv", index=False)
    flags = "t.csv --test pearson --set 'models={gaussian: {}}' --set folds.column=fold"
    clean = crossval(fmog, flags, "clean")
    table.assign(**{name: table[name].mask(table.index % 20 == 0, cell)}).to_csv("t.csv", index=False)
    changed = crossval(fmog, flags, "changed")
    assert changed.train_loglik[0] == clean.train_loglik[0]
    assert changed.test_loglik[0] < clean.test_loglik[0]
    assert changed.train_loglik[1] != clean.train_loglik[1]


def test_a_fold_scores_as_a_fit_to_its_training_rows_and_warns_of_its_own_types(fmog, table):
    table = table.assign(grade=table.visits.clip(0, 8), fold=table.index % 2)
    table.loc[0, ["rain", "grade"]] = -1.5, 9
    table.to_csv("t.csv", index=False)
    flags = "t.csv --jobs 1 --set 'models={gaussian: {}}' --set folds.column=fold"
    assert (
        "have rain as continuous (from 0), grade as ordinal (9 categories)"
        in fmog(f"crossval {flags} -o run").stderr
    )
    train, test = (table[start::2].drop(columns="fold") for start in (1, 0))
    model = FactorialMixture(kind="gaussian", types="auto").fit(train)
    with pytest.warns(UserWarning, match="unlike any"):
        assert pd.read_csv("run/scores.csv").test_loglik_raw[0] == pytest.approx(model.score(test))

    named = "--types rain=continuous,grade=integer"
    assert "Unlike the whole table" not in fmog(f"crossval {flags} {named} -o named").stderr


@pytest.mark.parametrize("dose", [6, 0, 2.5, -40, 1e4])
def test_a_new_number_in_an_ordinal_parent_acts_by_its_value(fmog, dose):
    rng = np.random.default_rng(0)
    doses = np.append(dose, rng.integers(1, 6, 199))
    table = pd.DataFrame(
        {"dose": doses, "y": 2 * doses + rng.normal(0, 0.1, 200), "fold": np.arange(200) % 2}
    )
    table.to_csv("t.csv", index=False)
    train, test = (table[start::2].drop(columns="fold") for start in (1, 0))
    model = FactorialMixture(kind="gaussian", types={"y": "continuous"}, parents={"y": ["dose"]}).fit(train)
    model.save("m.json")
    predicted = read(fmog("predict m.json t.csv --target y")).y_mean
    slope, intercept = np.polyfit(doses[1:], predicted[1:], 1)
    assert slope == pytest.approx(2, abs=0.03)
    assert predicted[0] == pytest.approx(intercept + slope * dose, rel=1e-6)
    assert read(fmog("sample m.json -n 1 --given-table t.csv")).dose[0] == dose

    flags = "t.csv --types y=continuous --set 'datasets.t.parents={y: [dose]}' --set folds.column=fold"
    scores = crossval(fmog, f"{flags} --set 'models={{gaussian: {{}}}}'", "run")
    with pytest.warns(UserWarning, match="acts by its value"):
        assert scores.test_loglik_raw[0] == pytest.approx(model.score(test))


def test_a_runs_config_repeats_it_when_a_parent_is_not_modelled(fmog, table):
    flags = "t.csv --columns size,rain --set 'datasets.t.parents={size: [visits]}' --folds 2"
    first = crossval(fmog, f"{flags} --set 'models={{gaussian: {{}}}}'", "run")
    Path("again.yaml").write_text(json.dumps(json.loads(Path("run/run.json").read_text())["config"]))
    pd.testing.assert_frame_equal(crossval(fmog, "--config again.yaml", "again"), first)


def test_the_lvm_stays_if_every_column_is_named_continuous(fmog, table):
    flags = "t.csv --columns size,rain --types size=continuous,rain=continuous --folds 2 --jobs 1"
    assert "lvm" in fmog(f"crossval {flags} --dry-run").stdout


def test_the_graphs_options_reach_its_file(fmog, table):
    fmog("learn-graph t.csv --columns size,visits,rain --test pearson --joint --stability 4 -o g.json")
    fmog("learn-graph t.csv --set graph.file=g.json -o again.json")
    saved = json.loads(Path("g.json").read_text())
    assert [test["stability"] for test in saved["tests"]] == [1, 1, 1]
    assert '"pearson"' in Path("g.json").read_text()
    assert json.loads(Path("again.json").read_text()) == saved
