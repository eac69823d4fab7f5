"""Standard errors from the curvature, against lavaan, statsmodels and likelihoods written out."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from fmog_cli.model.columns.categorical import Nominal, Ordinal
from fmog_cli.model.columns.continuous import Continuous
from tests.fits import ROOT
from tests.uncertainty.models import PAPERS, fitted, table

LAVAAN = json.loads(Path(__file__).with_name("lavaan.json").read_text())
ONE = {"y": ["x", "z"]}
SLOPES = [("coefficient", "y", "x"), ("coefficient", "y", "z")]
INTERCEPT, VARIANCE = ("intercept", "y", ""), ("covariance", "y", "y")


@pytest.fixture
def frame():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 500))
    return pd.DataFrame({"x": 3 + 2 * x, "z": z + x / 2, "y": 0.3 + x - 0.6 * z + noise})


def agrees(found, estimates, errors):
    assert np.abs((found.estimate.to_numpy() - estimates) / errors).max() < 0.05
    assert found.se.to_numpy() == pytest.approx(np.asarray(errors), rel=0.01)


def maximum(log_likelihoods, start):
    """The estimates, and their observed and sandwich standard errors."""
    point = optimize.minimize(lambda p: -log_likelihoods(p).sum(), start, method="SLSQP", tol=1e-10).x
    bread = np.linalg.inv(-approx_hess(point, lambda p: log_likelihoods(p).sum()))
    influence = approx_fprime(point, log_likelihoods, centered=True) @ bread
    return point, {"observed": np.sqrt(np.diag(bread)), "sandwich": np.linalg.norm(influence, axis=0)}


@pytest.mark.parametrize("name", LAVAAN)
@pytest.mark.parametrize("se", ["observed", "sandwich"])
def test_estimates_and_standard_errors_are_lavaans(name, se):
    oracle, frame = LAVAAN[name], pd.read_csv(ROOT / "data" / "mixed-graphs" / f"{name}.csv")
    expected = pd.DataFrame(oracle["rows"], columns=oracle["columns"]).set_index(["kind", "a", "b"])
    found = table(*fitted(frame, oracle["parents"], oracle["edges"]), se=se).query("kind != 'total_effect'")
    assert set(found.index) == set(expected.index)
    assert ((found.estimate - expected.estimate) / expected.observed).abs().max() < 0.001
    assert (found.se / expected[se] - 1).abs().max() < 0.001


def test_intervals_and_p_values_are_walds(frame):
    oracle = sm.OLS(frame.y, sm.add_constant(frame[["x", "z"]])).fit(cov_type="HC0")
    found = table(*fitted(frame, ONE), se="sandwich", level=0.8).loc[[INTERCEPT, *SLOPES]]
    assert found[["lower", "upper"]].to_numpy() == pytest.approx(oracle.conf_int(0.2).to_numpy(), rel=1e-5)
    assert np.log(found.p_value.to_numpy()) == pytest.approx(np.log(oracle.pvalues.to_numpy()), rel=1e-4)


def test_groups_give_the_cluster_sandwich(frame):
    groups, (model, rows) = np.arange(500) % 40, fitted(frame, ONE)
    oracle = sm.OLS(frame.y, sm.add_constant(frame[["x", "z"]])).fit(
        cov_type="cluster", cov_kwds={"groups": groups, "use_correction": True}
    )
    agrees(table(model, replace(rows, groups=groups)).loc[[INTERCEPT, *SLOPES]], oracle.params, oracle.bse)


def test_an_effect_across_components_has_sobels_standard_error(frame):
    found = table(*fitted(frame, {"z": ["x"], "y": ["z"]}))
    a, b = found.loc["coefficient", "z", "x"], found.loc["coefficient", "y", "z"]
    assert found.se["total_effect", "y", "x"] == pytest.approx(np.hypot(a.estimate * b.se, b.estimate * a.se))


@pytest.mark.parametrize(("se", "cov_type"), [("observed", "nonrobust"), ("sandwich", "HC0")])
def test_a_binary_column_is_a_probit(frame, se, cov_type):
    frame.y = 1.0 * (frame.y > 0.8)
    oracle = sm.Probit(frame.y, sm.add_constant(frame[["x", "z"]])).fit(disp=False, cov_type=cov_type)
    found = table(*fitted(frame, ONE, types={"y": Nominal(("no", "yes"))}), se=se)
    agrees(found.loc[[INTERCEPT, *SLOPES]], oracle.params, oracle.bse)
    assert found.loc[VARIANCE].tolist() == pytest.approx([1, 0, 1, 1, np.nan], nan_ok=True)


@pytest.mark.slow
def test_an_ordinal_column_is_an_ordered_probit_whose_thresholds_are_uncertain(frame):
    frame.y = np.digitize(frame.y, [-1.5, -0.5, 0.2, 2])
    oracle = OrderedModel(frame.y, frame[["x", "z"]]).fit(method="bfgs", disp=False)
    model, rows = fitted(frame, ONE, types={"y": Ordinal(tuple("abcde"))})
    agrees(table(model, rows).loc[[*SLOPES, INTERCEPT]], oracle.params[:3] * [1, 1, -1], oracle.bse[:3])
    resampled = table(model, rows, se="bootstrap", resamples=150).se[[*SLOPES, INTERCEPT]]
    assert resampled.to_numpy() == pytest.approx(oracle.bse[:3].to_numpy(), rel=0.25)


@pytest.mark.parametrize("se", ["observed", "sandwich"])
def test_a_censored_column_is_a_tobit(frame, se):
    frame.y, design = frame.y.clip(0), sm.add_constant(frame[["x", "z"]]).to_numpy()

    def log_likelihoods(p):
        normal = stats.norm(design @ p[:3], np.sqrt(abs(p[3])))
        return np.where(frame.y > 0, normal.logpdf(frame.y), normal.logcdf(0))

    estimates, errors = maximum(log_likelihoods, [-1, 0.5, -0.5, 1])
    found = table(*fitted(frame, ONE, types={"y": Continuous(lower=0)}), se=se)
    agrees(found.loc[[INTERCEPT, *SLOPES, VARIANCE]], estimates, errors[se])


@pytest.mark.parametrize("se", ["observed", "sandwich"])
def test_a_mixture_has_the_observed_information_and_not_that_of_complete_data(frame, se):
    frame.y += np.random.default_rng(1).choice([0, 3.5], 500, p=[0.7, 0.3])
    design = sm.add_constant(frame[["x", "z"]]).to_numpy()

    def log_likelihoods(p):
        errors, (share, gap, *sds) = frame.y.to_numpy() - design @ p[:3], p[3:]
        low, high = (
            stats.norm.pdf(errors, -share * gap, sds[0]),
            stats.norm.pdf(errors, (1 - share) * gap, sds[1]),
        )
        return np.log(np.maximum(np.nan_to_num((1 - share) * low + share * high), 1e-300))

    estimates, errors = maximum(log_likelihoods, [-0.2, 0.65, -0.6, 0.3, 3.5, 1, 1])
    agrees(
        table(*fitted(frame, ONE, **PAPERS), se=se).loc[[INTERCEPT, *SLOPES]], estimates[:3], errors[se][:3]
    )


@pytest.mark.parametrize("se", ["observed", "sandwich"])
@pytest.mark.parametrize("link", ["edge", "arrow"])
def test_blanks_are_integrated_out(frame, se, link):
    frame.loc[:99, "z"] = frame.loc[400:, "y"] = np.nan

    def log_likelihoods(p):
        """Those of z, and of y given z if it is known."""
        of_z, of_y = frame.z - p[0] - p[1] * frame.x, frame.y - p[2] - p[3] * frame.x
        slope, rest = (p[6] / p[4], p[5] - p[6] ** 2 / p[4]) if link == "edge" else (p[6], p[5])
        of_y -= (link == "arrow") * p[6] * (p[0] + p[1] * frame.x)
        sds = np.sqrt(np.abs(rest + frame.z.isna() * slope**2 * p[4]))
        parts = (
            stats.norm.logpdf(of_z, 0, np.sqrt(abs(p[4]))),
            stats.norm.logpdf(of_y, slope * of_z.fillna(0), sds),
        )
        return np.nansum(parts, axis=0)

    estimates, errors = maximum(log_likelihoods, [-0.7, 0.25, -1, 0.5, 1, 1.2, -0.5])
    parents, edges = (["x"], [("z", "y")]) if link == "edge" else (["x", "z"], [])
    labels = [
        ("intercept", "z", ""),
        ("coefficient", "z", "x"),
        INTERCEPT,
        SLOPES[0],
        ("covariance", "z", "z"),
    ]
    labels += [VARIANCE, ("covariance", "z", "y") if link == "edge" else SLOPES[1]]
    agrees(table(*fitted(frame, {"z": ["x"], "y": parents}, edges), se=se).loc[labels], estimates, errors[se])
