"""Frequencies and sampling weights, from a table or from Python, and the roles that a model remembers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture, learn_graph, load
from fmog_cli.errors import InputError
from fmog_cli.tables.file_types import frame_chunk
from fmog_cli.tables.prepare import training_rows

FIT = "--set models.fmog.kind=gaussian --jobs 1"


def test_frequencies_give_the_columns_types_and_rows_of_the_expanded_table(prepared):
    table = pd.DataFrame(
        {
            "visits": range(12),  # one row each, as a counter has
            "trade": [*"abcdefghijkl"],
            "dose": np.sqrt(np.arange(1, 13)),
            "n": [40, *[3] * 10, 0],
        }
    )
    weighted = prepared(table, frequencies="n").rows
    expanded = prepared(table.loc[table.index.repeat(table.n)].drop(columns="n"), copies="keep").rows
    assert weighted.arrows == expanded.arrows
    assert weighted.columns == ("visits", "trade", "dose")
    assert weighted.arrows.types["dose"].lower == 1
    assert "l" not in weighted.arrows.types["trade"].categories
    np.testing.assert_array_equal(weighted.expanded().values, expanded.values)


def test_sampling_weights_have_no_scale_and_are_not_modelled(prepared, frame):
    w = np.arange(120.0) % 7
    rows, scaled = (prepared(frame.assign(w=w * scale), weights="w").rows for scale in (1, 1000))
    assert rows.columns == ("a", "b", "c")
    assert len(rows.values) == np.count_nonzero(w)
    assert rows.size == pytest.approx(w.sum() ** 2 / (w @ w))
    np.testing.assert_array_equal(rows.weights, scaled.weights)
    with pytest.raises(InputError, match="cannot be modelled"):
        prepared(frame.assign(w=w), weights="w", columns=("a", "w"))


@pytest.mark.parametrize(("cell", "said"), [(-1, "'-1'"), ("", "blank"), ("few", "'few'"), ("inf", "'inf'")])
@pytest.mark.parametrize("flag", ["--frequencies", "--weights"])
def test_a_weight_that_is_no_weight_is_refused_by_its_line(fmog, frame, flag, cell, said):
    frame.assign(w=[1] * 5 + [cell] + [2] * 114).to_csv("t.csv", index=False)
    message = fmog(f"learn-graph t.csv {flag} w", 2).stderr
    assert "line 7, column 'w'" in message
    assert said in message


def test_two_kinds_of_weight_are_refused(fmog, frame):
    assert "not both" in fmog("learn-graph t.csv --frequencies a --weights b", 2).stderr
    with pytest.raises(ValueError, match="Both sample_weight and the column 'a'"):
        learn_graph(frame, weights="a", sample_weight=np.ones(120))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1] * 119 + [-2], "row 119"),
        ([1, 2], "shape"),
        ([0] * 120, "zero"),
        ([1 / 120] * 120, "add up to 1,"),
    ],
)
def test_a_bad_sample_weight_is_refused(frame, weights, message):
    with pytest.raises(ValueError, match=message):
        learn_graph(frame, sample_weight=weights)


def test_a_score_is_a_weighted_mean(frame):
    model, n = FactorialMixture(kind="gaussian").fit(frame), np.arange(120) % 4
    assert model.score(frame, sample_weight=n) == pytest.approx(model.score(frame.loc[frame.index.repeat(n)]))


def test_a_model_remembers_its_groups_and_what_it_left_out(fmog, frame):
    table = frame.assign(who=frame.index // 3, same=1)
    table.to_csv("t.csv", index=False)
    fmog(f"fit t.csv --covariates a --exclude c --groups who -o m.json {FIT}")
    roles = json.loads(Path("m.json").read_text())["roles"]
    assert (roles["groups"], roles["left_out"]) == ("who", {"c": "as asked", "same": "constant"})
    plain = fmog("estimates m.json t.csv")
    assert "sandwich" in plain.stderr
    assert plain.stdout == fmog("estimates m.json t.csv --groups who").stdout
    assert "sandwich" in load("m.json").estimates(table).attrs["note"]


def test_a_model_remembers_its_weights_and_copies(fmog, frame):
    table = pd.concat([frame, frame]).assign(w=[1, 3] * 120)
    table.to_csv("t.csv", index=False)
    fmog(f"fit t.csv --weights w --copies drop -o m.json {FIT}")
    rows = training_rows(load("m.json")._model, frame_chunk(table, "t"))
    np.testing.assert_array_equal(rows.values, frame)
    np.testing.assert_allclose(rows.weights[:2], [0.4, 1.2])


def test_a_file_of_format_2_still_has_estimates_from_the_table_whose_copies_its_fit_dropped(fmog, frame):
    pd.concat([frame, frame]).to_csv("twice.csv", index=False)
    fmog(f"fit t.csv --covariates a -o m.json {FIT}")
    document = json.loads(Path("m.json").read_text())
    del document["roles"]
    Path("old.json").write_text(json.dumps(document | {"format_version": 2}))
    assert fmog("estimates old.json twice.csv").stdout == fmog("estimates m.json t.csv").stdout
    assert "very rows" in fmog("estimates m.json twice.csv", 2).stderr


CROSSED = pd.DataFrame({"hair": [*"aaabbb"], "eyes": [*"xyzxyz"]})


@pytest.mark.parametrize("name", ["Freq", "n", "count", "n_people"])
def test_a_table_of_counts_is_refused_until_they_are_named(prepared, name):
    table = CROSSED.assign(**{name: [30, 2, 5, 4, 41, 9]})
    for roles in ({}, {"columns": ("hair", "eyes")}):
        with pytest.raises(InputError, match=f"--frequencies {name} .*--types {name}=integer"):
            prepared(table, **roles)
    assert prepared(table, frequencies=name).rows.size == 91
    assert prepared(table, types={name: "integer"}).rows.columns == ("hair", "eyes", name)


def test_the_counts_of_one_columns_values_are_refused_too_unless_they_are_a_series(prepared):
    counts = [3, 24, 104, 286, 670, 99] * 2
    with pytest.raises(InputError, match="--frequencies count"):
        prepared(pd.DataFrame({"boys": range(12), "count": counts}))
    assert "count" in prepared(pd.DataFrame({"year": range(2001, 2013), "count": counts})).rows.columns


def test_counts_that_are_measurements_are_modelled(prepared):
    replicated = pd.concat([CROSSED, CROSSED]).assign(count=range(3, 39, 3))
    assert "count" in prepared(replicated).rows.columns
    assert "harvest" in prepared(CROSSED.assign(harvest=[30, 2, 5, 4, 41, 9])).rows.columns


def test_a_row_of_total_frequencies_is_refused(prepared):
    table = pd.DataFrame({"trade": [*"abcdefghijkl", "Total"], "n": [*range(1, 13), 78]})
    with pytest.raises(InputError, match="row 12 holds the columns' totals"):
        prepared(table, frequencies="n")
