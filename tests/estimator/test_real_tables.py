"""Codes, blank rows and repeated measures get the settings and warnings that the commands have."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fmog_cli import FactorialMixture, learn_graph, load


def gaussian(**parameters):
    return FactorialMixture(kind="gaussian", **parameters)


@pytest.fixture
def coded(frame):
    return frame.assign(b=frame.b.mask(frame.index % 7 == 0, -999))


@pytest.fixture
def visits():
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(40, 4)), 6, axis=0) + 0.2 * rng.normal(size=(240, 4))
    return pd.DataFrame(values, columns=[*"abcd"]).assign(subject=[f"s{row // 6}" for row in range(240)])


def test_a_clean_table_gives_no_warning(frame):
    with warnings.catch_warnings(action="error"):
        model = gaussian().fit(frame)
        model.score(frame), model.impute(frame), model.predict_columns(frame, "a")


def test_a_code_is_refused(coded):
    for call in (gaussian().fit, learn_graph):
        with pytest.raises(ValueError, match=r"missing=\[-999\]"):
            call(coded)


def test_a_code_in_a_later_table_is_refused_where_answers_would_follow_it(frame, coded):
    model = gaussian().fit(frame)
    for ask in (
        model.impute,
        lambda rows: model.predict_columns(rows, "a"),
        lambda rows: model.sample(given_table=rows),
    ):
        with pytest.raises(ValueError, match="row 0, column 'b': -999 looks like a code"):
            ask(coded[:1])
    assert model.predict_columns(coded, "b").equals(model.predict_columns(frame, "b"))
    assert model.impute(frame[:2].assign(b=[99, 1000])).b.tolist() == [99, 1000]
    assert gaussian(types={"b": "continuous"}).fit(frame).impute(coded).equals(coded)


def test_missing_gives_the_clean_result_and_is_saved(coded, tmp_path):
    clean = coded.replace(-999, np.nan)
    gaussian(missing=[-999]).fit(coded).save(tmp_path / "m.json")
    assert_frame_equal(load(tmp_path / "m.json").impute(coded), gaussian().fit(clean).impute(clean))
    worded = coded.astype(object).replace(-999, "n.d.")
    assert learn_graph(worded, missing="n.d.").tests.equals(learn_graph(clean).tests)


def test_a_wild_cell_is_named_by_its_label(frame):
    frame.loc[5, "b"] = 123456
    with pytest.warns(UserWarning, match="'b' is 123456 at X, row r5"):
        gaussian().fit(frame.rename(index="r{}".format))


def test_blank_rows_count_in_no_fit_or_mean(frame):
    padded, model = frame.reindex(range(150)), gaussian(covariates=["c"])
    with pytest.warns(UserWarning, match="blank in every modelled column.*30"):
        score = model.fit(padded).score(padded)
    assert score == model.fit(frame).score(frame)


def test_blanks_that_are_not_filled_are_warned_of(frame):
    with pytest.warns(UserWarning, match=r"Blanks remain .* d \(120\)"):
        gaussian().fit(frame).impute(frame.assign(d=np.nan))


def test_repeated_measures_are_groups_with_a_note_at_the_callers_line(visits):
    with pytest.warns(UserWarning, match="same 'subject' are alike") as caught:
        assert learn_graph(visits).tests.equals(learn_graph(visits, groups="subject").tests)
    assert {warning.filename for warning in caught} == {__file__}
    assert "subject" in learn_graph(visits, groups=False, types={"subject": "nominal"}).nodes


def test_the_settings_give_the_files_of_the_commands(fmog, visits):
    table = visits.assign(a=visits.a.mask(visits.index % 9 == 0, -999))
    table.to_csv("v.csv", index=False)
    flags = "--groups subject --exclude d --missing=-999"
    fmog(f"learn-graph v.csv -o graph.json {flags}")
    fmog(f"fit v.csv -o model.json --set models.fmog.kind=gaussian {flags}")
    settings = {"groups": "subject", "exclude": ["d"], "missing": [-999]}
    learn_graph(table, **settings).save("own-graph.json")
    gaussian(**settings).fit(table).save("own.json")
    assert Path("own-graph.json").read_text() == Path("graph.json").read_text()
    assert Path("own.json").read_text() == Path("model.json").read_text()


def test_an_excluded_column_keeps_its_place_in_an_array_and_leaves_a_graph(frame):
    array, expected = frame.to_numpy(), gaussian().fit(frame[["a", "b"]]).score(frame)
    assert gaussian(exclude=["x2"]).fit(array).score(array) == expected
    assert gaussian(graph=learn_graph(frame), exclude=["c"]).fit(frame).score(frame) == expected
