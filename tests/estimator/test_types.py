"""Frames with columns of every type, which come back as they were given."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fmog_cli import FactorialMixture, learn_graph, load
from tests.typed_rows import typed_frame

GRADES = pd.CategoricalDtype([30, 20, 10], ordered=True)


@pytest.fixture(scope="module")
def table():
    rows = typed_frame()
    return rows.assign(grade=(10 * rows.visits.clip(1, 3)).astype(GRADES))


@pytest.fixture(scope="module")
def model(table):
    return FactorialMixture(kind="gaussian", types="auto").fit(table)


@pytest.fixture
def holed(table):
    rows = table.head(12).astype({"big": "boolean", "visits": "Int64"})
    return rows.mask(np.tile(np.eye(6, dtype=bool), (2, 1)))


def test_draws_have_the_dtypes_of_the_training_rows(model, table):
    rows = model.sample(50, given={"kind": "cow", "big": True})
    assert rows.dtypes.equals(table.dtypes)
    assert (rows.kind == "cow").all()
    assert rows.big.all()


def test_fills_keep_each_dtype_and_every_known_cell(model, holed):
    filled = model.impute(holed)
    assert filled.dtypes.equals(holed.dtypes)
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    for name in ("kind", "big", "grade"):
        blank = holed[name].isna()
        assert (
            filled[name][blank].tolist() == model.predict_columns(holed, name)[f"{name}_mode"][blank].tolist()
        )


def test_a_loaded_model_gives_the_same_cells(model, holed, tmp_path):
    model.save(tmp_path / "m.json")
    loaded = load(tmp_path / "m.json")
    assert loaded.types_ == model.types_
    assert loaded.sample(5).to_dict("list") == model.sample(5).to_dict("list")
    pd.testing.assert_frame_equal(loaded.impute(holed), model.impute(holed))


@pytest.mark.filterwarnings("ignore:.*training rows")
def test_polars_keeps_its_schema(model, holed):
    pl = pytest.importorskip("polars")
    kinds = pl.col("kind").cast(pl.Enum(["=ant", "bee", "cow"]))
    rows = pl.from_pandas(holed.astype({"grade": "Int64"})).with_columns(kinds)
    filled = model.impute(rows)
    assert filled.schema == rows.schema
    assert filled.to_dict(as_series=False) == model.impute(holed).to_dict("list")
    assert model.impute(rows, draws=2)["imputation"].to_list() == [1] * 12 + [2] * 12


@pytest.mark.filterwarnings("ignore:.*training rows")
def test_copies_and_given_rows(model, holed):
    copies = model.impute(holed, draws=2)
    assert list(copies) == ["imputation", *holed]
    assert copies["size"].iloc[0] != copies["size"].iloc[12]
    assert copies["size"].iloc[1] == copies["size"].iloc[13]
    rows = model.sample(2, given_table=pd.DataFrame({"size": [-3, 3]}))
    assert rows[["size", "big"]].to_numpy().tolist() == [[-3, False]] * 2 + [[3, True]] * 2


def test_a_new_category_draws_a_warning(model, table):
    with pytest.warns(UserWarning, match="such as 'dog'"):
        assert model.score_cells(table.head(1).assign(kind="dog")).kind_p[0] == 0.5 / 200


def test_by_default_each_column_has_its_type_and_free_text_is_left_out(table):
    rows = table[["size", "kind", "visits"]].assign(note=[f"note {row}" for row in table.index])
    with pytest.warns(UserWarning, match="left out note"):
        types = FactorialMixture(kind="gaussian").fit(rows).types_
    assert {name: own["type"] for name, own in types.items()} == {
        "size": "continuous",
        "kind": "nominal",
        "visits": "integer",
    }


def test_the_graph_takes_types_and_half_samples(table):
    graph = learn_graph(table[["size", "kind"]], types={"kind": "nominal"}, stability=3, joint=True)
    assert graph.tests.stability.tolist() == [1]


def test_transform_is_a_step_of_a_pipeline(table):
    rows = table[["kind", "visits"]].mask(np.eye(200, 2, dtype=bool))
    imputer = FactorialMixture(kind="gaussian", types="auto").set_output(transform="pandas")
    coder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(imputer, coder, LinearRegression()).fit(rows, table["size"])
    assert pipeline.score(rows, table["size"]) > 0.7
    assert imputer.get_feature_names_out().tolist() == ["kind", "visits"]
    pd.testing.assert_frame_equal(imputer.transform(rows[["visits", "kind"]]), imputer.impute(rows))


def test_a_positive_column_gives_no_zero_unless_its_bound_is_declared(tmp_path):
    table = pd.DataFrame({"weight": np.random.default_rng(0).lognormal(0, 2, 80)})
    FactorialMixture(kind="gaussian", types="auto").fit(table).save(tmp_path / "model.json")
    presumed, blank = load(tmp_path / "model.json"), pd.DataFrame({"weight": [np.nan]})
    drawn, answer = presumed.sample(20_000).weight, presumed.predict_columns(blank, "weight").iloc[0]
    assert drawn.min() == answer.weight_q05 == pytest.approx(table.weight.min() / np.e, rel=0.5)
    assert answer.weight_mean == pytest.approx(drawn.mean(), rel=0.03)
    at_least = np.exp(presumed.score_samples(pd.DataFrame({"weight": [drawn.min()]})))
    assert at_least == pytest.approx(np.mean(drawn == drawn.min()), abs=0.01)

    declared = FactorialMixture(kind="gaussian", types={"weight": {"type": "continuous", "lower": 0}})
    assert declared.fit(table).sample(100).weight.min() == 0
