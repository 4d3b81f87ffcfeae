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
    before, after = (cv2.transform(resize(x, _SMALL), _TO_YCC) for x in (original, restored))
    change = after - before
    brightness = cv2.GaussianBlur(change[..., 0], (0, 0), _BRIGHTNESS_SIGMA * _SMALL[0])
    colour = cv2.GaussianBlur(change[..., 1:], (0, 0), _COLOUR_SIGMA * _SMALL[0])
    drift = cv2.transform(np.dstack([brightness, colour]), _TO_RGB)
    anchored = restored - resize(drift, original.shape[:2])

    curve, spread = _tone_curve(before)
    freedom = float(smoothstep(np.array(spread), _MONOCHROME, _COLOURED))
    if freedom < 1:
        toned = _along(curve, original, anchored)
        anchored = cv2.addWeighted(anchored, freedom, toned, 1 - freedom, 0)
    return anchored.clip(0, 1)


def _along(curve: np.ndarray, original: np.ndarray, restored: np.ndarray) -> np.ndarray:
    """In a grey or toned print colour follows from brightness, so it may move only that way."""
    old, new = (cv2.cvtColor(x, cv2.COLOR_RGB2GRAY) for x in (original, restored))
    to_ycc = np.vstack([(1, 0), curve[1:].T])
    return original + cv2.transform(cv2.merge([new - old, new * new - old * old]), _TO_RGB @ to_ycc)


def _tone_curve(ycc: np.ndarray) -> tuple[np.ndarray, float]:
    """Colour as a quadratic in brightness, `(3, 2)`, and how far most pixels lie from it."""
    samples = ycc.reshape(-1, 3)
    curve, distances = colour_by_brightness(samples[:, 0], samples[:, 1:], degree=2, rcond=1e-3)
    # A percentile, so that a stain on an old print does not make it a colour picture.
    return curve.astype(np.float32), float(np.percentile(distances, 90))


def colour_by_brightness(
    brightness: np.ndarray, colours: np.ndarray, degree: int, rcond: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The polynomial that fits `(pixels, channels)` best, and each pixel's distance from it."""
    powers = np.vander(brightness, degree + 1, increasing=True)
    curve, *_ = np.linalg.lstsq(powers, colours, rcond)
    return curve, np.linalg.norm(colours - powers @ curve, axis=1)
