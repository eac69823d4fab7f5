import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli.report.figures import effects
from fmog_cli.report.pages import model_page

QUICK = "-k 1 --set models.fmog.margins=none --set models.fmog.effort=low --jobs 1"


@pytest.fixture
def table(fmog):
    """A curve and a growing spread, beside a row counter and a covariate that is the sum of two others."""
    x, w, noise = np.random.default_rng(0).normal(size=(3, 300)).round(3)
    y = x**2 + 0.4 * np.exp(0.6 * w) * noise
    table = pd.DataFrame({"row": range(300), "x": x, "w": w, "both": x + w, "y": y})
    table.to_csv("t.csv", index=False)
    return table


def test_a_target_goes_from_the_file_to_a_table_a_figure_and_predictions(fmog, table):
    fitted = fmog(f"fit t.csv --target y {QUICK} -o m.json")
    assert "left out row (a row counter); both (a covariate that the others determine)" in fitted.stderr
    assert re.search(r"y has curves or products of x; a spread that follows .*w\n", fitted.stdout)

    fmog("estimates m.json t.csv --resamples 10 --jobs 1 -o e.md")
    kinds = re.findall(r"^\| (\S+)", Path("e.md").read_text(), re.MULTILINE)[2:]
    assert list(dict.fromkeys(kinds)) == ["coefficient", "spread", "intercept", "covariance"]

    table.assign(x=table.x + 9 * (table.index < 2)).to_csv("new.csv", index=False)
    assert "beyond the training range of x (rows: 2)" in fmog("predict m.json new.csv").stderr
    assert fmog("predict m.json t.csv").stdout == fmog("predict m.json t.csv --target y").stdout
    fmog("show m.json new.csv -o effects.svg")
    labels = re.findall(r">(\w+) of y<", Path("effects.svg").read_text())
    assert labels.count("mean") == 2
    assert "sd" in labels


def test_cross_validation_prefers_the_curves(fmog, table):
    fmog(f"crossval t.csv --target y --folds 2 {QUICK} -o run")
    scores = pd.read_csv("run/scores.csv").groupby("model").test_loglik.mean()
    assert scores.fmog > scores.gaussian + 0.5


def test_the_copies_of_a_multiple_imputation_follow_the_curve(fmog, table):
    table.assign(y=table.y.where(table.index >= 60)).to_csv("t.csv", index=False)
    fmog(f"fit t.csv --target y,w --exclude both {QUICK} -o m.json")
    fmog("impute m.json t.csv --draws 2 --jobs 1 -o copies.csv")
    filled = pd.read_csv("copies.csv").query("row < 60")
    assert np.polyfit(filled.x, filled.y, 2)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_the_figure_has_bands_where_a_covariate_has_blanks(fmog, table, monkeypatch):
    panels = []
    monkeypatch.setattr(model_page, "_RESAMPLES", 10)
    monkeypatch.setattr(effects, "draw_effect", lambda _, panel: panels.append(panel))
    table[["x", "y"]].assign(w=table.w[5:])[:80].to_csv("t.csv", index=False)
    fmog(f"fit t.csv --target y {QUICK} -o m.json")
    fmog("show m.json t.csv -o effects.svg")
    assert {panel.across for panel in panels} == {"x", "w"}
    assert all(np.all(panel.heights[1] < panel.heights[2]) for panel in panels)
