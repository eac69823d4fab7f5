import json
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

from tests.fits import SAMPLES

GAUSSIAN = "--set models.fmog.kind=gaussian"


def read(result):
    return pd.read_csv(StringIO(result.stdout))


def document(path):
    return json.loads(Path(path).read_text())


def test_a_learnt_graph_feeds_a_fit_whose_scores_are_in_the_tables_units(fmog, frame):
    assert "{a, b} {c}" in fmog("learn-graph t.csv -o g.json -o g.png").stdout
    assert document("g.json")["edges"] == [["a", "b"]]
    assert Path("g.png").read_bytes().startswith(b"\x89PNG")
    assert "converged" in fmog("fit t.csv --graph g.json -o m.json --set models.fmog.kind=gaussian").stdout

    frame.iloc[:, ::-1].assign(note="text").to_csv("shuffled.csv", index=False)
    pair = frame[["a", "b"]]
    expected = multivariate_normal(pair.mean(), pair.cov(ddof=0)).logpdf(pair)
    expected += norm(frame.c.mean(), frame.c.std(ddof=0)).logpdf(frame.c)
    scores = read(fmog("score m.json shuffled.csv"))
    assert list(scores) == ["log_density"]
    np.testing.assert_allclose(scores.log_density, expected, atol=1e-3)
    assert document("m.json")["fit"]["train_loglik"] == pytest.approx(scores.log_density.mean(), abs=1e-12)


def test_a_graph_file_chooses_the_columns_unless_they_are_named(fmog, frame):
    fmog("learn-graph t.csv --columns b,a -o g.json")
    fmog(f"fit t.csv --graph g.json -o both.json {GAUSSIAN}")
    fmog(f"fit t.csv --graph g.json --columns A -o one.json {GAUSSIAN}")
    assert [[c["name"] for c in document(f"{name}.json")["columns"]] for name in ("both", "one")] == [
        ["b", "a"],
        ["a"],
    ]
    assert "no column 'c'" in fmog("fit t.csv --graph g.json --columns a,c -o m.json", 2).stderr


def test_each_column_can_have_its_own_levels(fmog, frame):
    fmog("fit t.csv -o m.json --set 'models.fmog={k: {a: 3, b: 1}, margins: none, estimator: ml}'")
    assert [len(column["means"]) for column in document("m.json")["columns"]] == [3, 1, 2]


@pytest.mark.parametrize("n_rows", [1, 7, 1000])
def test_samples_are_seeded_and_have_the_models_columns(fmog, n_rows):
    line = f"sample {SAMPLES / 'model-v1.json'} -n {n_rows}"
    rows = read(fmog(line))
    assert (list(rows), len(rows)) == (["age", "trestbps", "thalach", "oldpeak"], n_rows)
    assert rows.equals(read(fmog(line)))
    assert not rows.equals(read(fmog(f"{line} --seed 1")))


def test_a_formula_as_a_name_stays_text_and_scores_again(fmog, frame):
    frame.rename(columns={"a": "=1+1"}).to_csv("t.csv", index=False)
    fmog(f"fit t.csv -o m.json {GAUSSIAN}")
    fmog("sample m.json -n 5 -o drawn.csv")
    assert Path("drawn.csv").read_text().startswith("'=1+1,b,c\n")
    assert len(read(fmog("score m.json drawn.csv"))) == 5


def test_a_config_fills_a_folder_and_no_name_escapes_it(fmog, frame, tmp_path):
    Path("c.yaml").write_text(
        "datasets: {t: {path: t.csv}, ../x: {path: t.csv}}\nmodels: {gaussian: {}, ../y: {kind: gaussian}}"
    )
    fmog("learn-graph --config c.yaml -o graphs")
    fmog("fit --config c.yaml -o fits")
    names = ["graph.json", "models/gaussian.json", "models/%2E.%2Fy.json"]
    expected = {f"fits/{dataset}/{name}" for dataset in ("t", "%2E.%2Fx") for name in names}
    expected |= {"graphs/t/graph.json", "graphs/%2E.%2Fx/graph.json"}
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.json")} == expected


