"""Dividing the pictures by the columns of a CSV file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bfrffusion.data.tables import read_table
from bfrffusion.errors import BfrffusionError, UsageError, list_some

_MOST_VALUES = 12  # a column with more is cut into quarters, if it holds numbers
_MOST_GROUPS = 64
_EMPTY = "(empty)"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)

Groups = dict[str, list[int]]
"""The positions of each group's pictures."""


def read_groups(path: Path, by: Sequence[str], names: Sequence[str]) -> dict[str, Groups]:
    """For each column in `by` or, by default, each one that tells some pictures apart."""
    asked = [column.strip().casefold() for text in by for column in text.split(",")]
    table = read_table(path, ["file", *asked])
    rows, _ = table.by_name(set(names))
    if lacking := [name for name in names if name not in rows]:
        raise BfrffusionError(f"{path} has no row for {list_some(lacking)}.")
    breakdowns = {}
    for column in asked or [name for name in table.columns if name not in ("file", "source")]:
        groups = _divide([rows[name].cells[column] for name in names])
        if len(groups) > _MOST_GROUPS and asked:
            raise UsageError(f"'{column}' has {len(groups)} values; the limit is {_MOST_GROUPS}.")
        if asked or 1 < len(groups) <= min(_MOST_GROUPS, len(names) - 1):
            breakdowns[column] = groups
    if not breakdowns:
        raise UsageError(f"No column of {path} divides these pictures into groups; use --by.")
    return breakdowns


def _divide(cells: list[str]) -> Groups:
    cells = [unicodedata.normalize("NFKC", cell) for cell in cells]
    numbers = list(filter(_NUMBER.fullmatch, cells))
    if len(set(numbers)) > _MOST_VALUES:  # any other text, such as n/a, stays a group of its own
        ranges = dict(zip(numbers, _quarters(numbers), strict=True))
        cells = [ranges.get(cell, cell) for cell in cells]
    spellings: dict[str, str] = {}
    groups = defaultdict(list)
    for position, cell in enumerate(cells):
        groups[spellings.setdefault(cell.casefold(), cell or _EMPTY)].append(position)
    return {label: groups[label] for label in sorted(groups, key=_reading_order)}


def _quarters(cells: list[str]) -> list[str]:
    numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
    quarters = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), numbers)
    members = {quarter: numbers[quarters == quarter] for quarter in set(quarters)}
    labels = {quarter: f"{x.min():.4g} to {x.max():.4g}" for quarter, x in members.items()}
    return [labels[quarter] for quarter in quarters]


def _reading_order(label: str) -> tuple[float, str]:
    start = _NUMBER.match(label)
    return float(start[0].replace(",", ".")) if start else np.inf, label.casefold()
