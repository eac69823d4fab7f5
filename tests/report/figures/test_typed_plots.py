"""A density with typed columns is set against rows that were drawn from it."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import kstest

from fmog_cli.inference.prediction import predict
from fmog_cli.inference.queries import sample
from fmog_cli.model.columns.categorical import Categorical
from fmog_cli.report.figures import frequencies
from fmog_cli.report.figures.plot_data import PlotData
from fmog_cli.report.text.parameters import parameter_sheets
from tests import typed

NAMES = tuple(typed.KINDS)


@pytest.fixture(params=[False, True], ids=["alone", "with a covariate"])
def data(request):
    density, rng = typed.density(NAMES, covariate=request.param), np.random.default_rng(1)
    given = np.full((3000, len(density.inputs)), np.nan)
    given[:, len(NAMES) :] = rng.normal(0.5, 1, (3000, 1))
    return PlotData(density, sample(density, 1, rng, given))


def test_the_true_model_has_the_tables_bars_heat_maps_and_boxes(data):
    bars, atoms = frequencies.bars(data, "nominal"), frequencies.atoms(data, "bounded")
    whole = [bars, frequencies.bars(data, "integer"), frequencies.heat_map(data, "binary", "ordinal")]
    for shares in whole:
        assert shares["model"].to_numpy().sum() == pytest.approx(1)
    for shares in [*whole, atoms]:
        np.testing.assert_allclose(shares["model"], shares["table"], atol=0.03)
    assert (list(bars.index), list(atoms.index)) == (["red", "green", "blue"], ["at 0", "at 3"])
    boxes = frequencies.boxes(data, "binary", "plain")
    np.testing.assert_allclose(boxes["model"], boxes["table"], atol=0.25)


def test_a_weight_counts_as_so_many_rows(data):
    values, weights = data.values[:200], np.where(data.values[:200, 0] == 1, 4, 1)
    weighted = PlotData(data.density, values, weights.astype(float))
    repeated = PlotData(data.density, values.repeat(weights, axis=0))
    for measure in (
        lambda data: frequencies.bars(data, "binary").table,
        lambda data: frequencies.bars(data, "integer").table,
        lambda data: frequencies.heat_map(data, "binary", "ordinal")["table"],
        lambda data: frequencies.boxes(data, "ordinal", "plain")["table"][5],
        lambda data: (curve := data.curve("plain")).shares @ curve.values,
        lambda data: frequencies.ranks_alone(data, "binary"),
        lambda data: frequencies.ranks_given_the_rest(data, "plain"),
    ):
        np.testing.assert_allclose(measure(weighted), measure(repeated), atol=0.005)  # repeats are ties


def test_a_bounded_columns_curve_holds_what_its_histogram_does(data):
    curve = data.curve("bounded")
    for end in (0.5, 1.5, 2.5):
        below = curve.grid <= end
        area = np.trapezoid(curve.heights[below], curve.grid[below])
        assert area == pytest.approx(curve.shares[curve.values <= end].sum(), abs=0.03)


def test_the_true_model_is_calibrated_and_a_shuffled_column_is_not(data):
    data.chosen = np.arange(3000)
    for name, ranks_of in product(NAMES, [frequencies.ranks_alone, frequencies.ranks_given_the_rest]):
        assert kstest(ranks_of(data, name), "uniform").pvalue > 1e-3
    prediction = predict(data.density, data.values[:50], ["integer"])
    ranks = frequencies.ranks_given_the_rest(data, "integer")[:50]
    assert ((prediction.below[:, 0] - 1e-9 <= ranks) & (ranks <= prediction.cdf[:, 0] + 1e-9)).all()

    data.values[:, 1] = 0
    assert kstest(frequencies.ranks_alone(data, "ordinal"), "uniform").pvalue < 1e-6


def test_new_categories_have_a_bar_together(data):
    data.values[:300, NAMES.index("nominal")] = Categorical.NEW
    bars = frequencies.bars(data, "nominal")
    assert (bars.index[-1], *bars.iloc[-1]) == (
        "(any other)",
        pytest.approx(0),
        pytest.approx(0.1),
    )


def test_the_sheet_has_the_probabilities_that_draws_have():
    density = typed.density(NAMES)
    drawn = sample(density, 20_000, np.random.default_rng(0))
    types, chances, *_, edges = parameter_sheets(density, 4, 12)
    assert len(edges.rows) == len(density.graph.edges)
    assert len(parameter_sheets(density, 4, 2)[1].rows) == len(chances.rows) - 2  # of two columns with three
    assert types.rows[2:5] == [
        ("nominal", "nominal", "red, green, blue"),
        ("integer", "integer", "from 0 to 4"),
        ("bounded", "continuous", "from 0 to 3"),
    ]
    found = {value: float(chance) for _, value, chance, _ in chances.rows}
    for value, column, code in (("yes", 0, 1), ("5", 1, 2), ("green", 2, 1), ("at 4", 3, 4), ("at 3", 4, 3)):
        assert found[value] == pytest.approx(np.mean(drawn[:, column] == code), abs=0.012)


def test_just_above_a_listed_threshold_lies_its_category():
    density = typed.density(NAMES, covariate=True)
    (rows,) = (sheet.rows for sheet in parameter_sheets(density, 4, 12) if sheet.title == "Thresholds")
    assert len(rows) == 1 + 2 + 2
    for coordinate, category, above in rows:
        kind = density.types[name := coordinate.partition("=")[0]]
        latent = np.where(np.equal(kind.coordinates(name), coordinate), float(above) + 0.01, -9)
        assert kind.categories[int(kind.decode(latent[None]).item())] == category
