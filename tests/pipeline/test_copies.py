import numpy as np

from fmog_cli.model.copies import copy_labels, without_copies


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
        assert copy_labels(rows).tolist() == without_copies(rows).tolist() == list(range(600))


def test_a_repeated_table_of_coarse_values_comes_back_to_one_copy():
    rows = np.random.default_rng(0).integers(4, size=(300, 3)).astype(float)
    twice = np.vstack([rows, rows])
    assert without_copies(twice).tolist() == list(range(300))
    assert copy_labels(twice).tolist() == [*range(300), *range(300)]


def test_the_order_of_a_rows_cells_matters_and_the_signs_of_zeros_and_blanks_do_not():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[0, :2], rows[1] = [0.0, np.nan], rows[2, ::-1]
    rows[3] = -0.0, -np.nan, rows[0, 2]
    assert copy_labels(rows).tolist() == [0, 1, 2, 0, *range(4, 200)]


def test_a_balanced_flag_is_not_a_repeated_table():
    assert len(without_copies(np.repeat([[0.0], [1.0]], 50, axis=0))) == 100
