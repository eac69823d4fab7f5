"""Regression with curves and a moving spread: predictions on real tables, and simulations of the estimates.

    python -m scripts.benchmarks.regression tables FOLDER [NAME ...]
    python -m scripts.benchmarks.regression slopes|sparse|edges [--tables 100]

A table of FOLDER has the outcome `y`, and a 1 in `test1`, `test2`... for each split's held-out rows. The
measure is the CRPS, as twice the mean pinball loss at 0.05, 0.10, ..., 0.95, over that of least squares.
NGBoost is run if it is installed.
"""

import argparse
import warnings
from importlib.util import find_spec
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from scipy import stats

from fmog_cli import FactorialMixture, learn_graph

QUANTILES = np.arange(1, 20) / 20
RESAMPLES = 30


def by_fmog(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    answers = FactorialMixture(target="y").fit(train).predict_columns(test, "y", quantiles=QUANTILES.round(2))
    return answers.filter(like="y_q").to_numpy()


def by_least_squares(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    known, new = (np.column_stack([np.ones(len(x)), x]) for x in dummies(train, test))
    slopes = np.linalg.lstsq(known, train.y)[0]
    return stats.norm((new @ slopes)[:, None], np.std(train.y - known @ slopes)).ppf(QUANTILES)


def by_ngboost(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """Its rounds are chosen on a fifth of the training rows, and it is then fitted to all."""
    from ngboost import NGBRegressor

    (known, new), y = dummies(train, test), train.y.to_numpy(float)
    is_held = np.random.default_rng(0).permutation(len(y)) % 5 == 0
    trial = NGBRegressor(n_estimators=2000, verbose=False, random_state=0)
    trial.fit(known[~is_held], y[~is_held], known[is_held], y[is_held], early_stopping_rounds=50)
    model = NGBRegressor(n_estimators=trial.best_val_loss_itr + 1, verbose=False, random_state=0)
    answer = model.fit(known, y).pred_dist(new).params
    return stats.norm(answer["loc"][:, None], answer["scale"][:, None]).ppf(QUANTILES)


def dummies(train: pd.DataFrame, test: pd.DataFrame) -> list[np.ndarray]:
    both = pd.get_dummies(pd.concat([train, test]).drop(columns="y"), drop_first=True)
    return np.split(both.to_numpy(float), [len(train)])


def tables(folder: Path, names: list[str]) -> None:
    methods = {"least squares": by_least_squares, "fmog": by_fmog}
    methods |= {"NGBoost": by_ngboost} if find_spec("ngboost") else {}
    for path in sorted(folder.glob("*.csv*")):
        table, name = pd.read_csv(path), path.name.partition(".")[0]
        if "y" not in table or (names and name not in names):
            continue
        splits = table.filter(regex=r"^test\d") == 1
        table, losses = table.drop(columns=splits.columns), {}
        for method, predict in methods.items():
            began = process_time()
            ends = np.vstack([predict(table[~held], table[held]) for _, held in splits.items()])
            seconds, test = process_time() - began, pd.concat(table[held] for _, held in splits.items())
            misses = test.y.to_numpy()[:, None] - ends
            losses[method] = np.maximum(QUANTILES * misses, (QUANTILES - 1) * misses).mean()
            is_covered = pd.Series((misses[:, 0] >= 0) & (misses[:, -1] <= 0))
            covered = f"{is_covered.mean():.1%}"
            if "livingArea" in test:
                thirds = is_covered.groupby(pd.qcut(test.livingArea.to_numpy(), 3, labels=False)).mean()
                covered += f" ({', '.join(map('{:.1%}'.format, thirds))} in the thirds by size)"
            ratio = losses[method] / losses["least squares"]
            print(
                f"{name}, {method}: {ratio:.3f} in {seconds:.1f} s; 90% intervals hold {covered}", flush=True
            )


def slopes(n_tables: int) -> None:
    """400 rows with a slope of 1 and exponential errors, whose spread grows sevenfold or not at all."""
    for growth in (1, 0):
        trials = []
        for rng in map(np.random.default_rng, range(n_tables)):
            x = rng.uniform(0, 2, 400)
            table = pd.DataFrame({"x": x, "y": x + (1 + 3 * growth * x) * (rng.exponential(size=400) - 1)})
            model = FactorialMixture(target="y").fit(table)
            estimates = model.estimates(table, resamples=RESAMPLES)
            lower, upper = estimates.loc[0, ["lower", "upper"]]
            ordinary = 2 * 1.96 * stats.linregress(x, table.y).stderr
            trials.append((lower < 1 < upper, (upper - lower) / ordinary, (estimates.kind == "spread").any()))
        covers, widths, moves = np.transpose(trials)
        print(
            f"growth {growth}: {covers.mean():.1%} cover; the median width is {np.median(widths):.2f} of the "
            f"textbook's; the spread moves in {moves.mean():.0%}",
            flush=True,
        )


def sparse(n_tables: int) -> None:
    """300 rows of 60 covariates, of which four have slopes of 0.5, and two move the log spread by 0.3."""
    counts = []
    for rng in map(np.random.default_rng, range(n_tables)):
        x = rng.normal(size=(300, 60))
        y = x[:, :4].sum(axis=1) / 2 + np.exp(0.3 * (x[:, 4] - x[:, 5])) * rng.normal(size=300)
        model = FactorialMixture(target="x60", k=1, margins="none").fit(np.column_stack([x, y]))
        kept, true = model._model.density.arrows.curves["x60"].terms, {f"x{at}" for at in range(6)}
        counts.append((len(kept & true), len(kept - true)))
    right, wrong = np.transpose(counts)
    print(f"all six and at most four others in {np.mean((right == 6) & (wrong <= 4)):.0%}")
    print(f"{wrong.mean():.1f} others on average")


def edges(n_tables: int) -> None:
    """Two outcomes of 400 rows with independent errors, whose spreads both follow one covariate."""
    counts = []
    for rng in map(np.random.default_rng, range(n_tables)):
        x, a, b = rng.normal(size=(3, 400))
        table = pd.DataFrame({"x": x, "a": x + np.exp(0.6 * x) * a, "b": x**2 + np.exp(0.6 * x) * b})
        counts.append(len(learn_graph(table, target=["a", "b"]).edges))
    print(f"an edge in {np.mean(counts):.1%}")


def main() -> None:
    simulations = {"slopes": slopes, "sparse": sparse, "edges": edges}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=["tables", *simulations])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--tables", type=int, default=100, help="that are simulated")
    asked = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if asked.section in simulations:
        simulations[asked.section](asked.tables)
    elif asked.folder:
        tables(asked.folder, asked.names)
    else:
        parser.error("tables needs a FOLDER")


if __name__ == "__main__":
    main()
