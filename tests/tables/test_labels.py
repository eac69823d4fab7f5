"""Labels keep their spelling, a category's spellings are one, and a word is not always a blank."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from fmog_cli.errors import InputError
from fmog_cli.model.columns.categorical import Nominal, Ordinal
from fmog_cli.model.columns.types import Types
from fmog_cli.spec.roles import Roles
from fmog_cli.tables.coding import coded
from fmog_cli.tables.csv import parsing
from fmog_cli.tables.prepare import prepare

IDS = [str(876543210987654321 + step) for step in range(4)]
CODES = ["714.3", "714.30", "007", "7", "714.0", "714"]


def as_csv(cells, **how):
    frame = pd.DataFrame({"x": np.arange(len(cells)) + 0.5, "c": pd.Series(cells, dtype=object)})
    return frame.to_csv(index=False, **how)


def saved(write, **how):
    write(file := io.BytesIO(), **how)
    return file.getvalue()


def codes(table, kind):
    return coded(table, ["c"], Types({"c": kind}))[:, 0].tolist()


FORMATS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "csv, row by row": lambda frame: frame.to_csv(index=False) + "\n",
    "json": lambda frame: json.dumps(frame.to_dict("records")),
    "parquet": lambda frame: frame.to_parquet(),
    "xlsx": lambda frame: saved(frame.astype(str).to_excel, index=False),
    "stata": lambda frame: saved(frame.astype(str).to_stata, write_index=False),
}


@pytest.mark.parametrize("cells", [[*map(int, IDS)], CODES], ids=["long ids", "codes"])
@pytest.mark.parametrize("kind", FORMATS)
def test_labels_keep_their_spelling(read, kind, cells):
    table = read(FORMATS[kind](pd.DataFrame({"c": cells, "x": 0.5})))
    assert table.labels("c") == table.columns["c"].words.tolist() == [*map(str, cells)]
    assert codes(table, Nominal(tuple(map(str, cells)))) == [*range(len(cells))]


def test_a_spelling_far_down_a_file_is_kept(read, monkeypatch):
    monkeypatch.setattr(parsing, "BLOCK_SIZE", 500)
    cells = ["1.5"] * 300 + CODES + IDS
    assert read(as_csv(cells)).take(np.arange(299, 310)).labels("c") == cells[299:]


def test_categories_that_were_saved_by_value_still_match(read):
    kind = Nominal(("7", "714.3", repr(float(IDS[0])), "15%"))
    assert codes(read(as_csv(["007", "714.30", IDS[0], "15%"])), kind) == [0, 1, 2, 3]
    assert codes(read(as_csv(["10%", "5.0%"])), Ordinal(("5", "10"))) == [1, 0]
    assert codes(read(as_csv(["10%", "5%"])), Nominal(("10%", "5%"))) == [0, 1]


def test_a_code_for_a_blank_is_still_the_label_of_a_group(read):
    table = read(as_csv(["8", "9", "lost"]), missing="9,lost")
    assert table.columns["c"].blanks.tolist() == [False, True, True]
    assert table.take(np.array([1, 2])).labels("c") == ["9", "lost"]


@pytest.mark.parametrize(
    "spellings",
    [
        ["Yes", "yes ", "yes.", "YES", "\uff39\uff45\uff53"],
        ["No", "no", "NO", "no."],
        ["old male", "OLD MALE", "old  male"],
        ["Да", "да"],
    ],
)
def test_spellings_of_a_category_are_one(read, spellings):
    usual = spellings[0]
    table = read(as_csv([*spellings[::-1], usual, "other"]))
    assert table.columns["c"].words.tolist() == [usual] * (len(spellings) + 1) + ["other"]
    assert codes(read(as_csv(spellings[1:])), Nominal(("other", usual))) == [1] * (len(spellings) - 1)
    apart = tuple(dict.fromkeys(map(str.strip, spellings)))  # as an earlier model may have them
    assert codes(read(as_csv(apart)), Nominal(apart)) == [*range(len(apart))]


@pytest.mark.parametrize(
    "cells",
    [
        "AA Aa aa",
        "AABB AaBb aabb Aabb",
        "A a",
        "mW MW",
        "Co CO",
        "A+ A- A <5 >5",
        "aBc ABC",
        "1 yes 0 no",
        "0" * 90 + "x y",
    ],
)
def test_case_and_signs_tell_codes_apart(read, cells):
    assert read(as_csv(cells.split())).columns["c"].words.tolist() == cells.split()


def test_initials_of_two_answers_are_one_in_either_case(read):
    assert read(as_csv([*"MmMFFf"])).columns["c"].words.tolist() == [*"MMMFFF"]


@pytest.mark.parametrize("save", [as_csv, lambda cells: pd.DataFrame({"c": cells}).to_parquet()])
def test_ones_and_zeros_among_truths_are_truths(read, save):
    table = read(save(["1", "TRUE", "1", "0", "FALSE", "false ", "FALSE"]))
    assert table.numbers(["c"])[:, 0].tolist() == [1, 1, 1, 0, 0, 0, 0]
    assert table.columns["c"].words.tolist() == ["TRUE"] * 3 + ["FALSE"] * 4
    assert codes(table, Ordinal(("0", "1"))) == codes(table, Nominal(("False", "True"))) == [1] * 3 + [0] * 4
    assert not read(save(["2", "TRUE", "0"])).columns["c"].is_boolean


@pytest.mark.parametrize("end", ["", "\n"], ids=["at once", "row by row"])
@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ('"x","c"\n1,"NA"\n2,"EMEA"\n3,NA\n', ["NA", "EMEA", None]),
        ('"x","c"\n1,"N/A"\n2,"mild"\n3,"null"\n', ["N/A", "mild", "null"]),
        ('"","c"\n"1","NA"\n"2","North"\n', ["NA", "North"]),
        ('"x","c"\n1,"None"\n2,2\n3,1\n', ["None", "2", "1"]),
        ('"x","c"\n1,"DE"\n2,NA\n3,"FR"\n', ["DE", None, "FR"]),
        ('x,c\n1,"a,""NA"",b"\n2,NA\n', ['a,"NA",b', None]),
        (as_csv(["NA", "DE"], quoting=csv.QUOTE_ALL), ["NA", "DE"]),
        (as_csv(["NA", "male"], quoting=csv.QUOTE_ALL), [None, "male"]),
        (as_csv(["NA", 31.5], quoting=csv.QUOTE_ALL), [None, "31.5"]),
        (as_csv([None, 31.5], quoting=csv.QUOTE_NONNUMERIC, na_rep="NA"), [None, "31.5"]),
        (as_csv(["NA", "MALE", "FEMALE"]), [None, "MALE", "FEMALE"]),
        (as_csv(["NA", 1, 2]), [None, "1", "2"]),
        (as_csv(["None", 0, 1]), [None, "0", "1"]),
        (as_csv(["None", True, False]), [None, "True", "False"]),
        (as_csv(["None", *range(18, 60)]), [None, *map(str, range(18, 60))]),
        (as_csv(["Nan", "Nan"]), ["Nan", "Nan"]),
    ],
)
def test_a_quoted_word_is_text_and_a_plain_blank_raises_no_doubt(read, content, labels, end):
    table = read(content + end)
    assert table.columns["c"].words.tolist() == labels
    assert table.columns["c"].blanks.tolist() == [label is None for label in labels]
    table.check_words("c")


@pytest.mark.parametrize(
    "cells", [["None", 1, 2, 3], ["None", *[0.5, 25, 50] * 3], ["NA", "DE", "FR"], ["NA", "EMEA", "Other"]]
)
def test_an_unquoted_word_that_could_be_an_answer_is_refused_until_it_is_named(read, cells):
    word = cells[0]
    table = read(as_csv(cells * 9))
    with pytest.raises(InputError, match=rf"line 2, column 'c': {word} .*--missing {word} .*c=nominal"):
        prepare(table, Roles(types="auto"))
    assert np.isnan(prepare(table.without([word]), Roles(types="auto")).rows.values[0, 1])
    rows = prepare(table, Roles(types="c=nominal")).rows
    assert rows.arrows.types["c"].categories[int(rows.values[0, 1])] == word


def test_none_ranks_below_the_numbers_of_an_ordinal_column_and_is_no_integer(read):
    table = read(as_csv([2, "None", 1] * 9))
    assert prepare(table, Roles(types="c=ordinal")).rows.arrows.types["c"].categories == ("None", "1", "2")
    assert np.isnan(prepare(table, Roles(types="c=integer")).rows.values[1, 1])


@pytest.mark.parametrize(
    ("messy", "clean"),
    [("Yes yes. No Yes no No", "Yes Yes No Yes No No"), ("1 TRUE 0 FALSE", "TRUE TRUE FALSE FALSE")],
)
def test_mixed_spellings_give_the_clean_rows_with_a_note(read, messy, clean):
    mixed, plain = (prepare(read(as_csv(cells.split() * 5)), Roles(types="auto")) for cells in (messy, clean))
    assert mixed.rows.arrows.types == plain.rows.arrows.types
    np.testing.assert_array_equal(mixed.rows.values, plain.rows.values)
    (note,) = {*mixed.notes} - {*plain.notes}
    assert f"{messy.split()[-2]!r} as {clean.split()[-2]!r} in c" in note


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        ("Yes Yes Y y No No N", ("No", "Yes")),
        ("M M male Female Female f", ("Female", "M")),
        ("M male F unknown", ("F", "M", "male", "unknown")),
    ],
)
def test_an_initial_is_its_word_in_a_column_of_two_answers(prepared, read, cells, categories):
    assert (
        prepared(read("\n".join(["a", *cells.split() * 3]), header=1)).rows.arrows.types["a"].categories
        == categories
    )


def test_na_beside_the_code_of_a_region_is_refused(prepared, read):
    with pytest.raises(InputError, match="NA could be an answer"):
        prepared(read("region,a\n" + "Europe,1\nAsia,2\nSA,3\nNA,4\n" * 3))


def test_the_remedy_for_none_among_counts_spares_it_among_words(prepared, read):
    text = "pets,pain\n" + "None,None\n1,Mild\n2,Severe\n3,None\n" * 5
    with pytest.raises(InputError, match="--missing pets=None "):
        prepared(read(text))
    assert np.isnan(prepared(read(text, missing="pets=None")).rows.values).sum(axis=0).tolist() == [5, 0]
