"""Crops of any photographs, and their damaged copies of half the size."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from bfrffusion.data import variations
from bfrffusion.data.degradation import through_jpeg
from bfrffusion.data.split import Example
from bfrffusion.data.stream import PairStream
from bfrffusion.errors import PictureError
from bfrffusion.media.picture import resize
from bfrffusion.media.reading import read_picture

_KEPT_GRAIN = 0.35  # with none, smooth things look like plastic


def read_photo(file: Path, side: int) -> np.ndarray:
    """8-bit RGB, large enough for a crop of this side."""
    rgb = read_picture(file).rgb()
    if min(rgb.shape[:2]) < side:
        raise PictureError(f"{file}: it is smaller than a crop, which has {side} px.")
    return rgb


def random_crop(pixels: np.ndarray, side: int, zoom: float, rng: np.random.Generator) -> np.ndarray:
    """A square, perhaps mirrored, at this zoom or at the least at which the picture fills it."""
    span = min(round(side / zoom), *pixels.shape[:2])
    top, left = (rng.integers(length - span + 1) for length in pixels.shape[:2])
    crop = resize(pixels[top : top + span, left : left + span], (side, side))
    return cv2.flip(crop, 1) if rng.random() < 0.5 else crop


def _rounded(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class HalvedPhotos(PairStream):
    """The input has half the target's side, and is blurred, noisy and compressed."""

    def read(self, example: Example) -> list[np.ndarray]:
        return [read_photo(example.target, self.side)]

    def vary(self, pictures: list[np.ndarray], rng: np.random.Generator) -> Sequence[np.ndarray]:
        # Shrinking hides a JPEG's own blocks, which must not be learnt as detail.
        clean = random_crop(pictures[0], self.side, rng.uniform(0.5, 0.95), rng)
        for variation, share in (variations.lettered, 0.03), (variations.monochrome, 0.2):
            if rng.random() < share:
                (clean,) = variation([clean], rng)
        if rng.random() < 0.5:
            clean = cv2.transpose(clean)
        sigma, half = rng.triangular(0.1, 0.6, 2.8), (self.side // 2,) * 2
        small = resize(cv2.GaussianBlur(clean.astype(np.float32), (0, 0), sigma), half)
        if rng.random() < 0.15:
            small += rng.uniform(0.2, 1) * (small - cv2.GaussianBlur(small, (0, 0), 1))
        if rng.random() < 0.55:
            specks = rng.standard_normal((*half, 3), np.float32)
            grey = specks[..., :1] * np.ones(3, np.float32)
            noise = grey + rng.uniform(0, 1.5) * rng.integers(2) * specks[::-1]
            noise = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.2, 0.9))
            noise *= min(14, 0.5 + rng.exponential(3)) / noise.std()
            small += noise
            grain = resize(noise.mean(2), (self.side, self.side))[..., None]
            clean = _rounded(clean + _KEPT_GRAIN * grain)
        small = _rounded(small)
        if rng.random() < 0.8:
            small = through_jpeg(small, int(rng.integers(30, 98)))
        return small, clean
