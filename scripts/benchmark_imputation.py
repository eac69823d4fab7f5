"""The error of `fmog impute` beside scikit-learn's imputers, on the tables named as arguments.

Each table is numeric, with a column `fold`. Every method learns from the other folds' complete rows, and
fills the same blanks in the held-out rows.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

BLANK = 0.2
PEERS = {"IterativeImputer": IterativeImputer, "KNNImputer": KNNImputer, "column mean": SimpleImputer}


def by_fmog(train: pd.DataFrame, holed: pd.DataFrame) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        holed.assign(row=holed.index).to_csv(Path(folder, "holed.csv"), index=False)
        for line in "fit train.csv -o m.json", "impute m.json holed.csv -o filled.csv":
            command = [sys.executable, "-m", "fmog_cli", *line.split(), "--quiet"]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return pd.read_csv(Path(folder, "filled.csv"), index_col="row")


def errors(path: Path) -> pd.Series:
    """Each method's root mean square error, in standard deviations of the training columns."""
    table, squares = pd.read_csv(path), []
    folds, blank = table.pop("fold"), np.random.default_rng(0).random(table.shape) < BLANK
    for fold in folds.unique():
        train = table[folds != fold]
        scaled = (table - train.mean()) / train.std()
        train, truth, own = scaled[folds != fold], scaled[folds == fold], blank[folds == fold]
        holed = truth.mask(own)
        filled = {"fmog": by_fmog(train, holed)}
        filled |= {name: peer().fit(train).transform(holed) for name, peer in PEERS.items()}
        squares.append(
            pd.DataFrame({name: (truth - guess).to_numpy()[own] ** 2 for name, guess in filled.items()})
        )
    return pd.concat(squares).mean() ** 0.5


if __name__ == "__main__":
    print(pd.DataFrame({path.stem: errors(path) for path in map(Path, sys.argv[1:])}).T.round(3))
