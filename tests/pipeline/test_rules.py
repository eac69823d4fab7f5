"""Exact rules among columns: which are found, and that every answer obeys them."""

import json
import warnings
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fmog_cli import FactorialMixture, load
from fmog_cli.errors import InputError
from fmog_cli.estimator.frames import Given
from fmog_cli.model.graph import Graph
from fmog_cli.pipeline.whole_table import rules_of
from fmog_cli.spec.roles import Roles
from fmog_cli.tables.prepare import prepare

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FAMILIES = {"ash": "tree", "oak": "tree", "elm": "tree", "rye": "grass", "oat": "grass", "ivy": "vine"}
SOILS = ["soil_clay", "soil_loam", "soil_sand"]


def plots(n_rows=240, seed=0):
    """With a rule of each kind."""
    rng = np.random.default_rng(seed)
    plant, vigour = rng.choice(list(FAMILIES), n_rows), rng.normal(size=n_rows)
    table = pd.DataFrame({"family": [FAMILIES[one] for one in plant], "plant": plant})
    for name in "abc":
        table[name] = np.digitize(vigour + rng.normal(size=n_rows), [-1, 0, 1])
    table["points"] = table.a + table.b + table.c
    table[SOILS] = np.eye(3, dtype=int)[rng.integers(3, size=n_rows)]
    table["fed"] = rng.choice(["no", "yes"], n_rows)
    table["dose"] = np.where(table.fed == "yes", rng.normal(20, 3, n_rows).round(1), np.nan)
    table["mass"] = np.exp(rng.normal(4 + 0.2 * (table.family == "tree"), 0.1)).round(1)
    table["side"] = rng.uniform(2, 4, n_rows).round(2)
    table["load"] = (table.mass / table.side**2).round(2)
    return table


def assert_obeys(rows):
    assert (rows.family.astype(str) == rows.plant.astype(str).map(FAMILIES)).all()
    assert (rows.points == rows.a + rows.b + rows.c).all()
    assert (rows[SOILS].sum(axis=1) == 1).all()
    assert (rows.dose.isna() == (rows.fed == "no")).all()
    np.testing.assert_allclose(rows.load, rows.mass / rows.side**2, rtol=0.01)


def wordings(table, **roles):
    rows = prepare(Given.of(table, ()).table, Roles(copies="keep", **roles)).rows
    return rules_of(rows, Graph.of(rows.columns, ()), True)[0].wordings()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "m.json"
    FactorialMixture(kind="gaussian").fit(plots()).save(path)
    return load(path)


def test_a_note_names_each_rule_and_none_turns_them_off(fmog):
    plots().to_csv("t.csv", index=False)
    line = "fit t.csv --set models.fmog.kind=gaussian -o m.json"
    notes = " ".join(fmog(line).stderr.split())
    for rule in "family is looked up from plant", "points = a + b + c", "load = mass * side^-2":
        assert rule in notes
    assert "dummies of one column, soil" in notes
    assert "dose is blank where fed is no" in notes
    assert_obeys(pd.read_csv(StringIO(fmog("sample m.json -n 300").stdout)))
    plots().assign(points=None, family=None).to_csv("blank.csv", index=False)
    filled = pd.read_csv(StringIO(fmog("impute m.json blank.csv").stdout))
    pd.testing.assert_frame_equal(filled, plots(), check_dtype=False)
    assert "Rule: points = a + b + c" in fmog("show m.json").stdout
    assert "covariance,a,b" in fmog("estimates m.json t.csv --resamples 10").stdout
    assert "Rule:" not in fmog(f"{line} --columns family,plant --rules none").stdout


@pytest.mark.parametrize("fill", ["mean", "median", "draw"])
def test_fills_obey_whichever_cells_are_blank(model, fill):
    truth = plots(40, seed=1)
    blanked = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.35)
    filled = model.impute(blanked, fill=fill)
    assert_obeys(filled)
    assert (filled.eq(blanked) | blanked.isna()).all(axis=None)


