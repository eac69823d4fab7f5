"""The errors that pass between layers, and help in wording a refusal."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Refused input. The message names the place, the value and the remedy."""


class NotPositiveDefiniteError(ArithmeticError):
    """Some configuration's covariance is not positive definite."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a wrong one, or else lists them."""
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    return f"Choose from: {listing(names)}."


def listing(names: Iterable[str], most: int = 20) -> str:
    """Names joined by commas, cut short after `most`."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


@contextmanager
def refusals_in(place: str) -> Iterator[None]:
    """Put `place` before the message of any refusal raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
