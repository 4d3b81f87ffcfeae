"""Telling a caller how far some work has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called with the share of the work that is done."""


def ignore_progress(share: float) -> None:
    pass


def part_of_progress(progress: Progress, start: float, end: float) -> Progress:
    return lambda share: progress(start + share * (end - start))