def test_each_copy_of_a_multiple_imputation_obeys():
    table = plots(120)
    table.loc[::5, "points"], table.loc[::7, "plant"] = np.nan, None
    with warnings.catch_warnings(record=True, action="always") as told:
        assert_obeys(FactorialMixture(kind="gaussian").fit(table).impute(table, draws=2))
    assert not any("not known to be" in str(one.message) for one in told)


def test_a_given_derived_cell_restricts_its_sources(model):
    drawn = model.sample(200, given={"family": "grass", "points": 9, "load": 7.5, "dose": 20, "soil_clay": 0})
    assert_obeys(drawn)
    assert {*drawn.plant} == {"rye", "oat"}
    assert drawn.side.nunique() > 10


def test_scores_of_blanks_are_sums_over_what_they_could_be(model):
    row = plots().iloc[[0]]
    for blanks, options in [
        (["plant"], [FAMILIES]),
        (["a", "b"], [range(4), range(4)]),
        (SOILS[:2], [range(2), range(2)]),
    ]:
        every = pd.concat(row.assign(**dict(zip(blanks, cells, strict=True))) for cells in product(*options))
        total = np.logaddexp.reduce(model.score_samples(every))
        assert model.score(row.assign(**dict.fromkeys(blanks))) == pytest.approx(total, abs=0.15)
    loads = row.load.item() + np.arange(-400, 400) * 0.01
    scores = model.score_samples(row.iloc[[0] * len(loads)].assign(mass=None, load=loads))
    total = np.logaddexp.reduce(scores) + np.log(0.01)
    assert total == pytest.approx(model.score(row.assign(mass=None, load=None)), abs=0.02)


def test_predictions_use_the_rules_both_ways(model):
    rows = plots(20, seed=2)
    for target in "points", "a", "load", "mass":
        np.testing.assert_allclose(model.predict_columns(rows, target).iloc[:, 0], rows[target], rtol=0.01)
    plants = model.predict_columns(rows.assign(plant=None, family=None), "plant")
    families = model.predict_columns(rows.assign(plant=None), "family")
    np.testing.assert_allclose(families.family_p_grass, plants.plant_p_rye + plants.plant_p_oat)
    assert (model.predict_columns(rows, "dose").dose_mean.isna() == (rows.fed == "no")).all()


def test_a_row_that_breaks_a_rule_scores_low_and_is_left_as_it_is(model):
    row = plots().query("fed == 'no' and family == 'tree'").iloc[[0]]
    for name, cell in {"family": "vine", "points": 20, "load": 50.0, "dose": 20.0}.items():
        broken = row.assign(**{name: cell})
        with pytest.warns(UserWarning, match="break a rule"):
            assert -50 < model.score(broken) - model.score(row) < -5
        assert model.score_cells(broken)[f"{name}_p"].item() < 0.01
        assert model.impute(broken)[name].item() == cell


def test_a_new_word_leaves_what_is_looked_up_from_it_to_the_rest_of_the_row(model):
    rows = plots(3).assign(plant="yew", family=None)
    for fill in "mean", "draw":
        filled = model.impute(rows, fill=fill)
        assert (filled.plant == "yew").all()
        assert filled.family.isin(FAMILIES.values()).all()


def test_parts_of_a_hundred_stay_within_their_bounds():
    parts = np.random.default_rng(0).dirichlet([1.5] * 3, 200) * 100
    table = pd.DataFrame(parts.round(), columns=[*"abc"]).eval("c = 100 - a - b").query("c >= 0")
    drawn = FactorialMixture(kind="gaussian").fit(table).sample(2000)
    assert (drawn.sum(axis=1) == 100).all()
    assert (drawn >= 0).all(axis=None)


