"""Default fits beside those of an earlier release, in processor seconds on one thread.

The release is installed from this checkout's git history into results/. Tables named in FMOG_SLOW_TABLES,
separated as in PATH, are timed too.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.particles import N_ROWS, ring
from benchmarks.results import Figure
from fmog_cli.inference.queries import sample

RELEASE = "fd0072d"
ROOT = Path(__file__).resolve().parents[2]

# Only public names, so that both sides can run it. With no column `fold`, every row is fitted and scored.
_PROGRAM = """
import json, sys, time, warnings
import pandas as pd
from fmog_cli import FactorialMixture
warnings.simplefilter("ignore")
FactorialMixture(effort="low").fit(pd.read_csv(sys.argv[1]).iloc[:150, :4])  # to compile
for path in sys.argv[1:]:
    table = pd.read_csv(path)
    folds = table.pop("fold") if "fold" in table else []
    splits = [(table[folds != f], table[folds == f]) for f in set(folds)] or [(table, table)]
    began = time.process_time()
    models = [FactorialMixture(types=dict.fromkeys(table, "continuous")).fit(train) for train, _ in splits]
    seconds = (time.process_time() - began) / len(splits)
    score = sum(model.score(test) for model, (_, test) in zip(models, splits)) / len(splits)
    print(json.dumps({"table": path, "seconds": seconds, "score": score}), flush=True)
"""


def released_python() -> Path:
    home = ROOT / "results" / f"release-{RELEASE}"
    python = home / ("Scripts" if os.name == "nt" else "bin") / "python"
    if not home.exists():
        venv.create(home, with_pip=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", f"git+{ROOT.as_uri()}@{RELEASE}"], check=True
        )
    return python


def side_by_side(paths: list[Path], folder: str) -> list[pd.DataFrame]:
    """This checkout's seconds and scores, then the release's. The two run at once, a core each."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    sides = (sys.executable, environment), (released_python(), environment | {"PYTHONPATH": ""})
    runs = [
        subprocess.Popen(
            [python, "-c", _PROGRAM, *paths], cwd=folder, env=own, stdout=subprocess.PIPE, text=True
        )
        for python, own in sides
    ]
    return [
        pd.DataFrame(map(json.loads, run.communicate()[0].splitlines())).set_index("table") for run in runs
    ]


def measure() -> Iterator[Figure]:
    board = sorted((ROOT / "data" / "leaderboard").glob("*.csv"))
    slow = [Path(path).resolve() for path in os.environ.get("FMOG_SLOW_TABLES", "").split(os.pathsep) if path]
    with tempfile.TemporaryDirectory() as folder:
        wide = Path(folder, "ring.csv")
        pd.DataFrame(sample(ring(100), N_ROWS, np.random.default_rng(1))).add_prefix("x").to_csv(
            wide, index=False
        )
        ours, theirs = side_by_side([*board, *slow, wide], folder)
    print(
        pd.concat({"now": ours, RELEASE: theirs}, axis=1).rename(index=lambda path: Path(path).stem).round(2)
    )
    speeds, n = theirs.seconds / ours.seconds, len(board)
    yield Figure("The leaderboard: seconds for a fold of each table", ours.seconds[:n].sum())
    yield Figure("The release's time, over that", theirs.seconds[:n].sum() / ours.seconds[:n].sum(), least=1)
    yield Figure(
        "The greatest loss to the release, in nats a row", np.max((theirs.score - ours.score)[:n]), most=0.02
    )
    for path in slow:
        yield Figure(f"`{path.name}`: the release's time, over fmog's", speeds[str(path)], least=1)
    yield Figure("A ring of 100 columns: seconds", ours.seconds.iloc[-1])
    yield Figure("The release's time, over that", speeds.iloc[-1], least=1)
