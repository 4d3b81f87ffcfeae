"""Bringing back the contrast and the colours of a faded print."""

from collections.abc import Callable

import cv2
import numpy as np

from bfrffusion.faces.colour import colour_by_brightness
from bfrffusion.media.picture import to_floats, to_integers, to_rgb
from bfrffusion.media.tiles import tiles

Curves = Callable[[np.ndarray], np.ndarray | None]
"""From a thumbnail to what each tone was before it faded, `(tones, 3)`; None if it has not."""

_THUMBNAIL = 64
_MARGIN = 0.06  # of each side, where a print has its white border
_ONE_DYE = 0.1  # colour that does not follow from brightness, as a share of the contrast
_TILE = 1024


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """What fading is judged on. Its pixels are few enough to lose the dust and the grain."""
    top, left = (round(_MARGIN * length) for length in pixels.shape[:2])
    inner = pixels[top : pixels.shape[0] - top, left : pixels.shape[1] - left]
    return cv2.resize(inner, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)


def _is_monochrome(rgb: np.ndarray) -> bool:
    """Grey, sepia or any other tone: its colours lie on one curve, apart from stains."""
    grey = rgb.mean(2).ravel()
    _, distances = colour_by_brightness(grey, rgb.reshape(-1, 3) - grey[:, None], degree=3)
    return bool(np.quantile(distances, 0.75) <= _ONE_DYE * grey.std() + 1e-4)


def fresh_tones(
    pixels: np.ndarray, curves: Curves, ignored: np.ndarray | None = None
) -> np.ndarray | None:
    """What each tone should be: `(tones, 3)`, or `(tones, 1)` for a monochrome's brightness.

    Large `ignored` areas, such as a torn corner, have no say.
    """
    small = to_rgb(to_floats(thumbnail(pixels)))
    if ignored is not None:
        if (unknown := thumbnail(ignored * np.uint8(255)) > 25).all():
            return None
        small[unknown] = np.resize(small[~unknown], small[unknown].shape)
    if not _is_monochrome(small):
        return curves(small)
    tones = curves(to_rgb(small.mean(2)))
    return None if tones is None else tones.mean(1, keepdims=True)


def with_tones(pixels: np.ndarray, tones: np.ndarray) -> np.ndarray:
    """A copy. A monochrome keeps its tint, which was most likely meant."""
    stored = np.linspace(0, 1, np.iinfo(pixels.dtype).max + 1, dtype=np.float32)
    tables = [np.interp(stored, np.linspace(0, 1, len(tones)), each) for each in tones.T]
    tables = [table.astype(np.float32) for table in tables]
    fresh = np.empty_like(pixels)
    for tile in tiles(pixels.shape, _TILE, 0):
        given = np.atleast_3d(pixels[tile.inner])
        if len(tables) == 1:
            grey = given.mean(2, np.float32, keepdims=True).round().astype(pixels.dtype)
            made = to_floats(given) + (tables[0] - stored)[grey]
        else:
            made = np.dstack([table[given[..., n]] for n, table in enumerate(tables)])
        np.atleast_3d(fresh[tile.inner])[...] = to_integers(made, pixels.dtype)
    return fresh
