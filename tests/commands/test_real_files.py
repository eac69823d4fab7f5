"""The flags for tables as people have them, and what the commands say about such tables."""

import json
import lzma
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from fmog_cli.commands.main import main
from fmog_cli.storage.model_file import load_model

FIT = "--jobs 1 --set models.fmog.kind=gaussian"
CROSSVAL = "--jobs 1 --set 'models={gaussian:}'"


def text(path):
    return Path(path).read_text()


def run_record(folder):
    return json.loads(text(f"{folder}/run.json"))


def test_excluded_columns_are_left_out_of_the_default_and_of_a_saved_graph(fmog, frame):
    fmog("learn-graph t.csv -o g.json")
    for flags in ("--exclude A --exclude c", "--exclude a,c --graph g.json"):
        fmog(f"fit t.csv {flags} -o m.json {FIT}")
        assert load_model(Path("m.json")).density.columns == ("b",)
    assert "Did you mean 'a'?" in fmog("learn-graph t.csv --exclude aa", 2).stderr


def test_a_missing_code_gives_the_clean_result_and_the_model_remembers_it(fmog, frame):
    frame.loc[::10, "a"] = frame.loc[5, "b"] = np.nan
    frame.to_csv("clean.csv", index=False)
    frame.fillna({"a": -999}).to_csv("t.csv", index=False, na_rep="n.d.")
    frame.to_csv("other.csv", index=False, na_rep="lost")
    assert "Warning" not in fmog(f"fit clean.csv -o clean.json {FIT}").stderr
    assert "--missing=-999" in fmog(f"fit t.csv --missing n.d. -o m.json {FIT}", 2).stderr
    assert "Warning" not in fmog(f"fit t.csv --missing=-999 --missing n.d. -o m.json {FIT}").stderr

    for command in ("score", "impute", "predict --target c"):
        expected = fmog(f"{command} clean.json clean.csv").stdout
        assert fmog(f"{command} m.json t.csv").stdout == expected
        assert fmog(f"{command} m.json other.csv --missing lost").stdout == expected
    fmog("show m.json t.csv -o page.html")
    assert "off the scale" not in text("page.html")


