"""Keeping a restored face's colours those of its input."""

import cv2
import numpy as np

from bfrffusion.faces.blending import smoothstep
from bfrffusion.media.picture import resize

# Widths of the blur that defines "low frequency", as shares of the crop's side. Brightness needs
# the wider one: undoing a heavy blur rightly changes it over tens of pixels.
_BRIGHTNESS_SIGMA, _COLOUR_SIGMA = 1 / 12, 1 / 48
_MONOCHROME, _COLOURED = 4 / 255, 7 / 255  # spread of colour around a picture's tone curve
_SMALL = 128, 128

_TO_YCC = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
_TO_RGB = np.linalg.inv(_TO_YCC)


def anchor_colours(restored: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Give `restored` the low frequencies of `original`; both are square RGB crops in [0, 1]."""
    before = cv2.transform(original, _TO_YCC)
    change = cv2.transform(restored - original, _TO_YCC)
    brightness = change[..., 0] - _low_frequencies(change[..., 0], _BRIGHTNESS_SIGMA)
    colour = change[..., 1:] - _low_frequencies(change[..., 1:], _COLOUR_SIGMA)

    # In a grey or toned print colour follows from brightness, so it may move only along that curve.
    curve, spread = _tone_curve(before)
    freedom = float(smoothstep(np.array(spread), _MONOCHROME, _COLOURED))
    if freedom < 1:
        slope = curve[1] + curve[2] * (2 * before[..., :1] + brightness[..., None])
        colour = freedom * colour + (1 - freedom) * slope * brightness[..., None]
    anchored = original + cv2.transform(np.dstack([brightness, colour]), _TO_RGB)
    return anchored.clip(0, 1)


def _low_frequencies(channels: np.ndarray, sigma: float) -> np.ndarray:
    small = cv2.GaussianBlur(resize(channels, _SMALL), (0, 0), sigma * _SMALL[0])
    return resize(small, (channels.shape[1], channels.shape[0]))


def _tone_curve(ycc: np.ndarray) -> tuple[np.ndarray, float]:
    """Colour as a quadratic in brightness, `(3, 2)`, and how far most pixels lie from it."""
    samples = resize(ycc, _SMALL).reshape(-1, 3)
    powers = np.vander(samples[:, 0], 3, increasing=True)
    curve, *_ = np.linalg.lstsq(powers, samples[:, 1:], rcond=1e-3)
    # A percentile, so that a stain on an old print does not make it a colour picture.
    spread = np.percentile(np.linalg.norm(samples[:, 1:] - powers @ curve, axis=1), 90)
    return curve.astype(np.float32), float(spread)
