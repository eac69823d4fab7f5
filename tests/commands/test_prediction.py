from dataclasses import replace
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli.inference.prediction import impute, predict
from fmog_cli.inference.queries import log_density, sample
from fmog_cli.storage.model_file import load_model, save_model
from fmog_cli.tables.csv import parsing
from tests import oracles
from tests.fits import SAMPLES

pytestmark = pytest.mark.usefixtures("table")


def read(result):
    return pd.read_csv(StringIO(result.stdout))


@pytest.fixture
def density(tmp_path):
    """m.json: coupled indicators and margins, with x as a covariate and d as the parent of c."""
    density = oracles.random_density(np.random.default_rng(0), "coupled", "ab", {"c": ("d",)})
    save_model(tmp_path / "m.json", replace(load_model(SAMPLES / "model-v1.json"), density=density))
    return density


@pytest.fixture
def table(density, tmp_path):
    """t.csv: the model's columns backwards, with blanks, beside a column of text."""
    rng = np.random.default_rng(1)
    values = sample(density, 300, rng, np.array([np.nan] * 4 + [2.0])).round(3)
    values[:, :3] = oracles.with_blanks(values[:, :3], 0.2, rng)
    frame = pd.DataFrame(values, columns=density.inputs)
    frame.iloc[:, ::-1].assign(code="007").to_csv(tmp_path / "t.csv", index=False)
    return frame


def test_scores_integrate_blanks_out(fmog, density, table):
    found = read(fmog("score m.json t.csv")).log_density
    np.testing.assert_allclose(found, log_density(density, table.to_numpy()), rtol=1e-10)


def test_impute_fills_the_blanks_and_leaves_the_rest_as_typed(fmog, density, table):
    fmog("impute m.json t.csv -o filled.csv")
    before, after = (pd.read_csv(name, dtype=str) for name in ("t.csv", "filled.csv"))
    assert after.mask(before.isna()).equals(before)
    np.testing.assert_allclose(
        after[list(table)].astype(float), impute(density, table.to_numpy()), rtol=1e-10
    )


def test_impute_notes_the_blanks_that_it_cannot_fill(fmog, table):
    assert "Blanks remain" not in fmog("impute m.json t.csv").stderr
    table.assign(extra=table.x.mask(table.index < 7)).to_csv("t.csv", index=False)
    assert "does not have: extra (7)." in fmog("impute m.json t.csv").stderr


@pytest.mark.parametrize("block_size", [parsing.BLOCK_SIZE, 2000])
def test_draws_are_seeded_and_spread_as_predicted_about_the_median(fmog, table, monkeypatch, block_size):
    monkeypatch.setattr(parsing, "BLOCK_SIZE", block_size)
    row = table.dropna().head(1).assign(a=np.nan)
    pd.concat([row] * 400).to_csv("t.csv", index=False)
    predicted = read(fmog("predict m.json t.csv --target a")).iloc[0]
    assert read(fmog("impute m.json t.csv --fill median")).a[0] == pytest.approx(predicted.a_q50)
    first, again, other = (
        read(fmog(f"impute m.json t.csv --fill draw --seed {seed}")).a for seed in (1, 1, 2)
    )
    assert first.equals(again)
    assert first.is_unique
    assert not first.isin(other).any()
    assert first.between(predicted.a_q05, predicted.a_q95).mean() == pytest.approx(0.9, abs=0.05)


def test_quantiles_are_named_by_their_percentages(fmog, density, table):
    found = read(fmog("predict m.json t.csv --target a --quantiles 0.025,0.975,.07,0.5 --quantiles 1e-3"))
    assert list(found) == [f"a_{part}" for part in ("mean", "sd", "q02.5", "q97.5", "q07", "q50", "q00.1")]
    expected = predict(density, table.to_numpy(), ["a"], [0.025, 0.975, 0.07, 0.5, 0.001]).quantiles[:, 0]
    np.testing.assert_allclose(found.iloc[:, 2:], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("line", "method", "broken"),
    [
        ("score m.json t.csv", "density.Scaling.log_jacobian", lambda _, rows: np.full(len(rows), np.nan)),
        *(
            (line, "margin.Margin.undo", lambda _, z: z * np.nan)
            for line in (
                "impute m.json t.csv --fill draw",
                "predict m.json t.csv --target a,b",
                "sample m.json -n 2 --given x=1",
            )
        ),
    ],
)
def test_an_answer_that_is_not_a_number_is_never_written(fmog, monkeypatch, line, method, broken):
    monkeypatch.setattr(f"fmog_cli.model.{method}", broken)
    result = fmog(line, 2)
    assert "answer is not a number" in result.stderr
    assert result.stdout == ""


def test_predict_ignores_the_targets_own_columns(fmog, density, table):
    result = fmog("predict m.json t.csv --target C,a")
    assert list(read(result)) == [
        f"{name}_{part}" for name in "ca" for part in ("mean", "sd", "q05", "q50", "q95")
    ]
    found = predict(density, table.to_numpy(), ["c", "a"])
    expected = np.column_stack([found.mean[:, 1], found.sd[:, 1], found.quantiles[:, 1]])
    np.testing.assert_allclose(read(result).iloc[:, 5:], expected, rtol=1e-9)

    table.drop(columns="a").assign(c="text").to_csv("other.csv", index=False)
    assert fmog("predict m.json other.csv --target c --target a").stdout == result.stdout