def test_a_share_that_is_derived_stays_under_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"budget": rng.uniform(50, 150, 200).round(2)})
    table["spent"] = (table.budget * rng.beta(5, 1.2, 200)).round(2)
    table["used"] = (table.spent / table.budget).round(4)
    drawn = FactorialMixture(kind="gaussian").fit(table).sample(2000)
    assert drawn.used.max() <= 1
    np.testing.assert_allclose(drawn.used, drawn.spent / drawn.budget, rtol=0.005)


def test_a_divisor_is_never_drawn_as_zero_and_a_given_zero_leaves_the_ratio_blank():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"guests": [1, 20, *rng.integers(2, 12, 198)], "bill": rng.gamma(9, 30, 200).round(2)}
    )
    table["each"] = (table.bill / table.guests).round(2)
    fitted = FactorialMixture(kind="gaussian").fit(table)
    drawn = fitted.sample(1000)
    np.testing.assert_allclose(drawn.each * drawn.guests, drawn.bill, atol=0.2)
    assert (
        fitted.predict_columns(table.head(5).assign(guests=None), "each").each_mean.max() < table.bill.max()
    )
    assert fitted.impute(table.head(1).assign(guests=0, each=None)).each.isna().all()


def test_a_product_may_have_a_factor_of_zero():
    rng = np.random.default_rng(0)
    count, price = rng.poisson(2, 200) * rng.integers(1, 4, 200), rng.gamma(9, 3, 200).round(2)
    table = pd.DataFrame({"sold": count, "takings": (count * price).round(2), "price": price})
    fitted = FactorialMixture(kind="gaussian").fit(table)
    drawn = fitted.sample(500)
    np.testing.assert_allclose(drawn.takings, drawn.sold * drawn.price, atol=0.006)
    idle = table.query("sold == 0").head(1)
    assert fitted.impute(idle.assign(price=None)).price.item() == pytest.approx(price.mean(), rel=0.1)
    assert fitted.impute(idle.assign(sold=None, price=None)).sold.item() == 0
    by_count = fitted.score(idle.assign(takings=None, price=None)) - np.log(0.01)
    assert fitted.score(idle.assign(price=None)) == pytest.approx(by_count)


def test_what_follows_from_dummies_is_looked_up_from_their_column():
    wave = np.random.default_rng(0).integers(3, size=200)
    table = pd.DataFrame(np.where(np.eye(3)[wave], "yes", "no"), columns=["wave_a", "wave_b", "wave_c"])
    table = table.assign(year=2001 + wave, mode=np.where(wave == 0, "post", "web"), noise=np.sin(range(200)))
    assert "year is looked up from wave" in wordings(table)
    drawn = FactorialMixture(kind="gaussian").fit(table).sample(300)
    assert {*drawn.iloc[:, :5].itertuples(index=False)} == {*table.iloc[:, :5].itertuples(index=False)}


def test_a_question_that_is_skipped_skips_no_other():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"fare": rng.normal(size=200), "owns": rng.choice(["car", "nothing"], 200)})
    table["goes"] = np.where(table.owns == "car", rng.choice(["drives", "rides"], 200), None)
    table.loc[table.goes == "drives", "fare"] = np.nan
    drawn = FactorialMixture(kind="gaussian").fit(table).sample(300)
    assert (drawn.goes.isna() == (drawn.owns == "nothing")).all()
    assert (drawn.fare.isna() == (drawn.goes == "drives")).all()


def test_other_shapes_of_each_rule_are_found():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.integers(18, 70, 300), "kids": rng.poisson(1.0, 300) * rng.integers(1, 5, 300)}
    )
    table["born"], table["band"] = 2020 - table.age, pd.cut(table.age, [0, 29, 49, 99], labels=[*"xyz"])
    table["eldest"] = np.where(table.kids > 0, rng.uniform(0, 20, 300), np.nan)
    table[["net", "tax"]] = rng.uniform(10, 90, (300, 2)).round(2)
    table.insert(0, "gross", (table.net + table.tax).round(2))
    table = table.join(pd.get_dummies(rng.choice([*"pqrs"], 300), prefix="shop", drop_first=True))
    table = table.mask((rng.random(table.shape) < 0.1) & (table.columns != "eldest"))
    assert {*wordings(table)} == {
        "born = 2020 - age",
        "band is looked up from age",
        "eldest is blank where kids is at its least",
        "gross = net + tax",
        "shop_q, shop_r, shop_s are the dummies of one column, shop",
    }


