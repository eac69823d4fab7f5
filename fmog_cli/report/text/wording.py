"""Wording shared by the listings, pictures and tables."""

import re

from fmog_cli.structure.learnt import LearntGraph

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")
_CORRECTIONS = {"none": "no correction", "holm": "Holm correction", "bh": "Benjamini-Hochberg correction"}


def printable(name: str) -> str:
    """The name with control characters spelt out, as terminals and XML need."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), name)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def provenance(learnt: LearntGraph) -> str:
    """Where the edges came from."""
    if (settings := learnt.settings) is None:
        return "given, not tested"
    joint = ", with joint tests" if settings.joint else ""
    return f"{settings.test} test, level {settings.alpha:g}, {_CORRECTIONS[settings.correction]}{joint}"
