"""Working on a picture piece by piece, so that memory does not grow with it."""

from collections.abc import Iterator
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

Region = tuple[slice, slice]
_GRID = 16  # tiles start on it, so that a network's strides fall alike in each


class Tile(NamedTuple):
    outer: Region
    """In the picture, with the context that is computed and thrown away."""
    inner: Region
    """In the picture."""
    kept: Region
    """The same pixels, within `outer`."""


def tiles(shape: tuple[int, ...], side: int, context: int) -> list[Tile]:
    """Tiles of about one size, none larger than `side` without its context."""

    def spans(length: int) -> Iterator[tuple[slice, slice, slice]]:
        step = _GRID * ceil(length / ceil(length / side) / _GRID)
        for start, end in pairwise([*range(0, length, step), length]):
            first = max(0, start - context)
            yield slice(first, end + context), slice(start, end), slice(start - first, end - first)

    every = product(spans(shape[0]), spans(shape[1]))
    return [Tile(*zip(rows, columns, strict=True)) for rows, columns in every]
