"""Quick damage for the detector's small views: fading, grey and sepia, blur, grain, halftone."""

import cv2
import numpy as np

from bfrffusion.data.cracks import cracked
from bfrffusion.data.degradation import through_jpeg
from bfrffusion.data.marks import halftone
from bfrffusion.data.variations import SEPIA

_LUMA = np.array([0.299, 0.587, 0.114])
_MONOCHROME = 0.3  # a share of all views, damaged or not


def damaged_views(
    views: list[np.ndarray], face_size: float, share: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """All get the same colours. The first, whose faces have `face_size` pixels, may lose detail."""
    tones = _tones(rng)
    first, *others = (cv2.transform(view, tones) for view in views)
    if rng.random() < share:
        if rng.random() < 0.7:
            first = cv2.GaussianBlur(first, (0, 0), face_size * rng.uniform(0.01, 0.07))
        if rng.random() < 0.15:
            first = halftone(first, face_size * rng.uniform(0.03, 0.1), rng)
        if rng.random() < 0.6:
            grain = rng.standard_normal((*first.shape[:2], rng.choice([1, 3])), np.float32)
            grain *= rng.uniform(2, 16) * tones[1, :3].sum()
            first = (first + grain).clip(0, 255).astype(np.uint8)
        if rng.random() < 0.2:
            first = cracked(first, len(first) / 200, rng)
        if rng.random() < 0.3:
            first = through_jpeg(first, int(rng.integers(20, 80)))
    return [first, *others]


def _tones(rng: np.random.Generator) -> np.ndarray:
    """A 3 x 4 colour matrix."""
    if rng.random() < _MONOCHROME:
        saturation, tint = 0.0, SEPIA ** (rng.uniform(0, 1.2) * rng.integers(2))
    else:
        saturation, tint = rng.uniform(0.5, 1.3), np.exp(rng.normal(0, 0.07, 3))
    contrast = 2 ** (0.3 - rng.exponential(0.45))
    black = (1 - contrast) * rng.uniform(0, 230)
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    return np.column_stack([contrast * mixing, [black] * 3]) * tint[:, None]
