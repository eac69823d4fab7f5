"""Which standard errors a model gets, and the bootstrap."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fmog_cli.errors import InputError
from fmog_cli.model.columns.categorical import Nominal
from fmog_cli.tables.file_types import frame_chunk
from fmog_cli.tables.prepare import training_rows
from fmog_cli.uncertainty.estimates import Request, estimates
from tests.uncertainty.models import PAPERS, fitted, table

ONE, SLOPE = {"y": ["x"]}, ("coefficient", "y", "x")
FIXED = {"indicators": "independent", "prior": {"strength": 5, "ridge": 0.3}}


@pytest.fixture
def frame():
    """The errors of y have two modes, and those of z share them."""
    rng = np.random.default_rng(0)
    (x, noise, other), mode = rng.normal(size=(3, 200)), rng.choice([-3, 3], 200)
    return pd.DataFrame({"x": x, "y": 2 * x + noise + mode, "z": other + mode - x})


@pytest.mark.parametrize("settings", [{}, PAPERS, {"k": 2, "margins": "none", **FIXED}])
def test_the_bootstrap_agrees_with_the_curvature(frame, settings):
    model, rows = fitted(frame, ONE, **settings)
    found = estimates(model, rows, Request())
    assert found.method == "observed"
    resampled = table(model, rows, se="bootstrap", resamples=80).se
    assert resampled.to_numpy() == pytest.approx(table(model, rows, se="sandwich").se.to_numpy(), rel=0.25)


@pytest.mark.parametrize("n_far", [0, 8])
def test_forced_levels_that_may_be_chance_leave_the_slope_to_least_squares(frame, n_far):
    frame.y = frame.x + np.random.default_rng(1).normal(size=200) + 9 * (frame.index < n_far)
    slopes = fitted(frame, ONE, regression="linear", **PAPERS)[0].density.regression.of_column(0)
    assert slopes["x"] == pytest.approx(np.polyfit(frame.x, frame.y, 1)[0])


def test_two_modes_halve_the_interval(frame):
    assert table(*fitted(frame, ONE, **PAPERS)).se[SLOPE] < table(*fitted(frame, ONE)).se[SLOPE] / 2


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"k": 1, "margins": "none"}, "search"),
        ({"k": 1, "margins": "flexible", **FIXED}, "margins"),
        ({"kind": "lvm", "starts": 1, "tol": 1e-5}, "latent variable"),
        (PAPERS | {"max_iter": 1}, "flat|stopped short"),
    ],
)
def test_what_is_no_smooth_maximum_gets_the_bootstrap_and_nothing_else(frame, settings, reason):
    model, rows = fitted(frame, ONE, **settings)
    found = estimates(model, rows, Request(resamples=10))
    assert found.method == "bootstrap"
    assert pd.Series([found.note]).str.contains(reason).all()
    assert 0.01 < found.table.se[0] < 0.5
    for se in ("observed", "sandwich"):
        with pytest.raises(InputError, match=f"{se} standard errors are not valid.*({reason})"):
            table(model, rows, se=se)


def test_an_average_of_fits_is_resampled_from_its_first(frame):
    settings = {"indicators": "shared", "margins": "none", "prior": FIXED["prior"]}
    model, rows = fitted(frame, {"y": ["x"], "z": ["x"]}, [("y", "z")], **settings)
    found = estimates(model, rows, Request(resamples=30))
    assert "an average of fits" in found.note
    assert found.table.se[0] == pytest.approx(200**-0.5, rel=0.4)


def test_a_fit_on_the_floor_is_at_a_boundary(frame):
    frame.z = 2 * frame.y.round(1)
    with pytest.raises(InputError, match="variance floor"):
        table(*fitted(frame.round(1), {"y": [], "z": []}, [("y", "z")]), se="observed")


def test_nearly_collinear_columns_keep_their_curvature(frame):
    frame.z = frame.y + 0.03 * frame.z
    found, covariance = (
        table(*fitted(frame, {"y": [], "z": []}, [("y", "z")]), se="observed"),
        frame.cov(ddof=0),
    )
    expected = np.sqrt((covariance.y.y * covariance.z.z + covariance.y.z**2) / 200)
    assert found.se["covariance", "y", "z"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, PAPERS | {"k": 1}])
def test_resamples_allow_for_blank_parents(frame, settings):
    frame.loc[:79, "y"], parents = np.nan, {"y": ["x"], "z": ["y"]}
    found = table(*fitted(frame, parents, **settings), se="bootstrap", resamples=30).se["coefficient"]
    expected = table(*fitted(frame, parents), se="sandwich").se["coefficient"]
    assert found.to_numpy() == pytest.approx(expected.to_numpy(), rel=0.35)


def test_resamples_keep_the_order_of_a_blank_parents_categories(frame):
    """Nearly every resample ranks three equal categories otherwise than the table does."""
    frame = frame.assign(x=np.arange(200) % 3)
    frame.y += frame.x
    frame.loc[:5, "x"], types = np.nan, {"x": Nominal(tuple("abc"))}
    found = estimates(*fitted(frame, {"x": [], "y": ["x"]}, types=types), Request(resamples=12))
    assert "12 bootstrap resamples" in found.note
    expected = frame.y.groupby(frame.x).std().mean() * np.sqrt(2 / 65)
    assert found.table.se[:2].tolist() == pytest.approx([expected] * 2, rel=0.4)


@pytest.mark.parametrize(
    "settings", [PAPERS | {"regression": "linear"}, {"kind": "lvm", "starts": 1, "tol": 1e-5}]
)
def test_coefficients_that_a_fit_holds_still_vary_between_resamples(frame, settings):
    frame.y = frame.y.clip(0)
    found = estimates(*fitted(frame, ONE, **settings), Request(resamples=40))
    assert "before the errors" in found.note
    assert found.table.se[0] == pytest.approx(table(*fitted(frame, ONE), se="sandwich").se[SLOPE], rel=0.3)


def test_so_do_those_of_a_fit_with_particles(frame):
    settings = PAPERS | {"inference": "particles", "budget": 8, "starts": 1, "max_iter": 10}
    found = estimates(*fitted(frame, ONE, **settings), Request(resamples=15))
    assert "approximated" in found.note
    assert found.table.se[0] == pytest.approx(table(*fitted(frame, ONE)).se[SLOPE], rel=0.5)


def test_whole_groups_are_resampled(frame):
    frame = pd.concat([frame[:20]] * 9, ignore_index=True) + frame[:180] / 1000
    model, rows = fitted(frame, ONE)
    grouped = replace(rows, groups=np.arange(180) % 20)
    found = estimates(model, grouped, Request(se="bootstrap", resamples=80))
    assert found.table.se[0] / table(model, rows, se="sandwich").se[SLOPE] == pytest.approx(3, rel=0.3)
    with pytest.raises(InputError, match="rows of a group are not"):
        table(model, grouped, se="observed")


@pytest.mark.parametrize("se", ["sandwich", "bootstrap"])
def test_a_few_groups_give_as_few_degrees_of_freedom(frame, se):
    model, rows = fitted(frame, ONE)
    found = table(model, replace(rows, groups=np.arange(200) % 6), se=se, resamples=20).loc[SLOPE]
    assert (found.upper - found.estimate) / found.se == pytest.approx(stats.t.ppf(0.975, 5))
    assert found.p_value == pytest.approx(2 * stats.t.sf(found.estimate / found.se, 5))


@pytest.mark.slow
def test_the_seed_alone_settles_the_resamples(frame):
    model, rows = fitted(frame, ONE)
    request = Request(se="bootstrap", resamples=20)
    first = estimates(model, rows, request).table
    pd.testing.assert_frame_equal(estimates(model, rows, request, jobs=2).table, first)
    assert table(model, rows, se="bootstrap", resamples=20, seed=1).se[SLOPE] != first.se[0]


def test_the_training_rows_may_be_in_any_order_but_no_others_will_do(frame):
    model, rows = fitted(frame, ONE, **PAPERS)
    frame = pd.DataFrame(rows.values, columns=rows.arrows.inputs)
    backwards = table(model, training_rows(model, frame_chunk(frame[::-1], "t")))
    pd.testing.assert_frame_equal(backwards, table(model, rows), rtol=1e-3)
    with pytest.raises(InputError, match="fitted to 200 rows, and these are 199"):
        training_rows(model, frame_chunk(frame[:199], "t"))
    with pytest.raises(InputError, match="mean log density"):
        training_rows(model, frame_chunk(frame + 0.1 * np.eye(200, 2), "t"))
