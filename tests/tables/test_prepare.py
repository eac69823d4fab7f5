"""Groups, copies and covariates, and that no row is lost on the way to a fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmog_cli import FactorialMixture
from fmog_cli.errors import InputError
from tests.fits import ROOT


def visits(n_units, n_visits, likeness=1.0):
    rng, codes = np.random.default_rng(4), np.repeat(np.arange(n_units), n_visits)
    values = likeness * rng.normal(size=(n_units, 4))[codes] + rng.normal(size=(len(codes), 4))
    return pd.DataFrame(values, columns=[*"abcd"]), codes


@pytest.mark.parametrize("prefix", ["", "r"])
@pytest.mark.parametrize(
    ("name", "n_units", "n_visits"), [("rat", 30, 6), ("eye", 90, 2), ("PatientID", 8, 40)]
)
def test_a_subjects_id_is_used_as_the_groups_unless_the_user_says_not(
    prepared, read, name, n_units, n_visits, prefix
):
    frame, codes = visits(n_units, n_visits)
    table = read(frame.assign(**{name: [f"{prefix}{100 + code}" for code in codes]}).to_csv(index=False))
    result = prepared(table)
    assert (result.roles.groups, result.rows.columns) == (name, (*"abcd",))
    np.testing.assert_array_equal(result.rows.groups, codes)
    assert f"--groups {name}" in result.notes[-1]
    assert prepared(table, groups=False).rows.groups is None
    assert prepared(table, columns=("a", "b", name)).rows.groups is None


def test_a_row_whose_subject_is_blank_is_a_group_of_one(prepared):
    frame, codes = visits(30, 6)
    groups = prepared(frame.assign(subject=np.where(frame.index < 2, np.nan, codes))).rows.groups
    assert groups[:7].tolist() == [0, 1, 2, 2, 2, 2, 3]


@pytest.mark.parametrize(
    ("name", "n_units", "n_visits", "likeness"),
    [("species", 3, 50, 3), ("species", 25, 6, 3), ("subject", 30, 6, 0), ("subject", 99, 1, 3)],
)
def test_classes_and_labels_of_unlike_rows_are_no_groups(prepared, name, n_units, n_visits, likeness):
    frame, codes = visits(n_units, n_visits, likeness)
    assert prepared(frame.assign(**{name: [f"{code}th kind" for code in codes]})).rows.groups is None


def test_measurements_that_tie_are_no_groups(prepared):
    frame, dose = visits(20, 6, likeness=0)
    assert prepared(frame.add(dose, axis=0).assign(dose=dose)).rows.groups is None
    assert (
        prepared(pd.read_csv(ROOT / "data/penguins.csv"), columns=("body_mass_g", "sex")).rows.groups is None
    )


def test_growth_does_not_hide_that_a_subjects_rows_are_alike(prepared):
    rng, codes, day = np.random.default_rng(0), np.tile(np.arange(40), 10), np.repeat(np.arange(10), 40)
    table = pd.DataFrame({"weight": 3 * day + rng.normal(size=40)[codes] + rng.normal(size=400), "day": day})
    for covariates in ((), ("day",)):
        assert prepared(table.assign(chick=codes), covariates=covariates).roles.groups == "chick"


def test_labels_of_groups_keep_their_spelling_and_are_never_codes(prepared, read):
    ids = [str(10**18 + unit) for unit in range(19)] + ["9"]
    table = read(visits(20, 3)[0].assign(subject=np.repeat(ids, 3)).to_csv(index=False), missing="9")
    for roles in ({}, {"groups": "subject"}):
        assert np.bincount(prepared(table, **roles).rows.groups).tolist() == [3] * 20


@pytest.mark.parametrize("extra", ["row", "subject"])
def test_a_repeated_table_is_refused_until_the_user_says_what_is_meant(prepared, frame, extra):
    tripled = pd.concat([frame] * 3).assign(**{extra: range(360) if extra == "row" else [*range(120)] * 3})
    with pytest.raises(InputError, match=r"240 of the 360 rows.*--copies drop.*--copies keep"):
        prepared(tripled)
    np.testing.assert_array_equal(prepared(tripled, copies="drop").rows.values, frame)
    kept = prepared(tripled, copies="keep").rows
    assert (kept.size, kept.groups) == (360, None)
    with pytest.raises(InputError, match="60 of the 180 rows"):
        prepared(tripled[:180])


def test_dropping_copies_gives_the_columns_of_the_clean_table(prepared, frame):
    clean = frame[:25].assign(name=[f"{row}th" for row in range(25)], sample=range(25))
    rows = prepared(pd.concat([clean] * 2), copies="drop").rows
    assert rows.columns == (*frame.columns,)
    np.testing.assert_array_equal(rows.values, prepared(clean).rows.values)


def test_a_few_copies_are_kept(prepared, frame):
    assert prepared(pd.concat([frame, frame[:12]])).rows.size == 132


def test_a_covariate_that_is_a_sum_of_others_is_left_out(frame):
    table = frame.assign(total=frame.a + 2 * frame.c, sign=np.where(frame.c > 0, "+", "x"), flag=frame.c > 0)
    with pytest.warns(UserWarning, match=r"left out .*total.* \(a covariate that the others determine\)"):
        model = FactorialMixture(kind="gaussian", covariates=["total", "a", "c", "sign", "flag"]).fit(table)
    clean = FactorialMixture(kind="gaussian", covariates=["a", "c", "sign"]).fit(
        table[["a", "b", "c", "sign"]]
    )
    assert model.score(table) == clean.score(table)


@given(st.integers(0, 2**32 - 1))
def test_no_row_is_lost_unless_it_is_blank_or_the_user_asked(prepared, read, seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(30, 300)
    age, spends = rng.integers(18, 70, n_rows), rng.random(n_rows) < 0.6
    columns = {
        "age": age,
        "born": 2020 - age - rng.integers(2, size=n_rows),
        "spend": rng.gamma(2.0, 9, n_rows).round(2) * spends,
        "minutes": rng.gamma(2.0, 4, n_rows).round(2) * spends,
        "rating": rng.integers(1, 6, n_rows),
        "town": rng.choice(["Ayr", "Bath", "Cork"], n_rows),
    }
    table = pd.DataFrame(columns).iloc[:, rng.permutation(6)[: rng.integers(1, 7)]]
    table = table.mask(rng.random(table.shape) < rng.choice([0, 0.3]))
    roles = {"copies": "keep"} if rng.random() < 0.3 else {}
    table = table.sample(frac=1.5, replace=True, random_state=seed) if roles else table
    is_wanted = table.notna().any(axis=1).to_numpy()
    if rng.random() < 0.3:
        table, roles = table.assign(w=rng.integers(3, size=len(table))), roles | {"weights": "w"}
        is_wanted = is_wanted & (table.w > 0).to_numpy()
    result = prepared(read(table.to_csv(index_label="rownames")), **roles)
    assert result.positions.tolist() == np.flatnonzero(is_wanted).tolist()
    assert len(result.rows.values) == is_wanted.sum()


def test_a_fit_counts_the_rows_that_agree(frame):
    table = frame.mul(np.arange(120) % 3 > 0, axis=0)
    assert FactorialMixture(kind="gaussian", types="continuous").fit(table)._model.record.n_rows == 120
