"""The boxes that AVIF, HEIF, JPEG XL and JPEG 2000 files are made of."""

import struct
from collections.abc import Iterator
from typing import NamedTuple


class Box(NamedTuple):
    kind: bytes
    body: memoryview
    start: int


def boxes_in(data: bytes | memoryview) -> Iterator[Box]:
    """Those of one level, as far as they make sense."""
    view, start = memoryview(data), 0
    while start + 8 <= len(view):
        (size, kind), header = struct.unpack_from(">I4s", view, start), 8
        if size == 1:
            size, header = int.from_bytes(view[start + 8 : start + 16]), 16
        if (size := size or len(view) - start) < header:  # 0 runs to the end
            return
        yield Box(kind, view[start + header : start + size], start)
        start += size


def find_box(data: bytes | memoryview, kind: bytes) -> memoryview:
    """The first such box's body, which is empty if there is none."""
    return next((each.body for each in boxes_in(data) if each.kind == kind), memoryview(b""))


def box(kind: bytes, *parts: bytes | memoryview) -> bytes:
    return b"".join([(8 + sum(map(len, parts))).to_bytes(4), kind, *parts])
