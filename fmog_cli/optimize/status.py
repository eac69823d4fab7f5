"""How an iteration ended."""

from collections.abc import Iterable
from typing import Literal, get_args

Status = Literal["converged", "iteration_limit", "stalled"]  # from best to worst


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=get_args(Status).index)
