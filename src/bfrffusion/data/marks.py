"""Damage that is neither blur nor plain noise: a printer's screen, scan lines and scratches."""

from itertools import pairwise

import cv2
import numpy as np

_SCREEN_ZOOM = 2  # a screen is drawn this much finer, and averaged as a scanner would
_WAVE = np.cos(np.linspace(0, np.pi, 128))
# The screen's height below which each share of its area lies, so that dots keep a picture's tones.
_DOT_LEVELS = np.quantile(_WAVE + _WAVE[:, None], np.linspace(0, 1, 256)).astype(np.float32)


def halftone(rgb: np.ndarray, pitch: float, rng: np.random.Generator) -> np.ndarray:
    """An 8-bit picture printed as dots, `pitch` pixels apart at any angle."""
    fine = cv2.resize(rgb, None, fx=_SCREEN_ZOOM, fy=_SCREEN_ZOOM)
    y, x = (np.arange(length, dtype=np.float32) for length in fine.shape[:2])
    angle = np.pi / 4 if rng.random() < 0.4 else rng.uniform(0, np.pi / 2)
    # In colour, each ink may have an angle of its own.
    apart = np.pi / 6 * rng.integers(2) * (rgb[..., 0] != rgb[..., 2]).any()
    inks = []
    for number, ink in enumerate(cv2.split(fine)):
        step = complex(np.exp(1j * (angle + number * apart)) * 2 * np.pi / (pitch * _SCREEN_ZOOM))
        screen = np.cos(step.real * x - step.imag * y[:, None])
        screen += np.cos(step.imag * x + step.real * y[:, None])
        inks.append(cv2.compare(cv2.LUT(ink, _DOT_LEVELS), screen, cv2.CMP_GT))
    return cv2.resize(cv2.merge(inks), rgb.shape[1::-1], interpolation=cv2.INTER_AREA)


def scan_lines(picture: np.ndarray, depth: float, rng: np.random.Generator) -> np.ndarray:
    """A frame of interlaced video: every other line is darker, and a moment later."""
    lined = picture.copy()
    lined[::2] = np.roll(picture[::2], rng.integers(-1, 2), 1) * (1 - depth)
    lined[1::2] *= 1 + depth
    return lined


def scratched(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crossed by a few wandering lines, mostly light ones, with specks of dust around them."""
    side = max(rgb.shape[:2])
    layer = np.zeros(rgb.shape[:2], np.uint8)
    for _ in range(rng.integers(1, 4)):
        headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, rng.uniform(0, 0.3), 24).cumsum()
        path = (np.exp(1j * headings) * side * rng.uniform(0.008, 0.04)).cumsum()
        path += complex(*rng.uniform(0.2, 0.8, 2)) * side - path.mean()
        points = np.column_stack([path.real, path.imag]).astype(np.int32).tolist()
        width, shade = side * rng.uniform(0.002, 0.008), rng.uniform(110, 255)
        for start, end in pairwise(points):
            thickness = max(1, round(width * rng.uniform(0.6, 1.3)))
            cv2.line(layer, start, end, [shade * rng.uniform(0.7, 1)], thickness, cv2.LINE_AA)
    for centre in rng.integers(side, size=(rng.integers(12), 2)).tolist():
        radius = round(side * rng.uniform(0.001, 0.006))
        cv2.circle(layer, centre, radius, [rng.uniform(90, 255)], cv2.FILLED, cv2.LINE_AA)
    cover = cv2.GaussianBlur(layer.astype(np.float32) / 255, (0, 0), side * rng.uniform(1e-3, 3e-3))
    colour = rng.uniform(215, 255) if rng.random() < 0.8 else rng.uniform(0, 50)
    return cv2.blendLinear(rgb, np.full_like(rgb, colour), 1 - cover, cover)
