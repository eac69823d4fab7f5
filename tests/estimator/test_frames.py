"""Frames of every kind are matched by name, and answered in kind."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from sklearn import config_context

from fmog_cli import FactorialMixture, load
from tests import fits

KINDS = {"polars": pl.from_pandas, "arrow": pa.table}


def gaussian(**parameters):
    return FactorialMixture(kind="gaussian", **parameters)


@pytest.fixture
def holed(frame):
    return frame.assign(b=frame.b.mask(frame.index % 7 == 0))


@pytest.fixture(scope="module")
def imputer():
    a, noise = np.random.default_rng(0).normal(size=(2, 50))
    return gaussian(exclude=["id"]).fit(pd.DataFrame({"id": range(50), "a": a, "b": a + noise}))


@pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)
def test_other_libraries_give_the_answers_of_pandas(holed, convert):
    model, expected = gaussian().fit(convert(holed)), gaussian().fit(holed)
    other = holed[["c", "b", "a"]].assign(label="x")
    complete = other.dropna(ignore_index=True)
    assert model.score(convert(other)) == expected.score(convert(other)) == expected.score(holed)
    for found, wanted in [
        (model.impute(convert(other)), expected.impute(other)),
        (model.impute(convert(complete)), complete),
        (model.predict_columns(convert(other), "a"), expected.predict_columns(other, "a")),
        (model.sample(3), expected.sample(3)),
    ]:
        assert type(found) is type(convert(holed))
        assert_frame_equal(nw.from_native(found).to_pandas(), wanted, check_exact=True)


@pytest.mark.parametrize("convert", [pa.RecordBatch.from_pandas, lambda t: pl.from_pandas(t).lazy()])
def test_batches_and_lazy_frames_are_matched_by_name(frame, convert):
    model = gaussian().fit(frame)
    assert model.score(convert(frame[["c", "b", "a"]])) == model.score(frame)


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [1990, 2000, 2010]], ids=str)
def test_integer_labels_are_names(holed, labels, tmp_path):
    numbered, named = holed.set_axis(labels, axis=1), gaussian(covariates=["c"]).fit(holed)
    model, other = gaussian(covariates=[labels[2]]).fit(numbered), numbered[labels[::-1]]
    model.save(tmp_path / "m.json")
    assert model.score(other) == load(tmp_path / "m.json").score(other) == pytest.approx(named.score(holed))
    assert_frame_equal(model.impute(other), named.impute(holed).set_axis(labels, axis=1)[labels[::-1]])
    predicted = model.predict_columns(other, labels[0])
    assert_frame_equal(model.predict_columns(other, np.int64(labels[0])), predicted)
    np.testing.assert_allclose(
        predicted, named.predict_columns(holed, "a"), atol=1e-4
    )  # both fits stop at tol
    assert model.sample(given={labels[2]: 1.0})[labels[2]].tolist() == [1]
    with pytest.raises(ValueError, match="has no column"):
        model.score(numbered.set_axis([7, 8, 9], axis=1))


def test_a_file_of_format_1_takes_integer_labels_as_names_too(tmp_path):
    text, rows = (fits.SAMPLES / "model-v1.json").read_text(), np.array([[60.0, 130, 150, 1]])
    for at, name in enumerate(["age", "trestbps", "thalach", "oldpeak"]):
        text = text.replace(f'"{name}"', f'"x{at}"')
    (tmp_path / "m.json").write_text(text)
    model = load(tmp_path / "m.json")
    assert model.score(pd.DataFrame(rows)[[2, 0, 3, 1]]) == model.score(rows)
    with pytest.raises(ValueError, match="has no column 'x0'"):
        model.score(pd.DataFrame(rows, columns=[1990, 2000, 2010, 2020]))


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize("convert", [pd.DataFrame, *KINDS.values()], ids=["pandas", *KINDS])
@pytest.mark.parametrize(
    ("columns", "expected"),
    [("a b site", "a b site"), ("b a", "b a"), ("site b id a", "site b id a"), ("b id a", "id a b")],
)
def test_transform_gives_each_column_its_own_label(imputer, holed, columns, expected, convert, output):
    table = holed.assign(id=holed.index, site="x")
    filled = imputer.set_output(transform=output).transform(convert(table[columns.split()]))
    assert type(filled) is {"pandas": pd.DataFrame, "polars": pl.DataFrame}.get(output, type(convert(table)))
    assert_frame_equal(nw.from_native(filled).to_pandas(), imputer.impute(table)[expected.split()])


def test_so_does_it_for_an_array_for_a_loaded_model_and_by_the_global_setting(imputer, holed, tmp_path):
    imputer.save(tmp_path / "m.json")
    expected = imputer.impute(holed[["a", "b"]])
    assert_frame_equal(
        imputer.set_output(transform="pandas").transform(holed[["a", "b"]].to_numpy()), expected
    )
    with config_context(transform_output="pandas"):
        assert_frame_equal(load(tmp_path / "m.json").transform(holed[["b", "a"]]), expected)


def test_a_frame_with_no_labels_of_its_own_goes_by_position(frame):
    model = gaussian().fit(frame)
    assert model.score(pd.DataFrame(frame.to_numpy())) == model.score(frame)


def test_a_boolean_covariate_is_ones_and_zeros(frame):
    truths, ones = frame.assign(c=frame.c > 0), frame.assign(c=1.0 * (frame.c > 0))
    model = gaussian(covariates=["c"])
    assert model.fit(truths).score(truths) == model.fit(ones).score(ones)
