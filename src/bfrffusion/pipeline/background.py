"""The stage that brings the whole picture to the result's size."""

from itertools import product

import cv2
import numpy as np

from bfrffusion.errors import PictureError
from bfrffusion.faces.blending import blend_mask, outside_of, paste
from bfrffusion.faces.geometry import TEMPLATE_SIDE, scaling, translation, warp
from bfrffusion.media.picture import Picture, to_floats, to_integers, to_rgb
from bfrffusion.models.outside.upscaler import Upscaler
from bfrffusion.options import Options
from bfrffusion.pipeline.plan import Plan

_SMALL_PICTURE = 2000  # pixels on the longer side, below which the default scale is 2
_LARGEST_RESULT = 500_000_000  # pixels
_TILE, _CONTEXT = 256, 32  # pixels of the input; the context is computed and thrown away


def result_size(
    picture: Picture, plan: Plan, options: Options, upscaler: Upscaler | None
) -> tuple[int, int]:
    if options.aligned:
        return TEMPLATE_SIDE, TEMPLATE_SIDE
    is_worth_it = (plan.faces or upscaler) and max(picture.size) < _SMALL_PICTURE
    scale = options.scale or (2 if is_worth_it else 1)
    width, height = (round(length * scale) for length in picture.size)
    if width * height > _LARGEST_RESULT:
        raise PictureError(
            f"At scale {scale:g} the result would be {width} x {height},"
            f" past the limit of {_LARGEST_RESULT // 10**6} megapixels."
        )
    return width, height


def enlarge_background(
    picture: Picture, size: tuple[int, int], plan: Plan, upscaler: Upscaler | None, exact: bool
) -> Picture:
    """The picture itself, if there is nothing to do. An upscaler is kept away from every face."""
    background = picture.resized(size) if upscaler or size != picture.size else picture
    if upscaler:
        _upscale(picture.pixels, background.pixels, _cover(plan, picture.size, size), upscaler)
    # An exact face has the model's own colours, even in a grey picture.
    return background.in_colour() if exact and plan.faces else background


def _cover(plan: Plan, before: tuple[int, int], after: tuple[int, int]) -> np.ndarray:
    """How much of each of the result's pixels belongs to some face, in 8 bits."""
    cover, side = np.zeros(after[::-1], np.uint8), TEMPLATE_SIDE
    white = np.ones((side, side, 3), np.float32)
    for face in plan.faces:
        to_crop = face.to_crop(side)
        mask = np.maximum(blend_mask(to_crop, [], side), 1 - outside_of([face.box], to_crop, side))
        to_canvas = scaling(*np.divide(after, before)) @ np.linalg.inv(to_crop)
        paste(cover, to_canvas, mask * (face.track.presence if face.track else 1), white, None)
    return cover


def _upscale(pixels: np.ndarray, canvas: np.ndarray, faces: np.ndarray, upscaler: Upscaler) -> None:
    """Replace `canvas`, a plain enlargement of `pixels`, wherever the 8-bit mask `faces` is dark.

    Faces keep the plain enlargement, since their restoration is a change to that.
    """
    height, width = pixels.shape[:2]
    across, down = canvas.shape[1] / width, canvas.shape[0] / height
    for top, left in product(range(0, height, _TILE), range(0, width, _TILE)):
        y, x = max(0, top - _CONTEXT), max(0, left - _CONTEXT)
        tile = pixels[y : top + _TILE + _CONTEXT, x : left + _TILE + _CONTEXT]
        made = upscaler(to_rgb(to_floats(tile)))
        if canvas.ndim == 2:
            made = cv2.cvtColor(made, cv2.COLOR_RGB2GRAY)
        rows = slice(round(top * down), round((top + _TILE) * down))
        columns = slice(round(left * across), round((left + _TILE) * across))
        region, kept = canvas[rows, columns], to_floats(faces[rows, columns])
        to_canvas = scaling(across, down) @ translation(x, y) @ scaling(len(tile) / len(made))
        made = warp(made, translation(-columns.start, -rows.start) @ to_canvas, kept.shape[::-1])
        mixed = cv2.blendLinear(to_floats(region), made, kept, 1 - kept)
        region[...] = to_integers(mixed, canvas.dtype)
