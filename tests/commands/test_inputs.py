"""The ways in which a table reaches a command."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fmog_cli.commands.main import main

GAUSSIAN = "--jobs 1 --set models={gaussian:}"


def test_every_way_of_saving_gives_the_same_scores(fmog, frame):
    frame.assign(a=frame.a.round(0) + np.arange(120) % 13).to_csv("t.csv", index=False)  # 3.0 here, 3 in xlsx
    frame = pd.read_csv("t.csv")
    frame.to_excel("t.xlsx", index=False)
    frame.astype("float32").to_parquet("t.parquet")
    Path("t.csv.gz").write_bytes(gzip.compress(frame.to_csv(sep=";", decimal=",").encode("utf-16")))
    names = ("t.csv", "t.xlsx", "t.parquet", "t.csv.gz")
    for name in names:
        fmog(f"crossval {name} -o out-{name} --folds 2 {GAUSSIAN}")
    assert len({Path(f"out-{name}/scores.csv").read_bytes() for name in names}) == 1


@pytest.mark.parametrize(
    "line", ["learn-graph -", f"crossval - -o out --folds 2 {GAUSSIAN}", "score m.json -"]
)
def test_standard_input_and_the_table_flags_serve_every_command(fmog, frame, line):
    fmog("fit t.csv -o m.json --set models.fmog.kind=gaussian")
    runner, flags = CliRunner(), "--separator : --decimal , --header 2 --encoding utf-16-le"
    odd = ("x:y:z\n" + frame.to_csv(sep=":", decimal=",", index=False)).encode("utf-16-le")
    plain = runner.invoke(main, line.split(), input=Path("t.csv").read_bytes())
    told = runner.invoke(main, f"{line} {flags}".split(), input=odd)
    assert (plain.exit_code, told.exit_code) == (0, 0)
    assert plain.stdout == told.stdout != ""


@pytest.mark.parametrize("flag", ["--separator ab", "--decimal x", "--header maybe", "--encoding rot13"])
def test_a_bad_table_flag_is_refused(fmog, frame, flag):
    name, value = flag.split()
    message = fmog(f"learn-graph t.csv {flag}", 2).stderr
    assert f"'{name}'" in message
    assert f"but found '{value}'" in message


def test_names_that_yaml_misreads_survive_saving_and_loading(fmog, frame):
    names = ["NO", "NO2", "on", "010"]
    frame.assign(d=frame.c**2).set_axis(names, axis=1).to_csv("t.csv", index=False)
    Path("c.yaml").write_text(
        "datasets: {t: {path: t.csv, columns: [NO, NO2, on, 010]}}\nmodels: {gaussian: }"
    )
    fmog("fit --config c.yaml -o out")
    assert json.loads(Path("out/t/graph.json").read_text())["nodes"] == names
    assert fmog("sample out/t/models/gaussian.json -n 1").stdout.startswith("NO,NO2,on,010\n")


def test_a_row_of_totals_is_refused(fmog, frame):
    pd.concat([frame, frame.sum().round(3).to_frame().T]).to_csv("t.csv", index=False)
    assert "line 122 holds the columns' totals" in fmog("learn-graph t.csv", 2).stderr


def test_a_column_that_is_blank_in_one_training_fold_is_refused(fmog, frame):
    fold = np.arange(120) % 2
    frame.assign(fold=fold, c=frame.c.where(fold == 1)).to_csv("t.csv", index=False)
    message = fmog("crossval t.csv -o out --set folds.column=fold", 2).stderr
    assert "training rows of fold 1: column 'c' is all blank" in message


def test_too_many_columns_are_refused(fmog):
    pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2001))).add_prefix("x").to_csv("t.csv")
    assert "2,001 columns would be modelled, and the limit is 2,000" in fmog("learn-graph t.csv", 2).stderr


def test_names_stay_text_in_a_run_and_write_nothing_outside_it(fmog, frame, tmp_path):
    Path("c.yaml").write_text("datasets: {../x: {path: t.csv}}\nfolds: 2\nmodels: {=1+1: {kind: gaussian}}")
    fmog("crossval --config c.yaml -o out --jobs 1")
    assert Path("out/scores.csv").read_text().splitlines()[1].startswith("../x,'=1+1,1,")
    assert {path.name for path in tmp_path.iterdir()} == {"c.yaml", "t.csv", "out"}
