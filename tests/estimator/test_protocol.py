"""The estimator among scikit-learn's tools."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import fmog_cli
from fmog_cli import FactorialMixture, learn_graph
from fmog_cli.experiment.config import DatasetConfig
from fmog_cli.spec.settings import ModelSettings
from tests.fits import ROOT

# One check has more columns than rows, so the graph is given.
QUICK = {"graph": [], "k": 2, "indicators": "independent", "margins": "none", "starts": 1, "max_iter": 3}
QUICK["prior"] = {"strength": 5, "ridge": 0.3}  # which would be searched for


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([FactorialMixture(kind="gaussian", graph=[]), FactorialMixture(**QUICK)])
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_the_checks_of_set_output(check):
    """Those for pandas take the default output for an array, so test_frames.py has their cases."""
    check("FactorialMixture", FactorialMixture(kind="gaussian", graph=[]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_fit_idempotent,
        estimator_checks.check_estimators_pickle,
        estimator_checks.check_methods_subset_invariance,
    ],
)
def test_some_checks_of_the_default(check):
    check("FactorialMixture", FactorialMixture())


def test_the_parameters_are_the_keys_of_a_config():
    of_dataset = DatasetConfig.model_fields.keys() - {"path", "format", "columns"}
    expected = {*ModelSettings.model_fields, *of_dataset, "missing", "random_state", "n_jobs"}
    assert FactorialMixture().get_params().keys() == expected


def test_a_grid_search_finds_the_two_modes(frame):
    model = FactorialMixture(kind="gmm", graph=learn_graph(frame[["c"]]), starts=1)
    search = GridSearchCV(model, {"k": np.arange(1, 3)}, cv=2, error_score="raise").fit(frame)
    assert search.best_params_ == {"k": 2}


def test_a_pickle_and_a_clone_score_the_same(frame):
    model = FactorialMixture(kind="lvm", graph=learn_graph(frame), starts=1).fit(frame)
    assert pickle.loads(pickle.dumps(model)).score(frame) == clone(model).fit(frame).score(frame)
    assert clone(model).fit(frame).score(frame) == model.score(frame)


def test_the_package_and_its_help_import_nothing_heavy():
    code = "import sys, fmog_cli.commands.main; print({'numpy', 'pydantic', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"
    assert not hasattr(fmog_cli, "fit_model")
