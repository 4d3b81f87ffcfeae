"""Damage that is neither blur nor plain noise: a printer's screen, and scan lines."""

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
