"""Other density estimators. Each takes training and test rows, and gives the test rows' log densities."""

import shutil
import subprocess
import tempfile
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats
from sklearn.mixture import GaussianMixture

from fmog_cli.arrays import Matrix, Vector

_MCLUST = """
suppressMessages(library(mclust))
set.seed(0)
fit <- densityMclust(read.table("train"), plot = FALSE, verbose = FALSE)
cat(format(predict(fit, read.table("test"), logarithm = TRUE), digits = 12))
"""


def gaussian(train: Matrix, test: Matrix) -> Vector:
    return stats.multivariate_normal(train.mean(axis=0), np.cov(train.T, bias=True)).logpdf(test)


def sklearn_bic(train: Matrix, test: Matrix) -> Vector:
    """The mixture of least BIC among 1 to 9 components with full, diagonal or tied covariances."""
    mixtures = (
        GaussianMixture(k, covariance_type=shape, reg_covar=1e-3, n_init=2, random_state=0).fit(train)
        for k, shape in product(range(1, 10), ("full", "diag", "tied"))
    )
    return min(mixtures, key=lambda mixture: mixture.bic(train)).score_samples(test)


def mclust(train: Matrix, test: Matrix) -> Vector:
    """R's `densityMclust` with its defaults."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "train"), train)
        np.savetxt(Path(folder, "test"), test)
        return np.array(subprocess.check_output(["Rscript", "-e", _MCLUST], cwd=folder).split(), dtype=float)


def vine(train: Matrix, test: Matrix) -> Vector:
    """A vine copula on Student-t(5) kernel margins, whose bandwidths are chosen by leaving one row out."""
    import pyvinecopulib as pv

    kernel, widths = stats.t(5), np.array([_bandwidth(column) for column in train.T])
    uniforms = [
        np.array([kernel.cdf((row - train) / widths).mean(axis=0) for row in rows]) for rows in (train, test)
    ]
    log_margins = [np.log(kernel.pdf((row - train) / widths).mean(axis=0) / widths).sum() for row in test]
    names = ("indep", "gaussian", "student", "clayton", "gumbel", "frank", "tll")
    controls = pv.FitControlsVinecop(family_set=[getattr(pv.BicopFamily, name) for name in names])
    copula = pv.Vinecop.from_data(np.asfortranarray(uniforms[0]), controls=controls)
    return log_margins + np.log(copula.pdf(np.asfortranarray(uniforms[1])))


def _bandwidth(column: Vector) -> float:
    squares = (column[:, None] - column) ** 2
    np.fill_diagonal(squares, np.inf)
    widths = column.std() * np.geomspace(0.003, 1, 25)
    return max(widths, key=lambda width: np.log(np.sum((5 + squares / width**2) ** -3, axis=1) / width).sum())


def installed() -> list[str]:
    has_mclust = (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(mclust)"], capture_output=True).returncode
    )
    return [
        "gaussian",
        "sklearn_bic",
        *["mclust"] * bool(has_mclust),
        *["vine"] * bool(find_spec("pyvinecopulib")),
    ]
