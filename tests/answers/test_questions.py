"""What users ask of a saved model in their own words, through the commands and Python."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest

from fmog_cli import FactorialMixture
from fmog_cli.answers.questions import is_misspelling

STYLES = ["flat", "house, detached", 'loft "A"', "x=1,y=2"]


@pytest.fixture(scope="module")
def model():
    """Each room adds 20 to the area, so 6 would give 150. The price in whole units follows the area."""
    rng = np.random.default_rng(0)
    rooms = rng.choice([1, 2, 3, 4, 5], 300, p=[0.15, 0.3, 0.3, 0.15, 0.1])
    area = 30 + 20 * rooms + rng.normal(0, 6, 300)
    table = pd.DataFrame({"rooms": rooms, "area": area, "price": np.round(rng.normal(40 * area, 300))})
    table["style"] = rng.choice(STYLES, 300)
    return FactorialMixture(kind="gaussian", types="auto").fit(table)


@pytest.fixture
def ask(fmog, model):
    model.save("m.json")

    def run(line, rows=None, status=0):
        pd.DataFrame(rows).to_csv("t.csv", index=False)
        result = fmog(line, status)
        return result.stderr if status else (pd.read_csv(StringIO(result.stdout)), result.stderr)

    return run


def test_one_more_room_than_any_row_had_adds_about_as_much_area_as_the_others(ask):
    rows = {"rooms": [4, 4.5, 5, 6], "price": None, "style": "flat"}
    predicted, notes = ask("predict m.json t.csv --target area", rows)
    np.testing.assert_allclose(predicted.area_mean, [110, 120, 130, 150], atol=5)
    assert "rooms (2, such as '4.5'). A number acts by its value" in notes
    drawn, notes = ask("sample m.json -n 2000 --given rooms=6")
    assert (drawn.rooms == 6).all()
    assert drawn.area.mean() == pytest.approx(predicted.area_mean[3], abs=1)
    assert "rooms (1, such as '6')" in notes


@pytest.mark.parametrize(
    "settings", [{"k": 1, "margins": "flexible"}, {"k": 4, "indicators": "shared"}], ids=str
)
def test_the_trend_goes_on_where_a_flexible_fit_has_learnt_that_the_rows_end(settings):
    rng = np.random.default_rng(0)
    floors = rng.integers(4, size=300)
    table = pd.DataFrame({"floors": floors, "noise": 60 - 10 * floors + rng.normal(0, 2, 300)})
    model = FactorialMixture(starts=1, **{"margins": "none"} | settings).fit(table)
    with pytest.warns(UserWarning, match="acts by its value"):
        predicted = model.predict_columns(pd.DataFrame({"floors": [-1, 4]}), "noise")
    np.testing.assert_allclose(predicted.noise_mean, [70, 20], atol=4)


def test_python_gives_a_new_number_back_as_a_number(model):
    for asked in {"given": {"rooms": 6}}, {"do": {"rooms": 6}}, {"given_table": pd.DataFrame({"rooms": [6]})}:
        with pytest.warns(UserWarning, match="acts by its value|No arrow leaves"):
            assert model.sample(2, **asked).rooms.tolist() == [6, 6]


def test_a_negative_price_scores_as_a_far_tail_and_a_fraction_as_a_whole_number(ask):
    rows = {"rooms": 3, "area": 90, "price": [3600, 3600.4, 1000, 0, -1, -3600], "style": "flat"}
    scores = ask("score m.json t.csv --cells", rows)[0]
    assert scores.iloc[0].equals(scores.iloc[1])
    assert (np.diff(scores.log_density[1:]) < 0).all()
    assert (scores.price_p[3:] < 1e-10).all()
    filled = ask("impute m.json t.csv", rows | {"area": None})[0]
    assert filled.price.tolist() == rows["price"]
    assert (np.diff(filled.area[1:]) < 0).all()


def test_one_cell_of_nines_acts_by_its_value_and_several_are_refused_as_a_code(ask):
    line, rows = "predict m.json t.csv --target area", {"rooms": None, "style": "flat"}
    assert (np.diff(ask(line, rows | {"price": [4000, 99998, 99999, 100_000]})[0].area_mean) > 0).all()
    assert "99999 looks like a code" in ask(line, rows | {"price": [4000, 99999, 99999]}, 2)


def test_the_remedy_for_a_code_blanks_its_column_alone(ask):
    line, rows = "impute m.json t.csv", {"rooms": 2, "style": "flat", "area": None, "price": [-999, 4000]}
    assert "add --missing=price=-999 " in ask(line, rows, 2)
    filled = ask(f"{line} --missing=price=-999", rows | {"balance": -999})[0]
    assert (filled.price.min() > 0, filled.balance.tolist()) == (True, [-999, -999])


@pytest.mark.parametrize(
    ("flag", "style"),
    [
        ("""'style="house, detached",rooms=2'""", "house, detached"),
        ("""'rooms=2, "style=house, detached"'""", "house, detached"),
        ('style="house, detached",rooms=2', "house, detached"),
        ("""'"style"="x=1,y=2",rooms=2'""", "x=1,y=2"),
        ("""'style=loft "A",rooms=2'""", 'loft "A"'),
        ("""'style="loft ""A\"\"",rooms=2'""", 'loft "A"'),
    ],
)
def test_a_given_category_may_hold_commas_and_quotes(ask, flag, style):
    drawn = ask(f"sample m.json -n 1 --given {flag}")[0]
    assert (drawn["style"][0], drawn.rooms[0]) == (style, 2)


def test_a_table_to_draw_from_may_have_other_columns_but_no_misspelt_one(ask, model):
    line = "sample m.json --given-table t.csv"
    drawn, notes = ask(line, {"id": [7], "Rooms": 2})
    assert drawn.rooms.tolist() == [2]
    assert "does not have id" in notes
    assert ask(line, {"rooms": [2], "room": 3})[0].rooms.tolist() == [2]
    assert "'pirce' is not a column of the model. Did you mean 'price'?" in ask(
        line, {"rooms": [2], "pirce": 1}, 2
    )
    with pytest.raises(ValueError, match="Did you mean 'rooms'"):
        model.sample(given_table=pd.DataFrame({"room": [2]}))


@pytest.mark.parametrize("pair", ["body mass/body_mass_g", "aeg/age", "sx/sex", "Speceis/species", "aa/a"])
def test_slips_of_the_hand_are_misspellings(pair):
    assert is_misspelling(*pair.split("/"))


@pytest.mark.parametrize(
    "pair", ["id/d", "weight/height", "item10/item11", "bill_length/bill_depth", "temp_min/temp_max", "%/a"]
)
def test_other_names_are_not(pair):
    assert not is_misspelling(*pair.split("/"))
