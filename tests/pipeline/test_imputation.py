"""Multiple imputation: of the training table, and of any other."""

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture, load
from tests import fits


def holed(n_rows, slope, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n_rows))
    return pd.DataFrame({"x": x, "y": np.where(np.arange(n_rows) < 0.3 * n_rows, slope * x + noise, np.nan)})


def slopes(copies):
    return np.array([np.polyfit(copy.x, copy.y, 1)[0] for _, copy in copies.groupby("imputation")])


def test_an_edge_that_a_test_missed_shrinks_no_slope_but_one_that_the_user_denied_does():
    table = holed(200, 0.2, seed=4)
    known = np.polyfit(*table.dropna().T.values, 1)[0]
    learnt = FactorialMixture(kind="gaussian").fit(table)
    assert not learnt.graph_.edges
    assert known > 0.15
    assert slopes(learnt.impute(table, draws=60)).mean() == pytest.approx(known, abs=0.04)
    denied = FactorialMixture(kind="gaussian", graph=[]).fit(table)
    assert slopes(denied.impute(table, draws=60)).mean() < 0.6 * known


def test_the_copies_vary_as_much_as_the_parameters_are_uncertain():
    """The variance between copies is what the known rows' mean has, less what the whole table's would."""
    table = holed(200, 0.0)
    copies = FactorialMixture(kind="gaussian", graph=[]).fit(table).impute(table, draws=200)
    between = copies.groupby("imputation").y.mean().var()
    assert between == pytest.approx(table.y.var() * (1 / 60 - 1 / 200), rel=0.3)


@pytest.mark.filterwarnings("ignore:.*blank in every")
def test_groups_vary_together():
    rng, subject = np.random.default_rng(0), np.arange(400) // 20
    y = rng.normal(size=20)[subject] + 0.1 * rng.normal(size=400)
    table = pd.DataFrame({"y": np.where(np.arange(400) % 2, y, np.nan), "subject": subject})
    copies = FactorialMixture(kind="gaussian", groups="subject").fit(table).impute(table, draws=100)
    between = copies.groupby("imputation").y.mean().var()
    assert between == pytest.approx(y.var() * (1 / 20 + 1 / 200) / 4, rel=0.4)


def test_the_command_and_python_agree_on_typed_and_weighted_rows(fmog):
    table = holed(60, 1.0).assign(kind=["a", "b", None, "c"] * 15, n=[1, 2, 3] * 20)
    table.to_csv("t.csv", index=False)
    fmog("fit t.csv --frequencies n -k 2 --set models.fmog.margins=none --jobs 1 -o m.json")
    assert "training rows" not in fmog("impute m.json t.csv --draws 2 -o copies.csv").stderr
    copies = pd.read_csv("copies.csv")
    assert set(copies.kind) == {"a", "b", "c"}
    np.testing.assert_allclose(copies.y, load("m.json").impute(pd.read_csv("t.csv"), draws=2).y)


def test_sample_weight_gives_the_copies_of_a_column_of_frequencies(tmp_path):
    table, counts = holed(60, 1.0), [1, 2, 3] * 20
    named = FactorialMixture(kind="gaussian", frequencies="n").fit(table.assign(n=counts))
    expected = named.impute(table.assign(n=counts), draws=3).y
    model = FactorialMixture(kind="gaussian").fit(table, sample_weight=counts)
    np.testing.assert_allclose(model.impute(table, draws=3).y, expected)
    model.save(tmp_path / "m.json")
    opened = load(tmp_path / "m.json")
    np.testing.assert_allclose(opened.impute(table, draws=3, sample_weight=counts).y, expected)
    with pytest.warns(UserWarning, match="sample_weight, give that to impute"):
        opened.impute(table, draws=3)


def test_another_table_gets_draws_from_the_saved_model_and_a_note():
    model = FactorialMixture(kind="gaussian", graph=[]).fit(holed(200, 0.0))
    with pytest.warns(UserWarning, match="not known to be the model's training rows"):
        copies = model.impute(holed(200, 0.0, seed=1), draws=200)
    assert copies.groupby("imputation").y.mean().var() == pytest.approx(
        holed(200, 0.0).y.var() * 140 / 200**2, rel=0.35
    )


def test_a_file_that_does_not_say_what_its_rows_were_gets_the_note():
    model = load(fits.SAMPLES / "model-v1.json")
    with pytest.warns(UserWarning, match="not known to be the model's training rows"):
        model.impute(model.sample(5), draws=2)
