"""Enlarging everything but the faces with an upscaler, a tile at a time."""

from itertools import product

import cv2
import numpy as np

from bfrffusion.faces.geometry import scaling, translation, warp
from bfrffusion.media.picture import to_floats, to_integers, to_rgb
from bfrffusion.pretrained.upscaler import Upscaler

_TILE, _CONTEXT = 256, 32  # pixels of the input; the context is computed and thrown away


def upscale_background(
    pixels: np.ndarray, canvas: np.ndarray, faces: np.ndarray, upscaler: Upscaler
) -> None:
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
