"""Running shares of the rows on threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Share = TypeVar("Share")
Result = TypeVar("Result")


def in_order(task: Callable[[Share], Result], shares: Sequence[Share], threads: int) -> Iterator[Result]:
    """The result of `task` on each share in turn, with only a few of them in memory at a time."""
    if min(threads, len(shares)) <= 1:
        yield from map(task, shares)
        return
    with ThreadPoolExecutor(threads) as executor:
        for first in range(0, len(shares), 4 * threads):
            yield from executor.map(task, shares[first : first + 4 * threads])
