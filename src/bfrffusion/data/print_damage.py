"""Quick damage for the detector's small views: fading, grey and sepia, blur, grain, halftone."""

import cv2
import numpy as np

from bfrffusion.data.degradation import through_jpeg
from bfrffusion.data.variations import SEPIA

_LUMA = np.array([0.299, 0.587, 0.114])
_MONOCHROME = 0.3  # a share of all views, damaged or not
_SCREEN_ZOOM = 2  # a screen is drawn this much finer, and averaged as a scanner would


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
            first = _scratched(first, rng)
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


def halftone(rgb: np.ndarray, pitch: float, rng: np.random.Generator) -> np.ndarray:
    """Printed as dots, `pitch` pixels apart at any angle."""
    fine = cv2.resize(rgb, None, fx=_SCREEN_ZOOM, fy=_SCREEN_ZOOM)
    y, x = np.indices(fine.shape[:2], np.float32) * np.float32(2 * np.pi / (pitch * _SCREEN_ZOOM))
    turned = (x + 1j * y) * np.complex64(np.exp(1j * rng.uniform(0, np.pi / 2)))
    screen = 127.5 + 63.7 * (np.cos(turned.real) + np.cos(turned.imag))
    dots = (fine > screen[..., None]) * np.uint8(255)
    return cv2.resize(dots, rgb.shape[1::-1], interpolation=cv2.INTER_AREA)


def _scratched(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    path = rng.integers(len(rgb), size=(1, 3, 2), dtype=np.int32)
    shade = [int(rng.choice([30, 230]))] * 3
    return cv2.polylines(rgb, list(path), False, shade, int(rng.integers(1, 3)), cv2.LINE_AA)
