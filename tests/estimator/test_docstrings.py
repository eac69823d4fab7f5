"""The public names describe every parameter, and their examples run."""

import doctest
import inspect
import re

import pytest

from fmog_cli import FactorialMixture, learn_graph, load
from fmog_cli.estimator.answering import AnswersMixin
from fmog_cli.estimator.graphs import IndependenceGraph

NAMES = [FactorialMixture, learn_graph, load, IndependenceGraph]
METHODS = [
    method
    for owner in (FactorialMixture, AnswersMixin, IndependenceGraph)
    for name, method in vars(owner).items()
    if inspect.isfunction(method) and not name.startswith("_")
]


@pytest.mark.parametrize("public", NAMES)
def test_the_example_gives_what_it_shows(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(public.__doc__, {}, public.__name__, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("public", [*NAMES[:3], *METHODS])
def test_every_parameter_is_described_in_order(public):
    section = inspect.getdoc(public).partition("Parameters\n----------\n")[2].split("\n\n")[0]
    parameters = [name for name in inspect.signature(public).parameters if name != "self"]
    entries = re.findall(r"^(\w[\w, ]*) : ", section, re.MULTILINE)
    assert [name for entry in entries for name in entry.split(", ")] == parameters
