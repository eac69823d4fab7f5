from io import StringIO

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture, load

PARENTS = {"m": ["x", "z"], "y": ["m"]}


@pytest.fixture(scope="module")
def table():
    """x -> m -> y with slopes of 1, and a hidden cause that doubles the slope of y on x. z moves m alone."""
    rng = np.random.default_rng(0)
    (hidden, x, m, y), z = rng.normal(size=(4, 2000)), rng.choice(["off", "on"], 2000)
    m += x + hidden + 3 * (z == "on")
    return pd.DataFrame({"x": x + hidden, "m": m, "y": m + 2 * hidden + y, "z": z})


@pytest.fixture(scope="module")
def fitted(table):
    return FactorialMixture(kind="gaussian", parents=PARENTS, exclude=["z"]).fit(table)


@pytest.fixture
def answer(fmog, table, fitted):
    table.head(50).to_csv("t.csv", index=False)
    fitted.save("m.json")
    return lambda line: pd.read_csv(StringIO(fmog(line).stdout))


@pytest.mark.parametrize(("flag", "slope"), [("--do", 1), ("--given", 2)])
def test_setting_a_confounded_column_differs_from_seeing_it(answer, flag, slope):
    low, high = (answer(f"sample m.json -n 2000 --given z=on {flag} x={x}") for x in (0, 1))
    assert (high.x == 1).all()
    assert high.y.mean() - low.y.mean() == pytest.approx(slope, abs=0.1)


def test_predictions_follow_the_arrows_from_a_set_column_or_covariate(fmog, answer):
    off, on = (answer(f"predict m.json t.csv --target m,y --do z={z},x=0").y_mean for z in ("off", "on"))
    np.testing.assert_allclose(on - off, 3, atol=0.25)
    assert "For the total effect" in fmog("predict m.json t.csv --target y --do x=0").stderr
    assert "No arrow leaves y" in fmog("predict m.json t.csv --target x --do y=0").stderr


def test_a_set_column_needs_none_of_its_own_covariates(answer):
    rows = answer("sample m.json -n 2000 --do m=2")
    assert list(rows) == ["x", "m", "y"]
    assert rows.y.mean() == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sample m.json -n 1 --do x=1 --given x=2", "--do: 'x' is set"),
        ("predict m.json t.csv --target x --do x=1", "--do: 'x' is set"),
        ("sample m.json -n 1 --do w=1", "--do: 'w' is not a column"),
        ("sample m.json -n 1 --do z=of", "Did you mean 'off'?"),
    ],
)
def test_a_setting_with_no_meaning_is_refused(fmog, answer, line, message):
    assert message in fmog(line, 2).stderr


def test_python_sets_columns_and_refits_a_loaded_model(table, fitted, tmp_path):
    fitted.save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    low, high = (model.predict_columns(table[["z"]], ["m", "y"], do={"x": x}).y_mean for x in (0, 1))
    np.testing.assert_allclose(high - low, 1, atol=0.1)
    assert (model.sample(5, given={"z": "on"}, do={"x": 3}).x == 3).all()
    assert model.score(table) == pytest.approx(model.fit(table).score(table))
