"""Whatever is done to a config or to a file that fmog wrote, a command that reads it answers or refuses."""

import json
from copy import deepcopy
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fmog_cli.commands.main import main
from tests.fits import ROOT, SAMPLES

TABLES = ("heart", "penguins", "fire", "wine")
VALUES = [None, True, 0, -1, 1, 3, 0.5, 1e-320, 1e308, -1e308, 10**30, "", "age", "x", [], [[]], [1], {}]
VALUES += ["a\0b", "~nobody-at-all/t.csv", "x" * 300, "\ud800", "²"]
MODELS = sorted(path.name for path in SAMPLES.glob("*-v?.json") if not path.name.startswith("graph"))
READERS = dict.fromkeys(MODELS, "score run.json t.csv; show run.json") | {
    "graph-v3.json": "learn-graph t.csv --set graph.file=run.json",
    "graph-v2.json": "learn-graph t.csv --set graph.file=run.json",
    "graph-v1.json": "learn-graph t.csv --set graph.file=run.json",
    "run-v1/run.json": "report .",
}
CONFIG = {
    "seed": 1,
    "output": "out",
    "folds": {"n": 2, "repeats": 1},
    "graph": {"test": "lowrank", "alpha": 0.05},
    "datasets": {
        "t": {
            "path": "t.csv",
            "columns": ["age", "chol"],
            "steps": {"age": 1},
            "graph": {"edges": [["age", "chol"]]},
        },
        "u": {
            "path": "t.csv",
            "format": {"separator": ",", "header": 1, "encoding": "utf-8"},
            "graph": {"file": None},
        },
    },
    "models": {"m": {"k": {"age": 3}, "prior": {"kind": "experts"}}, "gmm": {"k": [2, 3], "tol": 0.1}},
}
READERS["config"] = "crossval --config run.json --dry-run"


def slots(holder):
    """Every place that holds a value, as its holder and key."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder[:3]):
        yield holder, key
        if isinstance(value, dict | list):
            yield from slots(value)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Put a document through a file's readers, beside a table with the columns of all the samples."""
    monkeypatch.chdir(tmp_path)
    tables = [pd.read_csv(ROOT / "data" / f"{name}.csv").dropna(ignore_index=True) for name in TABLES]
    table = pd.concat(tables, axis=1)[:40]
    table = table.loc[:, ~table.columns.duplicated()]
    made_up = {"a": table.oldpeak, "b": table.ISI, "c": table.wind, "d": table.ash, "k": "u", "n": 1}
    table.assign(**made_up).to_csv("t.csv", index=False)

    def statuses(name, document):
        Path("run.json").write_text(json.dumps(document))
        results = [
            CliRunner().invoke(main, line.split(), catch_exceptions=False)
            for line in READERS[name].split(";")
        ]
        for result in results:
            assert result.exit_code in (0, 2), result.output
            assert "nan" not in result.stdout.split()
        return {result.exit_code for result in results}

    return statuses


@pytest.mark.parametrize("name", [name for name in MODELS if "-v1" not in name])
def test_a_list_that_is_one_entry_short_gives_no_traceback(read, name):
    document = json.loads((SAMPLES / name).read_text())
    assert read(name, document) == {0}
    lists = {
        key: holder[key] for holder, key in slots(document) if isinstance(holder[key], list) and holder[key]
    }
    for key, entries in lists.items():
        last = entries.pop()
        assert read(name, document) == {2} or key not in ("centre", "spread", "means", "counts", "knots")
        entries.append(last)


@pytest.mark.slow
@pytest.mark.parametrize("name", READERS)
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rng=st.randoms(use_true_random=True))
def test_an_edited_file_gives_no_traceback(read, name, rng):
    document = deepcopy(CONFIG) if name == "config" else json.loads((SAMPLES / name).read_text())
    places = list(slots(document))
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = deepcopy(rng.choice([*VALUES, other[other_key]]))
    read(name, document)
