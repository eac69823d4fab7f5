from fmog_cli.report.text.fit_summary import described
from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import Search
from tests import fits


def description(**choices):
    candidate = Candidate(indicators="shared", margins="none", **choices)
    return described(candidate, Search.model_construct(columns=("a", "b", "c")), fits.planted())


def test_the_levels_are_named_by_the_clique_that_leads():
    assert description(k={"a": 3, "b": 3}, leading=("a", "b")) == "3 levels for (a, b); no margins"
    assert description(k={"b": 3, "c": 3}, leading=("b", "c")) == "3 levels for (b, c); no margins"


def test_a_grown_model_gives_all_its_levels():
    found = description(k={"a": 3, "b": 3}, leading=("a", "b"), pooled=5, grown=1200)
    assert found.endswith("6 fits averaged; grown to 1,200 levels in all")
