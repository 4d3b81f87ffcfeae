"""A table whose cells are ready to be shown, in the terminal or in any format."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    mark: str = ""
    """One of "best", "second", "worst", "better" and "worse", if any."""
    value: float | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class TextTable:
    title: str
    headings: list[str]
    rows: list[list[Cell]]
    labels: int = 1
    """How many columns on the left hold names."""
    spans: Sequence[str] = ()
    """For each column, a heading above its own, which equal neighbours share."""

    @property
    def full_headings(self) -> list[str]:
        spans = self.spans or [""] * len(self.headings)
        return [f"{span} {own}".strip() for span, own in zip(spans, self.headings, strict=True)]