def test_predict_says_when_it_simulates(fmog, table):
    table.head(3).to_csv("t.csv", index=False)
    assert "draws" not in fmog("predict m.json t.csv --target c,d").stderr
    curved = oracles.random_density(np.random.default_rng(0), "coupled", "d", {"c": ("d",)})
    save_model(Path("m.json"), replace(load_model(Path("m.json")), density=curved))
    assert "draws" not in fmog("predict m.json t.csv --target c").stderr
    assert "(rows: 3)" in fmog("predict m.json t.csv --target c,d").stderr


@pytest.mark.parametrize(
    "line",
    [
        "score m.json t.csv",
        "impute m.json t.csv",
        "predict m.json t.csv --target b",
    ],
)
def test_chunks_change_no_answer_and_a_late_refusal_names_its_line(fmog, monkeypatch, line):
    whole = read(fmog(line))
    monkeypatch.setattr(parsing, "BLOCK_SIZE", 2000)
    pd.testing.assert_frame_equal(read(fmog(line)), whole, rtol=1e-9)

    Path("t.csv").write_text(Path("t.csv").read_text() + ",1,1,1,1,007\n1e200,1,1,1,1,007\n")
    late = "303: The covariate 'x' is too large" if "predict" in line else "302: The covariate 'x' is unknown"
    assert f"t.csv, line {late}" in fmog(f"{line} -o out.csv", 2).stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("blanked", [[3, 7], range(300)])
def test_a_row_with_a_blank_covariate_gets_a_blank_prediction(fmog, blanked):
    expected, table = read(fmog("predict m.json t.csv --target b")), pd.read_csv("t.csv", dtype=str)
    table.loc[blanked, "x"] = None
    table.to_csv("t.csv", index=False)
    result = fmog("predict m.json t.csv --target b")
    assert f"no prediction (rows: {len(blanked)})" in result.stderr
    expected.loc[blanked, expected.columns.str.startswith("b_")] = np.nan
    pd.testing.assert_frame_equal(read(result), expected, rtol=1e-9)


def test_samples_agree_with_what_is_given(fmog, density):
    result = fmog("sample m.json -n 7 --given 'x=2, b = -1.5' --given d=1e1")
    expected = sample(density, 7, np.random.default_rng(0), np.array([np.nan, -1.5, np.nan, 10, 2]))
    assert list(read(result)) == list(density.inputs)
    np.testing.assert_allclose(read(result), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict m.json t.csv", "fitted with no target. Name the columns to predict with --target"),
        ("predict m.json t.csv --target aa", "'aa' is not a column of the model. Did you mean 'a'?"),
        ("predict m.json t.csv --target ''", "'' is not a column"),
        ("predict m.json t.csv --target a,A", "names 'A' twice"),
        ("predict m.json t.csv --target x", "'x' is a covariate"),
        ("predict m.json less.csv --target a", "no column 'b'"),
        ("predict m.json t.csv --target a --quantiles 2.5", "Write 2.5% as 0.025"),
        ("predict m.json t.csv --target a --quantiles 0", "not between 0 and 1"),
        ("predict m.json t.csv --target a --quantiles nan", "not between 0 and 1"),
        ("predict m.json t.csv --target a --quantiles .1,0.10", "twice"),
        ("predict m.json t.csv --target a --quantiles 5%", "expected numbers"),
        ("impute m.json less.csv", "no column 'b'"),
        ("impute m.json t.csv -o t.csv", "is an input"),
        ("impute t.csv t.csv", "not a valid model file"),
        ("sample m.json -n 1", "--given: The covariate 'x' is unknown"),
        ("sample m.json -n 1 --given x=1,a=1e300,b=1,d=1e300", "too far"),
        ("sample m.json -n 1 --given x=1,x=2", "twice"),
        *(
            (f"sample m.json -n 1 --given {item}", "finite number")
            for item in ("x", "1", "x=", "x=nan", "x=1,5")
        ),
    ],
)
def test_bad_input_is_refused(fmog, table, line, message):
    table.drop(columns="b").to_csv("less.csv", index=False)
    result = fmog(line, 2)
    assert message in result.stderr
    assert result.stdout == ""


def test_one_training_outlier_rules_no_mean_or_standard_deviation(fmog, frame):
    frame.loc[0, "b"], frame.loc[1, "b"] = 98_765, np.nan
    frame.to_csv("t.csv", index=False)
    fmog("fit t.csv --columns b -o m.json --set 'models.fmog={k: 2, margins: none, estimator: ml}'")
    assert read(fmog("impute m.json t.csv")).b[1] == pytest.approx(frame.b[2:].mean(), rel=0.01)
    assert read(fmog("predict m.json t.csv --target b")).b_sd[0] == pytest.approx(frame.b[2:].std(), rel=0.05)
