"""An endless, repeatable stream of damaged and clean faces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from bfrffusion.data.degradation import degrade
from bfrffusion.media.reading import read_face
from bfrffusion.media.tensors import to_batch

_SEPIA = np.array([1.0, 0.85, 0.65])
_ORDER, _SAMPLE = 0, 1  # independent streams of random numbers


class Batch(NamedTuple):
    """Faces as `(batch, 3, side, side)` RGB in [0, 1], and a seed for each one's further draws."""

    damaged: Tensor
    clean: Tensor
    seeds: list[int]


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(count)


def _aged(faces: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """The same faces as one grey or sepia print, which may be faded or harsh."""
    tint = _SEPIA ** rng.uniform(0, 1) if rng.random() < 0.5 else np.ones(3)
    contrast, middle = 2 ** rng.uniform(-0.7, 1), rng.uniform(100, 155)
    tones = (middle + contrast * (np.arange(256)[:, None] - 128)).clip(0, 255)
    palette = (tones * tint).round().astype(np.uint8)
    return [palette[np.asarray(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), np.uint8)] for face in faces]


def _misaligned(face: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Off the template by about as much as the detector's landmarks leave it."""
    side = len(face)
    matrix = cv2.getRotationMatrix2D((side / 2, 0.6 * side), rng.normal(0, 4), rng.normal(1, 0.05))
    matrix[:, 2] = matrix[:, 2] + rng.normal(0, 0.012 * side, 2)
    flags, border = cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT
    return cv2.warpAffine(face, matrix, (side, side), flags=flags, borderMode=border)


@dataclass(frozen=True)
class DegradedFaces(Dataset[Batch]):
    """Sample N depends only on N and the seed, so any process can make it at any time."""

    files: Sequence[Path]
    side: int
    mix: Mapping[str, float]
    """Each degradation preset's weight."""
    monochrome: float = 0
    """The share of samples that become grey or sepia prints."""
    seed: int = 0
    misaligned: float = 0
    """The share of samples that are moved slightly off the template."""

    def __getitem__(self, numbers: Sequence[int]) -> Batch:
        damaged, clean, seeds = zip(*map(self._sample, numbers), strict=True)
        return Batch(to_batch(damaged), to_batch(clean), list(seeds))

    def _sample(self, number: int) -> tuple[np.ndarray, np.ndarray, int]:
        epoch, place = divmod(number, len(self.files))
        file = self.files[_shuffled(len(self.files), self.seed, epoch)[place]]
        rng = np.random.default_rng([self.seed, _SAMPLE, number])
        clean = read_face(file, self.side)
        if rng.random() < 0.5:
            clean = cv2.flip(clean, 1)
        if self.misaligned and rng.random() < self.misaligned:
            clean = _misaligned(clean, rng)
        names = sorted(self.mix)
        weights = np.array([self.mix[name] for name in names])
        damaged = degrade(clean, rng.choice(names, p=weights / weights.sum()), rng)
        if rng.random() < self.monochrome:
            damaged, clean = _aged([damaged, clean], rng)
        return damaged, clean, int(rng.integers(2**63))
