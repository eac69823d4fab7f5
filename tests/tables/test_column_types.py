"""Which type each column gets, and its cells on the way in and out."""

from math import inf

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter, ValidationError

from fmog_cli.errors import InputError
from fmog_cli.model.columns.categorical import Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous, Integer
from fmog_cli.model.columns.types import Types
from fmog_cli.model.regression import Arrows
from fmog_cli.spec.roles import Roles
from fmog_cli.spec.types import NamedTypes
from fmog_cli.tables.coding import coded, decoded
from fmog_cli.tables.column_types import choose_types
from fmog_cli.tables.file_types import frame_chunk

ROWS = np.arange(400)
NORMAL = np.random.default_rng(0).normal(size=400)
named = TypeAdapter(NamedTypes).validate_python


def table_of(**columns):
    return frame_chunk(pd.DataFrame(columns), "t")


def types_of(table, types="auto"):
    return choose_types(table, Arrows(table.names, (), {}), Roles(types=types))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (NORMAL, Continuous()),
        (NORMAL.round(1), Continuous()),
        (np.exp(NORMAL), Continuous(0)),
        (NORMAL.clip(-1, 1.5), Continuous(-1, 1.5)),
        ((10 * NORMAL).round(), Integer()),
        ((100 + 10 * NORMAL).round(), Integer(0)),
        ((100 + 10 * NORMAL).round().clip(90, 115), Integer(90, 115)),
        ((1e9 * NORMAL).round(), Continuous()),
        (np.resize([10, 2, 0.5, np.nan], 400), Ordinal(("0.5", "2", "10"))),
        (np.resize(["b", "10", "9", "a"], 400), Nominal(("9", "10", "a", "b"))),
        (NORMAL[:8], Continuous()),
        (NORMAL > 0, Nominal(("False", "True"))),
        (pd.Categorical(["hi", "lo"] * 200, ["lo", "mid", "hi"], ordered=True), Ordinal(("lo", "hi"))),
    ],
)
def test_auto_gives_the_type_that_the_cells_show(cells, expected):
    assert types_of(table_of(a=cells))["a"] == expected


def test_numbers_stay_plain_if_asked_and_in_a_covariate():
    table = table_of(n=ROWS % 3, word=np.resize(["x", "y"], 400))
    assert types_of(table, "continuous").by_name == {"word": Nominal(("x", "y"))}
    assert choose_types(table, Arrows((), table.names, {}), Roles()).by_name == {"word": Nominal(("x", "y"))}


def test_auto_leaves_out_what_does_not_repeat_unless_its_type_is_named(prepared):
    def words(n):
        return [f"w{row % n}" for row in ROWS]

    table = table_of(
        few=words(30),
        many=words(80),
        sparse=words(90),
        text=words(400),
        subject=words(40),
        same=words(1),
        zip=ROWS % 20,
        n=ROWS,
        rownames=ROWS**2,
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS % 5, "D"),
    )
    choice = prepared(table)
    assert choice.rows.columns == ("few", "many")
    assert (
        "sparse, text (free text, ids or over 100 categories); same (constant); zip (an id" in choice.notes[0]
    )
    assert prepared(table, types="zip=nominal,sparse=nominal").rows.columns == (
        "few",
        "many",
        "sparse",
        "zip",
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a=binary", "Unknown type 'binary'. Use nominal"),
        ("a=count", "Unknown type 'count'. Use integer"),
        ("a=nomial", "Unknown type 'nomial'. Did you mean 'nominal'"),
        ("nominal", "should be auto or continuous, or name"),
        ("a=nominal,a=integer", "each column once"),
        ({"a": {"type": "nominal", "lower": 0}}, "has no bounds"),
        ({"a": {"type": "integer", "categories": [1, 2]}}, "has no categories"),
        ({"a": {"type": "integer", "lower": 0.5}}, "whole numbers"),
        ({"a": {"type": "continuous", "lower": 1, "upper": 1}}, "do not rise"),
        ({"a": {"type": "ordinal", "categories": ["x", "x"]}}, "each of them once"),
    ],
)
def test_a_type_with_no_meaning_is_refused(given, message):
    with pytest.raises(ValidationError, match=message):
        named(given)


def test_measurements_that_are_stored_as_text_are_refused(prepared):
    with pytest.raises(InputError, match="stored as text"):
        prepared(table_of(a=NORMAL.astype(str), b=NORMAL))