def test_a_run_records_the_flags_and_its_config_repeats_it(fmog, frame):
    table = frame.assign(b=(100 * frame.b).round().map("{:,.0f}".format), who=frame.index // 2)
    table.to_csv("t.csv", index=False, sep=";")
    fmog(f"crossval t.csv --thousands , --missing=-9,x --exclude c --groups who -o one {CROSSVAL}")
    config = run_record("one")["config"]
    dataset = config["datasets"]["t"]
    assert dataset["format"] == {"thousands": ",", "missing": ["-9", "x"]}
    assert (dataset["columns"], dataset["exclude"], dataset["groups"]) == (["a", "b"], ["c"], "who")
    Path("c.yaml").write_text(json.dumps(config))
    assert "5 already done" in fmog("crossval --config c.yaml -o one --jobs 1").stderr


@pytest.fixture
def visits(tmp_path):
    """t.csv: six alike visits of each of 30 subjects."""
    rng = np.random.default_rng(0)
    values = np.repeat(rng.normal(size=(30, 3)), 6, axis=0) + 0.2 * rng.normal(size=(180, 3))
    table = pd.DataFrame(values, columns=list("abc")).assign(subject=[f"s{row // 6}" for row in range(180)])
    table.to_csv(tmp_path / "t.csv", index=False)
    return table


@pytest.mark.parametrize(
    "line", ["learn-graph t.csv", f"fit t.csv -o m {FIT}", f"crossval t.csv -o d {CROSSVAL}"]
)
def test_repeated_measures_are_groups_with_a_note_unless_a_flag_settles_it(fmog, visits, line):
    few = "--columns a,b,c"  # or the subjects would be fitted as 30 categories, which is slow
    assert "--groups subject" in fmog(f"{line} {few}").stderr
    assert "--groups" not in fmog(f"{line} {few} --no-groups").stderr
    assert "--groups subject" in fmog(line).stderr
    assert "--groups" not in fmog(f"{line} --groups subject").stderr


def test_ties_in_a_measurement_that_is_not_modelled_are_not_repeated_measures(fmog):
    fmog("init .")
    assert "--groups" not in fmog("learn-graph data/wine.csv --columns hue,proline").stderr


def test_a_column_that_restates_a_modelled_one_names_no_subjects(fmog, visits):
    visits = visits.assign(a=visits.groupby("subject").a.transform("mean"))
    visits.drop(columns="subject").assign(raw=np.exp(-visits.a)).to_csv("t.csv", index=False)
    assert "--groups" not in fmog("learn-graph t.csv --columns a,b,c").stderr


def test_a_fold_column_that_splits_groups_draws_a_warning(fmog, visits):
    visits.assign(whole=visits.index // 60, split=visits.index // 63).to_csv("t.csv", index=False)
    line = f"crossval t.csv --groups subject --dry-run {CROSSVAL} --set folds.column="
    assert "splits" not in fmog(line + "whole").stderr
    assert "splits 1 of the groups" in fmog(line + "split").stderr


def test_groups_that_cannot_serve_are_refused(fmog, visits):
    visits.assign(site="x").to_csv("t.csv", index=False)
    assert "30 groups cannot make 31 folds" in fmog("crossval t.csv --groups subject --folds 31", 2).stderr
    assert "every row in one group" in fmog("learn-graph t.csv --groups site", 2).stderr
    visits.assign(subject=visits.subject.mask(visits.index == 3)).to_csv("t.csv", index=False)
    assert "line 5, column 'subject'" in fmog("learn-graph t.csv --groups subject", 2).stderr


def test_a_fold_column_that_splits_copies_draws_a_warning(fmog, frame):
    pd.concat([frame, frame]).assign(half=np.arange(240) // 120).to_csv("t.csv", index=False)
    line = f"crossval t.csv --copies keep --dry-run {CROSSVAL}"
    assert "splits" not in fmog(f"{line} --exclude half").stderr
    assert "splits 120 of the sets of copied rows" in fmog(f"{line} --set folds.column=half").stderr


@pytest.mark.parametrize("flags", ["", "--groups who", "--covariates c", "--set folds.column=fold"])
def test_blank_rows_count_in_no_fold_or_mean(fmog, frame, flags):
    frame = frame.assign(who=frame.index // 2, fold=frame.index % 3)
    frame.to_csv("t.csv", index=False)
    line = f"crossval t.csv --columns a,b {CROSSVAL} {flags}"
    assert "blank" not in fmog(f"{line} -o clean").stderr
    frame.set_axis(frame.index * 3).reindex(range(360)).to_csv("t.csv", index=False, na_rep="NA")
    assert "blank in every modelled column (240 of 360)" in fmog(f"{line} -o padded").stderr
    assert text("padded/scores.csv") == text("clean/scores.csv")


def test_blank_rows_are_scored_in_their_places_with_a_note(fmog, frame):
    fmog(f"fit t.csv -o m.json {FIT}")
    Path("u.csv").write_text("a,b,c\n1,60,3\nNA,NA,NA\n2,,\n")
    result = fmog("score m.json u.csv")
    assert [float(line) == 0 for line in result.stdout.split()[1:]] == [False, True, False]
    assert "score 0 (rows: 1)" in result.stderr


def test_a_compressed_file_and_a_folder_of_parts_are_named_and_hashed(fmog, frame):
    Path("t.csv.xz").write_bytes(lzma.compress(Path("t.csv").read_bytes()))
    Path("t.parquet").mkdir()
    frame[:60].to_parquet("t.parquet/0.parquet", index=False)
    hashes = set()
    for path, end in (("t.csv.xz", 120), ("t.parquet", 120), ("t.parquet", 119)):
        frame[60:end].to_parquet("t.parquet/1.parquet", index=False)
        fmog(f"crossval {path} --folds 2 -o out {CROSSVAL}")
        hashes.add(run_record("out")["data_sha256"]["t"])
    assert len(hashes) == 3


@pytest.mark.parametrize("suffix", ["csv.xz", "BZ2", "feather", "dta", "sav", "sas7bdat", "jsonl", "arff"])
def test_csv_is_not_written_under_another_formats_name(fmog, suffix):
    assert "Use .csv" in fmog(f"score m.json t.csv -o s.{suffix}", 2).stderr


def test_names_that_a_terminal_cannot_show_are_spelt_out(fmog, frame):
    frame.rename(columns={"a": "δ13C", "b": "é"}).to_csv("t.csv", index=False)

    def run(line):
        result = CliRunner(charset="cp1252").invoke(main, line, catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout_bytes

    for line in ("learn-graph t.csv", "fit t.csv -o m.json --jobs 1 -k 1", "show m.json"):
        assert rb"\u03b413C" in run(line)
    assert b"\xe9" in run("show m.json")
    assert list(pd.read_csv(StringIO(run("sample m.json -n 1").decode()))) == ["δ13C", "é", "c"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_name_that_the_font_lacks_gives_one_plain_note(fmog, frame):
    assert fmog("learn-graph t.csv -o g.png").stderr == "Wrote g.png\n"
    frame.rename(columns={"a": "温度", "b": "वर्षा"}).to_csv("t.csv", index=False)
    note, *rest = fmog("learn-graph t.csv -o g.png -o g.svg").stderr.splitlines()
    assert note.startswith("g.png: The picture's font lacks")
    assert "温度" in note
    assert rest == ["Wrote g.png", "Wrote g.svg"]


def test_names_that_differ_only_in_case_get_files_of_their_own(fmog, frame):
    Path("c.yaml").write_text(
        "datasets: {t: &t {path: t.csv}, T: *t, Wine: *t}\nmodels: {é: &m {kind: gaussian}, É: *m, M: *m}",
        encoding="utf-8",
    )
    fmog("fit --config c.yaml -o out --jobs 1")
    assert len({str(path).casefold() for path in Path("out").glob("*/models/*")}) == 9
    assert Path("out/Wine/models/M.json").exists()


def test_impute_never_overwrites_a_word_that_could_be_an_answer(fmog, frame):
    frame.assign(pets=frame.index % 3 + 1).to_csv("t.csv", index=False)
    frame.assign(pets=["None", 1, 2, 3] * 30).to_csv("u.csv", index=False)

    def pets(line):
        return {row.split(",")[-1] for row in fmog(line).stdout.split()[1::4]}

    fmog(f"fit t.csv -o m.json {FIT}")
    assert "line 2, column 'pets': None could be an answer" in fmog("impute m.json u.csv", 2).stderr
    assert pets("impute m.json u.csv --missing None") <= {"1", "2", "3"}
    fmog(f"fit u.csv --types pets=nominal -o named.json {FIT}")
    assert pets("impute named.json u.csv") == {"None"}
