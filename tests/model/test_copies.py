import numpy as np
import pytest

from fmog_cli.model.copies import copy_labels, kept_by_old_fit


def test_rows_of_fine_values_that_agree_are_copies_even_with_blanks():
    rows = np.random.default_rng(0).normal(size=(50, 3)).round(3)
    rows[3, 1] = np.nan
    assert copy_labels(np.vstack([rows, rows[[3, 9, 9]]])).tolist() == [*range(50), 3, 9, 9]


def test_rows_of_coarse_values_agree_by_chance_however_dependent_they_are():
    rng = np.random.default_rng(0)
    scale = np.round(rng.normal(size=(600, 1)) + rng.normal(0, 0.4, (600, 4))).clip(-2, 2)
    dry_days = np.where(
        rng.random((600, 1)) < 0.5, 0, rng.gamma(1.0, size=(600, 8)) * (rng.random((600, 8)) < 0.6)
    )
    for rows in (scale, dry_days):
        assert len(np.unique(rows, axis=0)) < 320
        assert copy_labels(rows).tolist() == list(range(600))


def test_a_repeated_table_of_coarse_values_comes_back_to_one_copy():
    rows = np.random.default_rng(0).integers(4, size=(300, 3)).astype(float)
    twice = np.vstack([rows, rows])
    assert copy_labels(twice).tolist() == [*range(300), *range(300)]


def test_the_order_of_a_rows_cells_matters_and_the_signs_of_zeros_and_blanks_do_not():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[0, :2], rows[1] = [0.0, np.nan], rows[2, ::-1]
    rows[3] = -0.0, -np.nan, rows[0, 2]
    assert copy_labels(rows).tolist() == [0, 1, 2, 0, *range(4, 200)]


def test_a_balanced_flag_is_not_a_repeated_table():
    assert len({*copy_labels(np.repeat([[0.0], [1.0]], 50, axis=0))}) == 100


def honest_tables():
    rng = np.random.default_rng(1)
    age, height, mass = rng.integers(18, 80, 900), rng.integers(150, 195, 3000), rng.integers(50, 110, 3000)
    return {
        "joint zeros": rng.gamma(2.0, 9, (500, 3)).round(2) * (rng.random((500, 1)) < 0.7),
        "year of birth": np.column_stack([age, 2020 - age - rng.integers(2, size=900)]),
        "a square": np.column_stack([age, age**2]),
        "a ratio": np.column_stack([height, mass, mass / height**2]),
    }


@pytest.mark.parametrize("name", honest_tables())
def test_heaps_and_columns_that_follow_from_others_make_no_copies(name):
    rows = honest_tables()[name].astype(float)
    assert len(np.unique(rows, axis=0)) < 0.8 * len(rows)
    assert copy_labels(rows).tolist() == list(range(len(rows)))
    assert copy_labels(np.vstack([rows] * 3)).tolist() == list(range(len(rows))) * 3


@pytest.mark.parametrize(("n_columns", "decimals"), [(2, 3), (4, 1), (25, 0)])
def test_the_repeats_of_a_resample_are_copies(n_columns, decimals):
    rng = np.random.default_rng(2)
    drawn = rng.integers(400, size=400)
    labels = copy_labels(rng.normal(size=(400, n_columns)).round(decimals)[drawn])
    assert np.mean(drawn[labels] == drawn) > 0.99
    assert len({*labels}) <= len({*drawn})


def test_the_rows_of_an_old_fit_are_found_though_they_were_no_copies():
    rows = honest_tables()["joint zeros"]
    distinct = np.sort(np.unique(rows, axis=0, return_index=True)[1])
    assert kept_by_old_fit(rows, len(distinct)).tolist() == distinct.tolist()
