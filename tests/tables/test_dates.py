"""Dates are left out however they are written, and give the rows their times in any order of the file."""

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.pipeline.learn_graph import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2019-11-20 08:30", periods=60, freq="17D")
WALK = RNG.normal(size=60).cumsum()
SPELLINGS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%Y-%m", "%m/%Y", "%G-W%V", "%Y年%m月%d日"),
    *("%B %d, %Y", "%d %b %Y", "%A, %B %d %Y", "%d%b%Y", "%b-%y"),
    *("%Y%m%d", "%d%m%Y", "%m%d%Y", "%Y%m", "%m%Y", "%Y%m%d%H%M"),
]


def table_with(read, **columns):
    return read(pd.DataFrame({"y": WALK, **columns}).to_csv(index=False))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_are_left_out_and_give_times_however_the_rows_are_sorted(prepared, read, spelling):
    cells = DAYS.strftime(spelling)
    result = prepared(table_with(read, seen=cells))
    assert (result.rows.columns, result.roles.times) == (("y",), "seen")
    assert "seen (dates or times)" in result.notes[0]
    assert np.diff(result.rows.times).min() >= 0
    order = RNG.permutation(60)
    shuffled = prepared(table_with(read, seen=cells[order]))
    assert shuffled.rows.times.tolist() == result.rows.times[order].tolist()


@pytest.mark.parametrize(
    "cells",
    [
        DAYS.strftime("%B"),
        np.resize(["18-24", "25-34", "35-44"], 60),
        np.resize(["Mayor 1", "Decade 2", "Marine 3"], 60),
        np.resize(["1:20", "1:40", "1:80", "1:160", "1:320"], 60),
        RNG.integers(1990, 2020, 60),
        RNG.integers(100_100, 103_100, 60),
        RNG.integers(15, 40, 60) * 10_000,
    ],
    ids=["months", "ages", "words", "dilutions", "years", "pascals", "prices"],
)
def test_what_only_resembles_dates_is_modelled(prepared, read, cells):
    assert prepared(table_with(read, x=cells)).rows.columns == ("y", "x")


@pytest.mark.parametrize("spelling", ["%m/%d/%Y %I:%M %p", "%Y-%m-%d %I:%M:%S %p", "%b %d, %Y %I%p"])
def test_a_twelve_hour_clock_orders_the_rows(prepared, read, spelling):
    cells = pd.date_range("2021-03-05", periods=60, freq="4h").strftime(spelling)
    assert prepared(table_with(read, seen=cells)).rows.times.tolist() == [*range(60)]


def test_a_spreadsheets_serial_numbers_are_dates_if_they_are_named_so(prepared, read):
    order = RNG.permutation(60)
    rows = prepared(table_with(read, sale_date=41_700 + 9 * order, pay=41_700 + order**2)).rows
    assert (rows.columns, rows.times.tolist()) == (("y", "pay"), order.tolist())


def test_a_named_type_models_dates_in_digits(prepared, read):
    assert "x" in prepared(table_with(read, x=DAYS.strftime("%Y%m")), types="x=ordinal").rows.columns


def test_dates_in_digits_are_no_covariate(prepared, read):
    with pytest.raises(InputError, match=r"x \(dates or times\)"):
        prepared(table_with(read, x=DAYS.strftime("%Y%m")), covariates=("x",))


def test_a_year_for_each_row_gives_times_and_a_row_counter_does_not(prepared, read):
    rows = prepared(table_with(read, year=range(2009, 1949, -1))).rows
    assert (rows.columns, rows.times.tolist()) == (("y", "year"), [*range(60)][::-1])
    assert prepared(table_with(read, day=range(60))).roles.times == "day"
    assert prepared(table_with(read, number=range(60))).rows.times is None


def test_of_several_dates_those_that_the_rows_follow_are_taken_or_else_the_most_distinct(prepared, read):
    born, seen = RNG.permutation(DAYS), DAYS[:20].repeat(3)
    assert prepared(table_with(read, born=born, seen=seen)).roles.times == "seen"
    assert prepared(table_with(read, seen=RNG.permutation(seen), paid=born)).roles.times == "paid"
    assert prepared(table_with(read, died=pd.Series(born[:15]).reindex(range(60)))).roles.times is None


def test_walks_get_the_same_verdicts_when_sorted_by_a_value(prepared):
    walks = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 4)).cumsum(axis=0), columns=[*"abcd"])
    walks["date"] = pd.date_range("2020-01-01", periods=200).strftime("%m/%d/%Y")
    by_date, by_value = (
        learn_graph(prepared(table).rows, IndependenceSettings()) for table in (walks, walks.sort_values("a"))
    )
    assert [*by_value.verdicts] == [*by_date.verdicts]
    assert "edge" not in by_value.verdicts
