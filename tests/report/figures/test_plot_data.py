from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import kstest

from fmog_cli.inference.prediction import predict
from fmog_cli.inference.queries import log_density
from fmog_cli.model.margin import Margin
from fmog_cli.report.figures.frequencies import ranks_alone, ranks_given_the_rest
from fmog_cli.report.figures.plot_data import MASSES, PlotData
from fmog_cli.report.figures.plots import draw_curve
from fmog_cli.report.text.parameters import parameter_sheets
from fmog_cli.storage.model_file import load_model
from tests.fits import SAMPLES, auto, draw, fit, planted


def least_p(ranks_of, density, values):
    data = PlotData(density, values)
    return min(kstest(ranks_of(data, name), "uniform").pvalue for name in density.columns)


@pytest.mark.parametrize("indicators", ["shared", "coupled"])
def test_marginals_and_ranks_agree_with_the_queries_of_the_whole_model(frame, indicators):
    settings = {"k": {"a": 3}, "margins": "flexible", "estimator": "ml", "starts": 1, "max_iter": 5}
    density = auto(frame, [("a", "b"), ("b", "c")], indicators=indicators, **settings).density
    for names in [*permutations("abc", 1), *permutations("abc", 2)]:
        own = frame[list(names)]
        expected = log_density(density, own.reindex(columns=frame.columns).to_numpy())
        assert log_density(density.marginal(names), own.to_numpy()) == pytest.approx(expected)
    expected = predict(density, frame.to_numpy(), ["b"]).cdf[:, 0]
    data, is_single = PlotData(density, frame.to_numpy()), ~frame.b.duplicated(keep=False)
    data.chosen = np.flatnonzero(is_single)
    assert ranks_given_the_rest(data, "b") == pytest.approx(expected[is_single])


def test_contours_enclose_their_share_of_new_rows():
    surface = PlotData(planted(), np.empty((0, 3))).surface("b", "a")
    scores = log_density(planted().marginal(["b", "a"]), draw(planted(), 4000, seed=1)[["b", "a"]].to_numpy())
    assert np.mean(scores[:, None] > surface.levels, axis=0) == pytest.approx(MASSES, abs=0.03)
    assert np.trapezoid(np.trapezoid(np.exp(surface.log_heights), surface.x), surface.y) == pytest.approx(
        1, 0.02
    )


def test_calibration_passes_the_true_model_and_sees_lost_dependence():
    rows = draw(planted(), 600, seed=1).to_numpy(copy=True)
    assert least_p(ranks_given_the_rest, planted(), rows) > 0.01
    rows[:, 1] = np.roll(rows[:, 1], 1)
    assert least_p(ranks_alone, planted(), rows) > 0.01
    assert np.std(ranks_given_the_rest(PlotData(planted(), rows), "b")) > 0.31  # a uniform's is 0.289


def test_a_histogram_of_whole_numbers_has_no_false_teeth_and_counts_an_outlier():
    values = np.tile(np.arange(-30, 31) / 10, (3, 10)).T
    values[0] = 1e6
    curve, axes = PlotData(planted(), values).curve("a"), Figure().add_subplot()
    draw_curve(axes, curve)
    bars = axes.patches[0].get_data().values
    assert curve.n_outside == 1
    assert np.ptp(bars[bars > 0][1:-1]) < 1e-9


def test_a_column_that_is_mostly_zero_shows_its_other_rows_and_is_no_staircase():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": np.where(rng.random(400) < 0.04, rng.gamma(9, 500, 400).round(), 0)})
    plot_data = PlotData(fit(table, estimator="ml").density, table.to_numpy())
    curve, axes = plot_data.curve("a"), Figure().add_subplot()
    draw_curve(axes, curve)
    assert curve.n_outside == 0
    assert len(axes.collections[0].get_segments()) > 5
    assert kstest(ranks_alone(plot_data, "a"), "uniform").statistic < 0.1


def test_the_true_model_is_calibrated_on_rounded_rows():
    rows = draw(planted(), 600, seed=1).to_numpy()
    assert least_p(ranks_alone, planted(), rows.round()) > 0.01
    assert least_p(ranks_given_the_rest, planted(), (2 * rows).round() / 2) > 0.01


def test_a_level_that_a_margin_squeezes_to_a_point_has_no_spread():
    margin = Margin(np.array([0.0, 1.0]), np.ones(2), 0.0, (1.0, 1.0), bounds=(-0.5, 100))
    levels = parameter_sheets(replace(planted(), margins={"a": margin}), 2, 2)[0]
    assert levels.rows[0] == ("a", "1", "0.300", "-0.5", "0")


def test_the_parameters_are_the_planted_ones():
    levels, edges = parameter_sheets(planted(), 2, 2)
    assert levels.rows[:2] == [("a", "1", "0.300", "-2", "1"), ("", "2", "0.700", "2.5", "0.7071")]
    assert ("a", "b", "+0.02", "-0.46", "+0.52") in edges.rows
    ranges = ("a", "all 2", "0.300 to 0.700", "-2 to 2.5", "0.7071 to 1")
    assert parameter_sheets(planted(), 1, 2)[0].rows[0] == ranges


def test_a_budgeted_curve_is_a_density():
    density = load_model(SAMPLES / "budgeted-v1.json").density
    curve = PlotData(density, np.empty((0, len(density.inputs)))).curve(density.columns[0])
    assert np.trapezoid(curve.heights, curve.grid) == pytest.approx(1, abs=0.02)
