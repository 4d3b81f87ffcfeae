"""Putting restored faces back into their picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from bfrffusion.faces.geometry import footprint, transform, translation, warp

_MASK_SIDE = 128  # masks are smooth, so they are drawn small and enlarged
_PIXELS_AT_ONCE = 2_000_000
_FEATHER = 0.74, 0.98  # where the fade starts and ends, as shares of half the crop's side
_BORDER_WIDTH = 0.2  # of the hand-over between neighbours, in the same unit
_BOX_FEATHER = 0.15  # of a box's width
_GRID = np.dstack(np.meshgrid(*[(np.arange(_MASK_SIDE) + 0.5) * 2 / _MASK_SIDE - 1] * 2))


def smoothstep(x: np.ndarray, start: float, end: float) -> np.ndarray:
    """0 up to `start` and 1 from `end` on, with no kink at either."""
    x = np.clip((x - start) / (end - start), 0, 1)
    return x * x * (3 - 2 * x)


def _to_unit(side: int) -> np.ndarray:
    """From a crop's pixels to coordinates from -1 to 1."""
    return translation(-1, -1) @ np.diag([2 / side, 2 / side, 1]) @ translation(0.5, 0.5)


def blend_mask(own: np.ndarray, others: Sequence[np.ndarray], side: int) -> np.ndarray:
    """How much of a crop to use, `(side, side)`, given the transforms to it and to the others.

    It fades out along a rounded square, and yields wherever another face is nearer.
    """
    to_unit, points = _to_unit(side), _GRID
    mask = 1 - smoothstep(np.linalg.norm(points, 3, axis=2), *_FEATHER)
    distance = np.linalg.norm(points, axis=2)
    to_picture = np.linalg.inv(to_unit @ own)
    for other in others:
        to_other = to_unit @ other @ to_picture
        reach = (1 + np.hypot(*to_other[:2, 0])) * 2**0.5
        if np.hypot(*to_other[:2, 2]) < reach:
            lead = np.linalg.norm(transform(to_other, points), axis=2) - distance
            mask *= smoothstep(lead, -_BORDER_WIDTH / 2, _BORDER_WIDTH / 2)
    return cv2.resize(mask.astype(np.float32), (side, side))


def within_reach[Box: Sequence[float]](
    boxes: Sequence[Box], to_crop: np.ndarray, side: int
) -> tuple[Box, ...]:
    """The boxes that can matter to `outside_of`, and perhaps a few more."""
    to_picture = np.linalg.inv(_to_unit(side) @ to_crop)
    # Half the crop's extent, with more than enough for the margin.
    middle, reach = to_picture[:2, 2], 1.1 * np.abs(to_picture[:2, :2]).sum(1) + 3

    def is_near(box: Box) -> bool:
        corner, sides = np.reshape(box, (2, 2))
        return bool((abs(corner + sides / 2 - middle) < reach + (0.5 + _BOX_FEATHER) * sides).all())

    return tuple(filter(is_near, boxes))


def outside_of(boxes: Sequence[Sequence[float]], to_crop: np.ndarray, side: int) -> np.ndarray:
    """A mask of a crop, `(side, side)`: zero within these boxes of the picture, and one far off."""
    to_picture = np.linalg.inv(_to_unit(side) @ to_crop)
    points, mask = transform(to_picture, _GRID), np.ones(_GRID.shape[:2], np.float32)
    # Resampling the mask spreads it by a few of its own cells, or of the picture's pixels.
    margin = 3 * max(1, np.hypot(*to_picture[:2, 0]) * 2 / _MASK_SIDE)
    for x, y, width, height in boxes:
        beyond = np.abs(points - (x + width / 2, y + height / 2)) - (width / 2, height / 2)
        distance = np.linalg.norm(beyond.clip(0), axis=2)
        mask *= smoothstep(distance, margin, margin + _BOX_FEATHER * min(width, height))
    return cv2.resize(mask, (side, side))


@dataclass(frozen=True, eq=False)
class Layer:
    """Part of a face, resampled for one canvas. Adding it is quick at any strength."""

    place: tuple[slice, slice]
    change: np.ndarray
    """What full strength adds, with 1 as white."""
    cover: np.ndarray | None
    """The share of the canvas that full strength takes away, if any."""

    def add_to(self, canvas: np.ndarray, strength: float = 1) -> None:
        region, white = canvas[self.place], np.iinfo(canvas.dtype).max
        change = self.change if self.cover is None else self.change - self.cover * region / white
        depth = cv2.CV_8U if canvas.dtype == np.uint8 else cv2.CV_16U
        region[...] = cv2.addWeighted(region, 1, change, strength * white, 0, dtype=depth)


def layers(
    shape: tuple[int, ...],
    to_canvas: np.ndarray,
    mask: np.ndarray,
    restored: np.ndarray,
    original: np.ndarray | None,
) -> Iterator[Layer]:
    """A restored RGB crop, for a grey or RGB canvas of this shape.

    Given the `original` crop, only what the model changed is added, so the picture keeps any
    detail finer than the crop. Without it, the crop replaces what is there.
    """
    side, is_grey = len(mask), len(shape) == 2
    left, top, right, bottom = footprint(to_canvas, (side, side), (shape[1], shape[0]))
    crop = restored if original is None else restored - original
    if is_grey:
        crop = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    rows = max(1, _PIXELS_AT_ONCE // max(1, right - left))  # a close-up may fill 50 megapixels
    for start in range(top, bottom, rows):
        end = min(start + rows, bottom)
        to_region, size = translation(-left, -start) @ to_canvas, (right - left, end - start)
        weight = warp(mask, to_region, size, cv2.BORDER_REPLICATE).clip(0, 1)
        weight = weight if is_grey else weight[..., None]
        change = warp(crop, to_region, size) * weight
        yield Layer(np.s_[start:end, left:right], change, weight if original is None else None)


def paste(
    canvas: np.ndarray,
    to_canvas: np.ndarray,
    mask: np.ndarray,
    restored: np.ndarray,
    original: np.ndarray | None,
) -> None:
    """Blend a crop into `canvas`, in place; `layers` explains the rest."""
    for layer in layers(canvas.shape, to_canvas, mask, restored, original):
        layer.add_to(canvas)
