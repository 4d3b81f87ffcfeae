"""Damaged and clean faces to train a restorer on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from bfrffusion.data import variations
from bfrffusion.data.degradation import DAMAGE_SIDE, degrade
from bfrffusion.data.split import Example
from bfrffusion.data.stream import PairStream
from bfrffusion.media.picture import resize
from bfrffusion.media.reading import read_face


@dataclass(frozen=True)
class FacePairs(PairStream):
    """An example that has no damaged file of its own is damaged on the fly."""

    mix: Mapping[str, float]
    """Each degradation preset's weight."""
    # The share of samples that get each of `variations`.
    misaligned: float = 0
    cut_off: float = 0
    lettered: float = 0
    faded: float = 0
    monochrome: float = 0

    def read(self, example: Example) -> list[np.ndarray]:
        return [read_face(file, max(self.side, DAMAGE_SIDE)) for file in example if file]

    def vary(self, pictures: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        if rng.random() < 0.5:
            pictures = [cv2.flip(face, 1) for face in pictures]
        if rng.random() < self.misaligned:
            pictures = variations.misaligned(pictures, rng)
        clean, *ready = pictures
        pictures = [ready[0] if ready else degrade(clean, self._kind(rng), rng), clean]
        for share, variation in [
            (self.cut_off, variations.cut_off),
            (self.lettered, variations.lettered),
            (self.faded, variations.faded),
            (self.monochrome, variations.monochrome),
        ]:
            if rng.random() < share:
                pictures = variation(pictures, rng)
        return [resize(face, (self.side, self.side)) for face in pictures]

    def _kind(self, rng: np.random.Generator) -> str:
        names = sorted(self.mix)
        weights = np.array([self.mix[name] for name in names])
        return rng.choice(names, p=weights / weights.sum())
