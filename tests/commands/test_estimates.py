import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture, load

NAME = "=x_$|<b>"


@pytest.fixture
def frame(fmog):
    """The table t.csv, and its model m.json."""
    rng = np.random.default_rng(0)
    x, noise, other = rng.normal(size=(3, 200))
    sex, subject = rng.choice(["f", "m"], 200), np.arange(200) // 4
    frame = pd.DataFrame({NAME: x, "sex": sex, "y": x + (sex == "m") + noise, "z": other, "subject": subject})
    frame.round(4).to_csv("t.csv", index=False)
    model = FactorialMixture(kind="gaussian", graph=[], covariates=[NAME, "sex"], exclude=["subject"])
    model.fit(frame.round(4)).save("m.json")
    return frame.round(4)


def test_the_csv_is_pythons_table(fmog, frame):
    result = fmog("estimates m.json t.csv --level 0.9 --jobs 1")
    found, expected = pd.read_csv(io.StringIO(result.stdout)), load("m.json").estimates(frame, level=0.9)
    assert list(found) == list(expected) == ["kind", "a", "b", "estimate", "se", "lower", "upper", "p_value"]
    assert found.b[:2].tolist() == [f"'{NAME}", "sex=m"]
    pd.testing.assert_frame_equal(found.iloc[:, 3:], expected.iloc[:, 3:])
    assert expected.attrs["note"] in result.stderr
    assert "observed information" in result.stderr


def test_groups_turn_to_the_sandwich(fmog, frame):
    result = fmog("estimates m.json t.csv --groups subject --jobs 1")
    assert "sandwich estimator, over 50 groups" in result.stderr
    expected = load("m.json").set_params(groups="subject").estimates(frame).se
    assert pd.read_csv(io.StringIO(result.stdout)).se.tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    ("path", "row"),
    [
        ("e.md", r"| coefficient | y | =x\_\$\|&lt;b&gt; | 0.9"),
        ("e.tex", r"coefficient & y & =x\_\$\textbar{}\textless{}b\textgreater{} & $0.9"),
    ],
)
def test_names_stay_text(fmog, frame, path, row):
    fmog(f"estimates m.json t.csv -o {path} --jobs 1")
    assert row in Path(path).read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("part.csv", "part.csv: the model was fitted to 200 rows"),
        ("t.csv --level 95", "--level: Input should be less than 1"),
        ("t.csv -o e.xlsx", "use .csv, .md"),
        ("t.csv -o t.csv", "t.csv"),
        ("t.csv --groups subject --se observed", "sandwich or bootstrap"),
        ("t.csv --groups subjct", "Did you mean 'subject'"),
    ],
)
def test_refusals(fmog, frame, flags, message):
    frame[:150].to_csv("part.csv", index=False)
    assert message in fmog(f"estimates m.json {flags}", status=2).stderr


def test_a_weak_instrument_is_warned_of_beside_its_estimates(fmog, frame):
    parents = {"y": ["subject"], "z": ["y"]}
    model = FactorialMixture(kind="gaussian", graph=[("y", "z")], parents=parents, exclude=["subject"])
    with pytest.warns(UserWarning, match="weak"):
        model.fit(frame[["y", "z", "subject"]]).save("iv.json")
    assert fmog("estimates iv.json t.csv --jobs 1 --resamples 10").stderr.count("are weak") == 1


def test_show_has_the_criteria_and_for_the_training_table_the_intervals(fmog, frame):
    fit = json.loads(Path("m.json").read_text())["fit"]
    printed = fmog("show m.json t.csv -o page.html").stdout
    assert f"8 parameters; AIC {fit['aic']:.2f}; BIC {fit['bic']:.2f}" in printed
    assert f"chi-square = {fit['test']['chisq']:.3f} with df = 1" in printed
    page, first = Path("page.html").read_text(), load("m.json").estimates(frame).iloc[0]
    assert f"{first.lower:.3g} to {first.upper:.3g}" in page
    assert NAME not in page

    frame[:150].to_csv("part.csv", index=False)
    fmog("show m.json part.csv -o page.html")
    assert "Their intervals need the training table" in Path("page.html").read_text()