def test_a_column_that_the_user_places_stays_in_the_density():
    table = plots()[["a", "b", "c", "points", "mass"]]
    assert wordings(table, parents={"mass": ("points",)}) == []
    edges = [("a", "b"), ("a", "points"), ("mass", "a")]
    apart = FactorialMixture(kind="gaussian", graph=edges).fit(table)
    assert {frozenset(edge) for edge in apart.graph_.edges} == {*map(frozenset, edges)}
    joined = FactorialMixture(kind="gaussian", graph=Graph.complete([*table]).edges).fit(table)
    assert joined.sample(50).eval("points == a + b + c").all()
    with pytest.raises(InputError, match="follows from other columns"):
        joined.sample(1, do={"points": 3})


def test_each_fold_finds_its_own_rules_and_scores_the_row_that_breaks_one(fmog):
    table = plots()[["family", "plant"]].assign(fold=np.arange(240) % 2)
    table.loc[0, ["family", "plant"]] = "vine", "ash"
    table.to_csv("t.csv", index=False)
    config = {"datasets": {"t": {"path": "t.csv"}}, "folds": {"column": "fold"}, "models": {"gaussian": {}}}
    Path("c.yaml").write_text(json.dumps(config))
    fmog("crossval --config c.yaml -o run --jobs 1")
    ruled, free = pd.read_csv("run/scores.csv").test_loglik_raw
    assert ruled == pytest.approx(-np.log(6) + np.log(0.5 / 120) / 120, abs=0.06)
    assert free < ruled


@pytest.mark.slow
def test_two_hundred_tables_with_no_rule_get_none():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n_rows, n_columns = rng.choice([15, 40, 150, 600]), rng.integers(2, 14)
        latent = rng.normal(size=(n_rows, n_columns)) + rng.choice([0, 1]) * rng.normal(size=(n_rows, 1))
        makers = [
            lambda z: z.round(2),
            lambda z: np.exp(z / 2 + 1).round(),
            lambda z: z > 0,
            lambda z: z > 1.8,
            lambda z: np.digitize(z, [-1, 0, 1]),
            lambda z: np.char.add("k", np.round(2 * z).astype(int).astype(str)),
        ]
        table = pd.DataFrame({f"x{at}": makers[rng.integers(6)](z) for at, z in enumerate(latent.T)})
        table["y"] = rng.normal(size=n_rows)
        assert wordings(table.mask(rng.random(table.shape) < rng.choice([0, 0.2]))) == [], seed


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 2**16))
def test_columns_with_no_edge_between_them_stay_independent(seed):
    table = plots(150, seed).drop(columns=["fed", "dose"])
    fitted, rng = FactorialMixture(kind="gaussian").fit(table), np.random.default_rng(seed)
    graph, rows = Graph(fitted.graph_.nodes, fitted.graph_.edges).to_networkx(), table.iloc[:3]

    def scores(names):
        return fitted.score_samples(rows.assign(**{name: None for name in table if name not in names}))

    groups = [["family"], ["plant"], ["a", "b", "points"], ["soil_clay"], ["mass", "load"]]
    pairs = [(a, b) for a, b in product(groups, groups) if a < b]
    apart = [(a, b) for a, b in pairs if not any(graph.has_edge(*pair) for pair in product(a, b))]
    assert apart
    for a, b in (apart[at] for at in rng.permutation(len(apart))[:3]):
        np.testing.assert_allclose(scores(a + b), scores(a) + scores(b), atol=1e-8)


def test_a_damaged_rule_is_refused(model, tmp_path):
    model.save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["rules"]["exact"][0]["outputs"][0] = 7
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="none of its categories"):
        load(path)
