"""A user's mask, in which white marks damage."""

import cv2
import numpy as np

from bfrffusion.errors import UsageError
from bfrffusion.media.picture import to_8_bits
from bfrffusion.media.reading import Source, read_picture

_NEARLY_BLACK, _NEARLY_WHITE = 40, 215
_MOST_GREY = 0.2  # of the pixels; a soft brush and JPEG leave some


def read_mask(source: Source) -> np.ndarray:
    """True where it is white. A bright colour counts as white, and transparency as black."""
    if isinstance(source, np.ndarray) and source.size:
        if source.max() <= 1:
            source = 255 * (source > 0.5)
        source = source if source.dtype == np.uint16 else source.clip(0, 255).astype(np.uint8)
    picture = read_picture(source)
    shown = brightness = np.atleast_3d(to_8_bits(picture.pixels)).max(2)
    if picture.alpha is not None:
        shown = cv2.multiply(brightness, to_8_bits(picture.alpha), scale=1 / 255)
    mask, name = shown > 127, picture.file or "the mask"
    advice = "Paint the damage in white, on a black or transparent picture."
    if np.mean((shown > _NEARLY_BLACK) & (shown < _NEARLY_WHITE)) > _MOST_GREY:
        raise UsageError(f"{name} has the tones of a photograph, not of a mask. {advice}")
    if mask.mean() > 0.5:
        raise UsageError(f"{name} is mostly white, so it may be inverted. {advice}")
    has_strokes = shown.max() > _NEARLY_BLACK or (
        picture.alpha is not None and np.ptp(picture.alpha)
    )
    if has_strokes and not mask.any():
        raise UsageError(f"{name} has marks, but none of them is white. {advice}")
    return mask


def require_fit(mask: np.ndarray, size: tuple[int, int]) -> None:
    if mask.shape[::-1] != size:
        sizes = *mask.shape[::-1], *size
        raise UsageError(
            "the mask is {} x {}, but the picture is {} x {} as displayed.".format(*sizes)
        )
