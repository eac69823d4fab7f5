"""What the commands and Python say of a table's own cells."""

import warnings

import numpy as np
import pandas as pd
import pytest

from fmog_cli import learn_graph


def warned_of(labels):
    table = pd.DataFrame(
        {"kind": labels * 20, "size": np.random.default_rng(0).normal(size=20 * len(labels))}
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        learn_graph(table, types="auto")
    return " ".join(str(own.message) for own in caught)


@pytest.mark.parametrize("other", ["OLD MALE", "old male.", "old  male", "\uff4fld male"])
def test_two_spellings_of_a_category_are_named(other):
    pair = " and ".join(map(repr, sorted(["old male", other])))
    assert f"{pair} in kind" in warned_of(["old male", "female", other])


def test_signs_tell_categories_apart():
    assert "differ only" not in warned_of(["A+", "A-", "A", "<5", ">5"])