def test_ranked_text_needs_its_order_unless_that_is_beyond_doubt():
    with pytest.raises(InputError, match=r"needs its categories in order.*\[LEAST, \.\.\., MOST\]"):
        types_of(table_of(a=["silver", "gold", "bronze"]), "a=ordinal")
    table = table_of(a=["mid", "low", "high", "low"])
    assert types_of(table)["a"] == Ordinal(("low", "mid", "high"))
    with pytest.raises(InputError, match="row 2, column 'a': 'high' is not among"):
        types_of(table, named({"a": {"type": "ordinal", "categories": ["low", "mid"]}}))
    order = {"type": "ordinal", "categories": ["low", "mid", "high"]}
    assert coded(table, ["a"], types_of(table, named({"a": order}))).T.tolist() == [[1, 0, 2, 0]]


def test_a_category_is_known_however_it_is_saved(read):
    types = Types({"a": Nominal(("False", "True")), "b": Nominal(("01", "=x", "y"))})
    values = coded(read("a,b\nTRUE,1.0\nfalse,'=x\n,z\n"), ["a", "b"], types)
    np.testing.assert_array_equal(values, [[1, 0], [0, 1], [np.nan, Nominal.NEW]])


def test_none_is_a_category_among_words_and_a_blank_beside_zero(read):
    table = read("a,b\nNone,None\nSome,0\nNA,2\nSome,2\n")
    types = types_of(table)
    assert types.by_name == {"a": Nominal(("None", "Some")), "b": Ordinal(("0", "2"))}
    np.testing.assert_array_equal(coded(table, ["a", "b"], types).T, [[0, 1, np.nan, 1], [np.nan, 0, 1, 1]])
    assert coded(read("a,b\nNone,1\n"), ["a"], types).tolist() == [[0]]
    assert np.isnan(coded(table.without(["None"]), ["a"], types)[0, 0])


def test_a_minus_is_a_category_beside_a_plus(read, prepared):
    table = read("rhesus,dash\n" + "+,a\n-,b\n+,-\n" * 4)
    assert prepared(table).rows.columns == ("rhesus", "dash")
    types = types_of(table)
    assert types.by_name == {"rhesus": Nominal(("+", "-")), "dash": Nominal(("a", "b"))}
    np.testing.assert_array_equal(coded(table, table.names, types)[:3], [[0, 0], [1, 1], [0, np.nan]])


def test_na_among_codes_like_it_is_a_category_if_it_is_listed(read):
    table = read("continent,sex\nEU,male\nNA,NA\nAS,female\n")
    listed = named({"continent": {"type": "nominal", "categories": ["NA", "AS", "EU"]}})
    types = types_of(table, listed)
    np.testing.assert_array_equal(coded(table, table.names, types).T, [[2, 0, 1], [1, np.nan, 0]])


def test_whole_numbers_come_out_whole_and_a_stray_fraction_is_kept():
    assert decoded(np.array([3.0, -2.0]), Integer(-inf)).dtype == np.int64
    assert list(map(str, decoded(np.array([3.0, 2.5]), Integer()))) == ["3", "2.5"]


@pytest.mark.parametrize("listed", [np.array([3, 1, 2]), pd.Index([3, 1, 2]), (3, 1, 2)])
def test_categories_may_come_in_any_ordered_collection(listed):
    assert named({"a": {"type": "ordinal", "categories": listed}})["a"].categories == ("3", "1", "2")


def test_a_lone_word_among_few_numbers_is_offered_as_a_category():
    table = table_of(cylinders=[4, 6, 8] * 10 + ["rotary"])
    with pytest.raises(InputError, match=r"'rotary' is not a number.*--types cylinders=nominal"):
        types_of(table)
    types = types_of(table, named("cylinders=nominal"))
    assert types["cylinders"] == Nominal(("4", "6", "8", "rotary"))


def test_leading_zeros_make_labels_of_numbers_that_are_no_times(prepared, read):
    rng = np.random.default_rng(0)
    columns = {
        "branch": np.resize([f"{26 * at:03}" for at in range(12, 0, -1)], 120),
        "account": [f"{number:06}" for number in rng.integers(10**6, size=120)],
        "hour": [f"{hour:02}" for hour in rng.integers(24, size=120)],
        "slip": ["07", *rng.integers(30, size=119)],
    }
    table = read(pd.DataFrame(columns).to_csv(index=False))
    arrows = prepared(table).rows.arrows
    words = {name: arrows.types[name].word for name in arrows.columns}
    assert words == {"branch": "nominal", "hour": "integer", "slip": "integer"}
    assert arrows.types["branch"].categories[:2] == ("026", "052")
    for types in ("branch=integer", "continuous"):
        assert prepared(table, types=types).rows.values[0, 0] == 312
