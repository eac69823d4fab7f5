"""What must not change a fit's answers, and what must not rule them, on seeded random tables."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fmog_cli import FactorialMixture

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(seed, n_rows=80):
    """A skewed column that drives another, beside one with two modes."""
    rng = np.random.default_rng(seed)
    a = rng.gamma(3.0, size=n_rows)
    columns = {"a": a, "b": a + rng.normal(size=n_rows), "c": rng.normal(rng.choice([-2, 2], n_rows))}
    return pd.DataFrame(columns).round(3)


def answers(train, seed):
    model, fresh = FactorialMixture(effort="low", copies="drop").fit(train), table(seed + 100, 400)
    return model.score_samples(fresh), model.predict_columns(fresh[:20], "b").to_numpy()


@pytest.fixture(scope="module", params=range(2))
def case(request):
    return table(request.param), request.param, answers(table(request.param), request.param)


CHANGES = {
    "twice": lambda rows: pd.concat([rows, rows]),
    "each thrice": lambda rows: rows.loc[rows.index.repeat(3)],
    "blank rows": lambda rows: rows.reindex(np.arange(0, len(rows), 0.5)),
    "reordered columns": lambda rows: rows.iloc[:, ::-1],
}


@pytest.mark.parametrize("change", CHANGES)
def test_dropped_copies_blank_rows_and_the_order_of_columns_change_no_answer(case, change):
    rows, seed, expected = case
    for found, own in zip(answers(CHANGES[change](rows), seed), expected, strict=True):
        np.testing.assert_allclose(found, own, atol=1e-8)


def test_dropped_copies_of_most_rows_change_no_answer(case):
    rows, seed, (expected, _) = case
    np.testing.assert_allclose(answers(pd.concat([rows, rows[:70], rows[:30]]), seed)[0], expected, atol=1e-8)


def test_the_file_format_changes_no_byte_of_the_model(fmog, tmp_path):
    rows = table(0).mask(np.eye(80, 3, dtype=bool))
    writers = {
        "csv": lambda path: rows.to_csv(path, index=False),
        "csv.xz": lambda path: rows.to_csv(path, index=False, sep=";", decimal=","),
        "parquet": rows.to_parquet,
        "feather": rows.to_feather,
        "dta": lambda path: rows.to_stata(path, write_index=False),
        "sav": lambda path: pyreadstat.write_sav(rows, path),
        "xlsx": lambda path: rows.to_excel(path, index=False),
        "jsonl": lambda path: rows.to_json(path, orient="records", lines=True),
    }
    for suffix, write in writers.items():
        write(f"t.{suffix}")
        fmog(f"fit t.{suffix} --set models.fmog.kind=gaussian --jobs 1 -o {suffix}.json")
    assert len({(tmp_path / f"{suffix}.json").read_bytes() for suffix in writers}) == 1


OUTCOMES = {
    "rounded": lambda y, rng: np.round(y * 1.5),
    "clipped": lambda y, rng: np.clip(y, 0, 2).round(3),
    "zero-inflated": lambda y, rng: np.where(rng.random(len(y)) < 0.35, 0, y + 3).round(3),
    "a few zeros": lambda y, rng: np.where(rng.random(len(y)) < 0.05, 0, y),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "settings", [{"effort": "low"}, {"k": 3, "estimator": "ml", "margins": "none"}], ids=str
)
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_ties_leave_a_slope_near_that_of_least_squares(outcome, settings, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=250)
    y = OUTCOMES[outcome](0.5 + x * (0.4 + 0.6 * seed) + rng.normal(size=250), rng)
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    model = FactorialMixture(covariates=["x"], types="continuous", **settings).fit(
        pd.DataFrame({"x": x, "y": y})
    )
    low, high = (model.predict_columns(pd.DataFrame({"x": x + h}), "y").y_mean.mean() for h in (-0.5, 0.5))
    assert abs(high - low - slope) < 3 * np.sqrt(covariance[0, 0])


def test_a_heap_of_whole_numbers_leaves_a_slope_near_that_of_least_squares():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    y = np.where(rng.random(400) < 0.45, 12, np.round(12 + 2 * x + 2 * rng.normal(size=400)))
    (slope, _), covariance = np.polyfit(x, y, 1, cov=True)
    model = FactorialMixture(covariates=["x"], types={"y": "integer"}, effort="low")
    low, high = (
        model.fit(pd.DataFrame({"x": x, "y": y})).predict_columns(pd.DataFrame({"x": [0, 1]}), "y").y_mean
    )
    assert abs(high - low - slope) < 3 * np.sqrt(covariance[0, 0])


@pytest.mark.slow
@pytest.mark.parametrize(("wild", "seed"), [(-999, 0), (99999, 1), (1e9, 0)])
def test_with_one_wild_cell_no_draw_or_fill_is_far_beyond_the_range(wild, seed):
    rows = table(seed, 150)
    rows.loc[7, "b"] = wild
    model, holed = (
        FactorialMixture(effort="low", types={"b": "continuous"}).fit(rows),
        rows.mask(np.arange(150)[:, None] % 3 == [0, 1, 2]),
    )
    reach = 1.01 * (rows.max() - rows.min())
    for found in (
        model.sample(20_000),
        *(model.impute(holed, fill=fill) for fill in ("mean", "median", "draw")),
    ):
        assert rows.b.min() - reach.b < found.b.min() <= found.b.max() < rows.b.max() + reach.b
    assert model.impute(holed, fill="median").b[holed.b.isna()].between(-5, 15).mean() > 0.95
