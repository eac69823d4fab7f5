"""The default fit beside its peers: held-out nats a row, and processor seconds a fold on one thread.

mclust runs where Rscript has it, and the vine copula where pyvinecopulib is installed. Results are kept in a
CSV file, and a run replaces only those of its own tables and methods.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import peers
from threadpoolctl import threadpool_limits

from fmog_cli.arrays import Matrix, Vector
from fmog_cli.fitting.planning import resolve
from fmog_cli.fitting.runtime import Runtime
from fmog_cli.inference.queries import log_density
from fmog_cli.model.regression import Arrows
from fmog_cli.model.rows import Rows
from fmog_cli.pipeline.fit import fit_model
from fmog_cli.spec.settings import Effort, ModelSettings
from fmog_cli.structure.learning import learn_graph
from fmog_cli.structure.learnt import IndependenceSettings

ROOT = Path(__file__).parents[1]


def fmog(train: Matrix, test: Matrix, effort: Effort = "normal") -> Vector:
    """The graph and the fit, as `fmog fit` makes them."""
    graph = learn_graph(train, [f"x{at:03}" for at in range(train.shape[1])], IndependenceSettings()).graph
    return log_density(
        fit_model(
            Rows(Arrows(graph.nodes, (), {}), train, {}),
            graph,
            resolve(ModelSettings(effort=effort)),
            0,
            Runtime(),
        ).density,
        test,
    )


METHODS: dict[str, Callable[[Matrix, Matrix], Vector]] = {
    "fmog": fmog,
    "fmog_low": partial(fmog, effort="low"),
    "fmog_high": partial(fmog, effort="high"),
    "gaussian": peers.gaussian,
    "sklearn_bic": peers.sklearn_bic,
    "mclust": peers.mclust,
    "vine": peers.vine,
}


def measure(path: Path, method: str) -> dict[str, object]:
    table, began = pd.read_csv(path), sum(os.times()[:4])
    folds = table.pop("fold")
    scores = [
        METHODS[method](table[folds != fold].to_numpy(), table[folds == fold].to_numpy()).mean()
        for fold in sorted(set(folds))
    ]
    seconds = (sum(os.times()[:4]) - began) / len(scores)
    return {"table": path.stem, "method": method, "score": sum(scores) / len(scores), "seconds": seconds}


def show(results: pd.DataFrame) -> None:
    methods = [method for method in METHODS if method in set(results.method)]
    scores, seconds = (
        results.pivot(index="table", columns="method", values=key)[methods] for key in ("score", "seconds")
    )
    print("| Table | " + " | ".join(methods) + " |\n|---|" + "---:|" * len(methods))
    for table, own in scores.iterrows():
        cells = (f"**{s:.2f}**" if s == own.max() else f"{s:.2f}" for s in own)
        print(
            f"| {table} | "
            + " | ".join(f"{c} ({t:.1f})" for c, t in zip(cells, seconds.loc[table], strict=True))
            + " |"
        )
    print("| seconds in all | " + " | ".join(f"{total:.0f}" for total in seconds.sum()) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, help="CSV files with a column `fold`")
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=["fmog", *peers.installed()])
    parser.add_argument("--results", type=Path, default=ROOT / "results" / "leaderboard.csv")
    arguments = parser.parse_args()

    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for R
    results = pd.read_csv(arguments.results).to_dict("records") if arguments.results.exists() else []
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    for path in arguments.tables or sorted(ROOT.glob("data/leaderboard/*.csv")):
        for method in arguments.methods:
            with threadpool_limits(1):
                results.append(measure(path, method))
            latest = pd.DataFrame(results).drop_duplicates(["table", "method"], keep="last")
            latest.to_csv(arguments.results, index=False)
    show(pd.read_csv(arguments.results))


if __name__ == "__main__":
    main()
