"""On seeded random tables in every format: no row is lost, and filling changes only the blanks."""

import csv
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from fmog_cli.tables import file_types
from fmog_cli.tables.csv import parsing
from fmog_cli.tables.reading import read_chunks, read_table
from fmog_cli.tables.writing import filled_csv, unguard

TEXTS = ["plain", "a, b", 'say "hi"', "two\nlines", "#5", "é", "e\u0301", "007", "1.50", "$3", "x;y", "TRUE"]
FORMULAS = ["+1+1", "@SUM(1,1)", "-2+3", " =1+1", "\t=1+1", "=1+1"]


def random_rows(seed):
    """Each cell as text. Some rows repeat, and some have only one cell."""
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(20, 60)
    rows = pd.DataFrame(
        {
            "a": (rng.integers(-999, 999, n_rows) + rng.choice([0.125, 0.5], n_rows)).astype(str),
            "id": rng.integers(10**17, 10**18, n_rows).astype(str),
            "note": rng.choice(TEXTS[: rng.integers(3, len(TEXTS) + 1)], n_rows),
        }
    ).mask(rng.random((n_rows, 3)) < 0.3, "")
    return rows[(rows != "").any(axis=1)].sample(n_rows, replace=True, random_state=seed, ignore_index=True)


def typed(rows, whole=int):
    def column(name, convert):
        return pd.Series([convert(cell) if cell else None for cell in rows[name]], dtype=object)

    return pd.DataFrame(
        {"a": column("a", float).astype(float), "id": column("id", whole), "note": column("note", str)}
    )


def arff(rows, path):
    head = "@relation t\n@attribute a real\n@attribute id string\n@attribute note string\n@data\n"
    cells = rows.map(lambda cell: json.dumps(cell, ensure_ascii=False) if cell else "?")
    path.write_text(head + "\n".join(map(",".join, cells.to_numpy())), encoding="utf-8")


WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "quoted": lambda rows, path: rows.to_csv(path, index=False, quoting=csv.QUOTE_ALL),
    "tsv.gz": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda rows, path: typed(rows).to_json(path, orient="records", lines=True),
    "parquet": lambda rows, path: typed(rows).to_parquet(path),
    "decimals": lambda rows, path: typed(rows, Decimal).to_parquet(path),
    "feather": lambda rows, path: typed(rows).to_feather(path),
    "xlsx": lambda rows, path: typed(rows, str).to_excel(path, index=False),
    "dta": lambda rows, path: pyreadstat.write_dta(typed(rows, str), path),
    "sav": lambda rows, path: pyreadstat.write_sav(typed(rows, str), path),
    "zsav": lambda rows, path: pyreadstat.write_sav(typed(rows, str), path, compress=True),
    "xpt": lambda rows, path: pyreadstat.write_xport(typed(rows, str), path),
    "arff": arff,
}


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(parsing, "BLOCK_SIZE", 600)
    monkeypatch.setattr(file_types, "_CELLS_IN_A_CHUNK", 60)


def filled(path):
    text = "".join(filled_csv(chunk, ["a"], np.full((chunk.n_rows, 1), 0.25)) for chunk in read_chunks(path))
    return list(csv.reader(io.StringIO(text)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", WRITERS)
def test_no_row_is_lost_and_every_cell_that_is_not_filled_comes_back(tmp_path, kind, seed):
    WRITERS[kind](rows := random_rows(seed), path := tmp_path / f"t.{kind}")
    table = read_table(path)
    np.testing.assert_array_equal(table.numbers(["a"])[:, 0], typed(rows).a)
    assert [label or "" for label in table.columns["id"].labels] == list(rows.id)
    assert filled(path) == [list(rows), *rows.replace({"a": {"": "0.25"}}).to_numpy().tolist()]


@pytest.mark.parametrize("seed", range(10))
def test_only_wholly_empty_rows_are_skipped(read, seed):
    rng = np.random.default_rng(seed)
    lines = rng.choice(["1.5,x", "2,", ",y", "NA,NA", "3,#z", ",", "", " "], 300)
    table = read("a,b\n" + "0.5,w\n" * 3 + "\n".join(lines))
    assert table.lines[3:].tolist() == [at for at, line in enumerate(lines, start=5) if line.strip(", ")]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1001, 1061, 2, name="sample"),
        pd.RangeIndex(5, 35),
        pd.Index([f"S{row}" for row in range(30)]),
        pd.MultiIndex.from_product([range(10), [*"xyz"]], names=[None, "arm"]),
    ],
    ids=["named range", "range", "labels", "two levels"],
)
@pytest.mark.parametrize("kind", ["parquet", "feather"])
def test_a_saved_index_comes_back(tmp_path, index, kind):
    frame = pd.DataFrame({"a": 0.5}, index)
    getattr(frame, f"to_{kind}")(tmp_path / "t")
    assert filled(tmp_path / "t") == list(csv.reader(frame.to_csv().splitlines()))


def test_decimals_keep_every_digit(tmp_path):
    amounts = ["98765432109876543.21", "0.10"]
    pq.write_table(pa.table({"a": [0.5, None], "b": [*map(Decimal, amounts)]}), tmp_path / "t")
    assert [row[1] for row in filled(tmp_path / "t")[1:]] == amounts


def test_inert_text_does_not_become_a_formula(tmp_path):
    pd.DataFrame({"a": 0.5, "b": FORMULAS}, FORMULAS).to_parquet(tmp_path / "t")
    for label, _, cell in filled(tmp_path / "t")[1:]:
        assert label == cell == "'" + unguard(cell)
    assert [unguard(row[2]) for row in filled(tmp_path / "t")[1:]] == FORMULAS


def test_a_quoted_word_is_still_quoted_and_a_blank_is_not(tmp_path):
    (tmp_path / "t").write_text('"a","b"\n"NA","NA"\nNA,NA\n"EU","x"\n')
    (chunk,) = read_chunks(tmp_path / "t")
    assert filled_csv(chunk, ["a"], np.full((3, 1), "NA", object)) == 'a,b\n"NA","NA"\n"NA",NA\nEU,x\n'
