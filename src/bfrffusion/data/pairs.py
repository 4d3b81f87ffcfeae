"""Damaged and clean faces to train a restorer on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from bfrffusion.data.degradation import DAMAGE_SIDE, degrade
from bfrffusion.data.split import Example
from bfrffusion.data.stream import Stream
from bfrffusion.media.picture import resize
from bfrffusion.media.reading import read_face

_SEPIA = np.array([1.0, 0.85, 0.65])


def _aged(faces: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """The same faces as one grey or sepia print, which may be faded or harsh."""
    tint = _SEPIA ** rng.uniform(0, 1) if rng.random() < 0.5 else np.ones(3)
    contrast, middle = 2 ** rng.uniform(-0.7, 1), rng.uniform(100, 155)
    tones = (middle + contrast * (np.arange(256)[:, None] - 128)).clip(0, 255)
    palette = (tones * tint).round().astype(np.uint8)
    return [palette[np.asarray(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), np.uint8)] for face in faces]


def _misaligned(faces: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Off the template by about as much as the detector's landmarks leave a face."""
    side = len(faces[0])
    matrix = cv2.getRotationMatrix2D((side / 2, 0.6 * side), rng.normal(0, 4), rng.normal(1, 0.05))
    matrix[:, 2] = matrix[:, 2] + rng.normal(0, 0.012 * side, 2)
    flags, border = cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT
    return [cv2.warpAffine(x, matrix, (side, side), flags=flags, borderMode=border) for x in faces]


@dataclass(frozen=True)
class FacePairs(Stream):
    """An example that has no damaged file of its own is damaged on the fly."""

    mix: Mapping[str, float]
    """Each degradation preset's weight."""
    monochrome: float = 0
    """The share of samples that become grey or sepia prints."""
    misaligned: float = 0
    """The share of samples that are moved slightly off the template."""

    def read(self, example: Example) -> list[np.ndarray]:
        return [read_face(file, max(self.side, DAMAGE_SIDE)) for file in example if file]

    def vary(self, pictures: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        if rng.random() < 0.5:
            pictures = [cv2.flip(face, 1) for face in pictures]
        if self.misaligned and rng.random() < self.misaligned:
            pictures = _misaligned(pictures, rng)
        clean, *ready = pictures
        pair = [ready[0] if ready else degrade(clean, self._kind(rng), rng), clean]
        if rng.random() < self.monochrome:
            pair = _aged(pair, rng)
        return [resize(face, (self.side, self.side)) for face in pair]

    def _kind(self, rng: np.random.Generator) -> str:
        names = sorted(self.mix)
        weights = np.array([self.mix[name] for name in names])
        return rng.choice(names, p=weights / weights.sum())
