"""Contact sheets: rows of captioned squares."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bfrffusion.media.picture import Picture, resize, to_integers

_TILE, _GAP, _CAPTION = 192, 8, 26


def heat_map(values: np.ndarray) -> np.ndarray:
    """A `(height, width)` map as an RGB tile of sharp cells; outliers do not set the range."""
    low, high = np.percentile(values, [1, 99])
    levels = to_integers((values - low) / (high - low or 1))
    tile = cv2.resize(levels, (_TILE, _TILE), interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.applyColorMap(tile, cv2.COLORMAP_VIRIDIS)[..., ::-1]


def sheet(rows: Sequence[Sequence[tuple[str, np.ndarray]]]) -> Picture:
    """Lay out rows of (caption, square 8-bit RGB picture)."""
    across, down = _TILE + _GAP, _TILE + _CAPTION + _GAP
    page = Image.new("RGB", (max(map(len, rows)) * across + _GAP, len(rows) * down + _GAP), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(15)
    for row, tiles in enumerate(rows):
        for column, (caption, pixels) in enumerate(tiles):
            left, top = column * across + _GAP, row * down + _GAP
            page.paste(Image.fromarray(resize(pixels, (_TILE, _TILE))), (left, top))
            pen.text((left + _TILE / 2, top + _TILE + _CAPTION / 2), caption, "black", font, "mm")
    return Picture(np.asarray(page))
