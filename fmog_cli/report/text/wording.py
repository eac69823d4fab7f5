"""Wording shared by the listings, pictures and tables."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def printable(name: str) -> str:
    """The name with control characters spelt out, as terminals and XML need."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), name)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(number: float, digits: int = 4) -> str:
    """So many significant digits, but all of those before the point, as in 52310 for a price."""
    return format(number, ".0f" if 10 ** (digits - 1) <= abs(number) < 1e9 else f"z.{digits}g")