def test_left_out_columns_are_named_unless_quiet(fmog, frame):
    frame.assign(flag=frame.a > 3, site="x").to_csv("t.csv", index=False)
    assert "left out site (constant)" in fmog("learn-graph t.csv").stderr
    assert fmog("learn-graph t.csv --quiet").stderr == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -o m.json", "absent.csv"),
        ("fit --config absent.yaml -o out", "Cannot read the config absent.yaml"),
        ("fit -o m.json", "either a TABLE or --config"),
        ("fit t.csv", "-o model.json"),
        ("fit t.csv -o t.csv", "is an input"),
        ("fit t.csv -o t.csv/m.json", "not a writable folder"),
        ("fit t.csv -o .", "it is a folder"),
        ("fit t.csv -o m.json --columns a,bb", "no column 'bb'. Did you mean 'b'?"),
        ("fit typo.csv -o m.json", "typo.csv, line 3, column 'b': '1.2.3' is not a number"),
        (
            "fit t.csv -o m.json --set models.fmog.kk=2",
            "--set models.fmog.kk=2: models.fmog: Unknown key 'kk'",
        ),
        ("fit t.csv -o m.json --set seed", "expected dotted.key=value"),
        ("fit t.csv -o m.json --set models.fmog.k.z=2", "'z' is not a modelled column"),
        ("fit t.csv -o m.json --set models.lvm.k=2", "saves one model"),
        ("fit t.csv -o m.json --set graph.edges=[[a,z]]", "no column 'z'"),
        ("fit t.csv -o m.json --set datasets.t.steps.z=1", "no column 'z'"),
        ("fit t.csv -o m.json -k 0", "-k: models.fmog.k"),
        (
            "fit wide.csv -o m.json --set 'models.fmog={k: 2, indicators: independent, inference: exact}'",
            "1,099,511,627,776 configurations",
        ),
        ("fit huge.csv -o m.json", "Rescale it"),
        ("score m.json t.csv -o s.parquet", "plain CSV"),
        ("learn-graph t.csv -o g.gif", ".graphml"),
        ("score t.csv t.csv", "not a valid model file"),
        (f"score {SAMPLES / 'model-v1.json'} t.csv -o s.csv", "no column 'age'"),
        ("crossval t.csv -o out --folds 500", "120 rows cannot make 500 folds"),
        ("crossval wide.csv -o out --jobs 1 --set models.lvm.k=2", "model 'lvm'"),
        ("report .", "run.json"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(fmog, frame, tmp_path, line, message):
    frame.astype(str).assign(b=lambda t: t.b.mask(t.index == 1, "1.2.3")).to_csv("typo.csv", index=False)
    (frame * 1e200).to_csv("huge.csv", index=False)
    noise = np.random.default_rng(0).normal(size=(120, 40))
    pd.DataFrame(noise + frame[["a"]].to_numpy()).add_prefix("x").to_csv("wide.csv", index=False)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    result = fmog(line, 2)
    assert message in result.stderr
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
def test_a_closed_pipe_ends_quietly():
    line = [sys.executable, "-m", "fmog_cli", "sample", SAMPLES / "model-v1.json", "-n", "50000"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"age,trestbps,thalach,oldpeak\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "fmog_cli", "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {row.split("|")[-1].strip() for row in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "pydantic", "joblib", "tqdm"}


def test_a_graph_that_was_read_from_the_output_folder_is_not_replaced(fmog, frame):
    Path("c.yaml").write_text("datasets: {t: {path: t.csv}}\nmodels: {gaussian: {}}")
    fmog("learn-graph --config c.yaml -o out")
    before = Path("out/t/graph.json").read_text()
    fmog("fit --config c.yaml --graph out/t/graph.json --columns a,b -o out")
    assert (
        "is an input"
        in fmog("learn-graph t.csv --set graph.file=out/t/graph.json -o out/t/graph.json", 2).stderr
    )
    assert Path("out/t/graph.json").read_text() == before
