"""From a visitor's brush strokes to a mask."""

from collections.abc import Sequence

import cv2
import numpy as np

from bfrffusion.web.edits import Stroke

_FRACTION_BITS = 4


def painted(
    found: np.ndarray | None, strokes: Sequence[Stroke], size: tuple[int, int]
) -> np.ndarray:
    """What was `found`, with each stroke added or erased in turn."""
    mask = np.zeros(size[::-1], np.uint8) if found is None else found.astype(np.uint8)
    for stroke in strokes:
        # The page counts from a pixel's corner, and OpenCV from its centre. A dot needs two points.
        points = (np.array([stroke.points[0], *stroke.points]) - 0.5) * 2**_FRACTION_BITS
        line, width = points.round().astype(np.int32), round(2 * stroke.radius)
        cv2.polylines(mask, [line], False, int(not stroke.erase), width, shift=_FRACTION_BITS)
    return mask.astype(bool)
