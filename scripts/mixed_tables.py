"""The default fit with column types, beside its peers.

FOLDER has CSV files with a column `fold`, types.json with each one's types, and peers.csv with the columns
dataset, peer, fold and loglik. docs/benchmarks.md gives those tables' sources.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from fmog_cli import FactorialMixture

DATA = Path(__file__).parents[1] / "data"
LABELS = {"adult": "income", "contraceptive": "method", "german_credit": "risk", "hypothyroid": "diagnosis"}

Row = dict[str, object]


class Case:
    """One table of the folder, with each fold's model fitted once."""

    def __init__(self, folder: Path, name: str, types: dict[str, str], folds: list[int]) -> None:
        self.name, self.types, self.folds = name, types, folds
        self.table = pd.read_csv(folder / f"{name}.csv", keep_default_na=False)
        self.fold, self.peers = self.table.pop("fold"), pd.read_csv(folder / "peers.csv")
        self.nominal = [column for column, kind in types.items() if kind == "nominal"]
        self.fits = [timed(FactorialMixture(types=types), self.table[self.fold != fold]) for fold in folds]

    def splits(self) -> Iterator[tuple[FactorialMixture, pd.DataFrame, pd.DataFrame]]:
        for fold, (model, _) in zip(self.folds, self.fits, strict=True):
            yield model, self.table[self.fold != fold], self.table[self.fold == fold]


def timed(model: FactorialMixture, table: pd.DataFrame) -> tuple[FactorialMixture, float]:
    began = process_time()
    return model.fit(table), process_time() - began


def scores(case: Case) -> Row:
    """Held-out nats a row, and the time over that of the first fold with every column made continuous."""
    peers = case.peers[(case.peers.dataset == case.name) & case.peers.fold.isin(case.folds)]
    rng, train = np.random.default_rng(0), case.table[case.fold != case.folds[0]].copy()
    for column in (column for column, kind in case.types.items() if kind != "continuous"):
        train[column] = pd.factorize(train[column], sort=True)[0] + rng.uniform(-0.5, 0.5, len(train))
    return {
        "fmog": np.mean([model.score(test) for model, _, test in case.splits()]),
        **peers.groupby("peer").loglik.mean(),
        "seconds": np.mean([seconds for _, seconds in case.fits]),
        "over continuous": case.fits[0][1] / timed(FactorialMixture(types="continuous"), train)[1],
    }


def imputation(case: Case) -> Row:
    """A fifth of the held-out cells are hidden. Numbers count by RMSE in standard deviations."""
    rng, numbers, found = np.random.default_rng(0), [c for c in case.table if c not in case.nominal], []
    for model, train, test in case.splits():
        hidden = pd.DataFrame(rng.random(test.shape) < 0.2, test.index, test.columns)
        holed = test.mask(hidden)
        for filled in (model.impute(holed), iterative(train, holed, case.nominal)):
            errors = ((filled[numbers] - test[numbers]) / train[numbers].std()).to_numpy(float)[
                hidden[numbers]
            ]
            is_wrong = (filled[case.nominal] != test[case.nominal]).to_numpy()[hidden[case.nominal]]
            found.append((np.sqrt(np.mean(errors**2)), is_wrong.mean()))
    names = "RMSE", "wrong categories", "IterativeImputer's RMSE", "its wrong categories"
    return dict(zip(names, np.reshape(found, (-1, 4)).mean(axis=0), strict=True))


def iterative(train: pd.DataFrame, holed: pd.DataFrame, nominal: list[str]) -> pd.DataFrame:
    """Given all the columns, with an indicator for each category. The largest indicator wins."""
    both = pd.concat([train, holed])
    parts = {name: both[[name]].astype(float) for name in both if name not in nominal}
    parts |= {
        name: pd.get_dummies(both[name], dtype=float).mask(both[name].isna(), axis=0) for name in nominal
    }
    coded = pd.concat(parts, axis=1)
    imputer = IterativeImputer(random_state=0).fit(coded.iloc[: len(train)].to_numpy())
    filled = pd.DataFrame(imputer.transform(coded.iloc[len(train) :].to_numpy()), holed.index, coded.columns)
    return pd.DataFrame({n: filled[n].idxmax(axis=1) if n in nominal else filled[n][n] for n in train})


def labels(case: Case) -> Row:
    """The log loss of one column given the rest."""
    if (label := LABELS.get(case.name)) is None:
        return {}
    losses, coding = [], (OneHotEncoder(handle_unknown="ignore"), [c for c in case.nominal if c != label])
    for model, train, test in case.splits():
        peer = make_pipeline(
            make_column_transformer(coding, remainder=StandardScaler()),
            LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000),
        ).fit(train.drop(columns=label), train[label])
        own = model.predict_columns(test, label)[[f"{label}_p_{category}" for category in peer.classes_]]
        both = own, peer.predict_proba(test.drop(columns=label))
        losses.append([log_loss(test[label], chances, labels=peer.classes_) for chances in both])
    return dict(zip(("log loss", "logistic regression's"), np.mean(losses, axis=0), strict=True))


def show(rows: dict[str, Row]) -> None:
    frame = pd.DataFrame({name: row for name, row in rows.items() if row}).T
    print("\n| Table | " + " | ".join(frame) + " |\n|---|" + "--:|" * frame.shape[1])
    for name, row in frame.iterrows():
        print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in row) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="*", help="some of the folder's; all by default")
    parser.add_argument("--folds", nargs="*", type=int, default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        FactorialMixture(types="auto", effort="low").fit(pd.read_csv(DATA / "penguins.csv"))  # to compile
        types = json.loads((arguments.folder / "types.json").read_text())
        cases = [
            Case(arguments.folder, name, types[name], arguments.folds) for name in arguments.tables or types
        ]
        for measure in (scores, imputation, labels):
            show({case.name: measure(case) for case in cases})


if __name__ == "__main__":
    main()
