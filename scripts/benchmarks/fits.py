"""Default fits beside those of an earlier release, in processor seconds on one thread.

The release is installed from this checkout's git history into results/. FMOG_TABLES may name more files,
separated as in PATH. Their held-out rows are marked by `fold`, or by columns that start with `test`, and any
types.json beside them has their types. FMOG_FOLDS limits how many splits of each are fitted.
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

# Only public names, so that both sides can run it. With no split, every row is fitted and scored.
_PROGRAM = """
import json, os, pathlib, sys, time, warnings
import pandas as pd
from fmog_cli import FactorialMixture
warnings.simplefilter("ignore")
few = pd.read_csv(sys.argv[1]).iloc[:150, :4]
for table in few, few.assign(kind=few.iloc[:, 0] > few.iloc[:, 0].median()):  # to compile
    FactorialMixture(effort="low", types="auto").fit(table)
for path in map(pathlib.Path, sys.argv[1:]):
    table, listed = pd.read_csv(path), path.with_name("types.json")
    folds = table.pop("fold") if "fold" in table else []
    tests = [folds == f for f in sorted(set(folds))]
    tests += [table.pop(name) == 1 for name in table.filter(regex="^test")]
    splits = [(table[~test], table[test]) for test in tests][: int(os.environ.get("FMOG_FOLDS", 99))]
    types = dict.fromkeys(table, "continuous") if len(folds) or path.stem == "ring" else "auto"
    types = json.loads(listed.read_text()).get(path.stem, types) if listed.exists() else types
    for train, test in splits or [(table, table)]:
        began = time.process_time()
        model = FactorialMixture(types=types, n_jobs=1).fit(train)
        seconds = time.process_time() - began
        print(json.dumps({"table": str(path), "seconds": seconds, "score": model.score(test)}), flush=True)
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
    fits = [pd.DataFrame(map(json.loads, run.communicate()[0].splitlines())) for run in runs]
    summary = {"seconds": ("seconds", "mean"), "slowest": ("seconds", "max"), "score": ("score", "mean")}
    return [side.groupby("table", sort=False).agg(**summary) for side in fits]


def measure() -> Iterator[Figure]:
    board = sorted((ROOT / "data" / "leaderboard").glob("*.csv"))
    more = [Path(path).resolve() for path in os.environ.get("FMOG_TABLES", "").split(os.pathsep) if path]
    with tempfile.TemporaryDirectory() as folder:
        wide = Path(folder, "ring.csv")
        rows = pd.DataFrame(sample(ring(100), 2 * N_ROWS, np.random.default_rng(1))).add_prefix("x")
        rows.assign(test=(rows.index >= N_ROWS) * 1).to_csv(wide, index=False)
        ours, theirs = side_by_side([*board, *more, wide], folder)
    both = pd.concat({"now": ours, RELEASE: theirs}, axis=1)
    print(both.rename(index=lambda path: Path(path).stem).round(3))
    groups = {"The leaderboard": board, "A ring of 100 columns": [wide]}
    groups |= {
        f"The tables in {path.parent.name}": [p for p in more if p.parent == path.parent] for path in more
    }
    for name, paths in groups.items():
        now, then = (side.loc[list(map(str, paths))] for side in (ours, theirs))
        yield Figure(f"{name}: seconds for a fit of each", now.seconds.sum())
        yield Figure("The release's time, over that", then.seconds.sum() / now.seconds.sum(), least=2)
        yield Figure(
            "The greatest loss to the release, in nats a row", np.max(then.score - now.score), most=0.05
        )
