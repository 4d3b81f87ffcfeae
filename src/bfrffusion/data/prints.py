"""Crops of photographs, made into worn prints, to train `repair` on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from bfrffusion.data import variations
from bfrffusion.data.cracks import covered, cracked
from bfrffusion.data.degradation import through_jpeg
from bfrffusion.data.photos import random_crop, read_photo
from bfrffusion.data.split import Example
from bfrffusion.data.stream import Stream
from bfrffusion.media.picture import resize, to_8_bits
from bfrffusion.media.reading import read_picture
from bfrffusion.media.tensors import from_pixels, stacked
from bfrffusion.repair.fading import thumbnail

VISIBLE = 10
"""A pixel that a mark has changed by this much, out of 255, counts as damaged."""


def faded_dyes(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each dye keeps its own share of its density, on paper that has yellowed."""
    in_colour = (rgb[..., 0] != rgb[..., 2]).any()
    age = rng.uniform(0.25, 1)
    kept = 1 - age * (rng.uniform(0.15, 0.45) + in_colour * rng.uniform(-0.15, [0.4, 0.25, 0.3]))
    stain = rng.uniform(0, 0.25) + in_colour * rng.uniform(0, [0.08, 0.18, 0.32])
    darkest = rng.uniform(0.01, 0.1)  # even a new print's black reflects some light
    tones = (darkest + (1 - darkest) * np.linspace(0, 1, 256)[:, None]) ** kept
    table = (255 * tones * (1 - age * stain)).round().clip(0, 255).astype(np.uint8)
    return cv2.LUT(rgb, table[:, None])


def scanned(pictures: Sequence[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Each through the same lens, sharpening, grain and JPEG."""
    if rng.random() < 0.6:
        sigma = rng.uniform(0.3, 1.1)
        pictures = [cv2.GaussianBlur(x, (0, 0), sigma) for x in pictures]
    if rng.random() < 0.25:
        amount, sigma = rng.uniform(0.3, 1.5), rng.uniform(0.7, 2)
        blurred = [cv2.GaussianBlur(x, (0, 0), sigma) for x in pictures]
        pairs = zip(pictures, blurred, strict=True)
        pictures = [cv2.addWeighted(x, 1 + amount, soft, -amount, 0) for x, soft in pairs]
    if rng.random() < 0.6:
        specks = rng.standard_normal((*pictures[0].shape[:2], rng.choice([1, 1, 3])), np.float32)
        grain = np.atleast_3d(cv2.GaussianBlur(specks, (0, 0), rng.uniform(0.3, 1.3)))
        grain = grain * min(16, 0.5 + rng.exponential(2.5)) / grain.std()
        pictures = [(x + grain).round().clip(0, 255).astype(np.uint8) for x in pictures]
    return list(pictures)


def _wired(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With smooth, even lines, as wires, whiskers and window frames are and cracks are not."""
    side, layer = 4 * len(rgb), np.zeros((4 * len(rgb),) * 2, np.uint8)
    heading = rng.uniform(0, np.pi) if rng.random() < 0.6 else np.pi / 2 * rng.integers(2)
    bend, width = rng.normal(0, 0.03) * rng.integers(2), round(2 ** rng.uniform(1.3, 4.5))
    for _ in range(rng.integers(1, 5)):
        turn = rng.normal(0, 0.1) + np.pi / 2 * (rng.random() < 0.25)
        path = np.exp(1j * (heading + turn + bend * np.arange(rng.integers(15, 120)))).cumsum()
        path = side * (complex(*rng.random(2)) + (path - path.mean()) / 50)
        points = 16 * np.column_stack([path.real, path.imag])
        cv2.polylines(layer, [points.astype(np.int32)], False, [255], width, shift=4)
    cover = resize(layer, rgb.shape[1::-1]).astype(np.float32) * rng.uniform(0.5, 1) / 255
    return covered(rgb, cover, rng.random() < 0.65, rng)


def _like_damage(crop: np.ndarray) -> float:
    """How much it has of its own thin lines and specks, from which the most is learnt."""
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    return cv2.norm(grey, cv2.medianBlur(grey, 5))


def _brush_strokes(side: int, rng: np.random.Generator) -> np.ndarray:
    holes = np.zeros((side, side), np.uint8)
    for _ in range(rng.integers(1, 5)):
        path = rng.uniform(0, side, 2) + rng.normal(0, rng.uniform(1, 30), (4, 2)).cumsum(0)
        cv2.polylines(holes, [path.astype(np.int32)], False, [255], round(2 ** rng.uniform(0, 4.3)))
    return holes


class Prints(NamedTuple):
    """8-bit `(batch, height, width, channels)`; after `on`, channels come first, in [0, 1]."""

    worn: Tensor
    whole: Tensor
    change: Tensor
    """How far the marks have changed each pixel."""
    holes: Tensor
    """The marks with a margin, and strokes of a brush."""
    faded: Tensor
    """A thumbnail of the whole photograph. Some are the same as `fresh`."""
    fresh: Tensor

    def on(self, device: torch.device | str) -> Prints:
        return Prints(*(from_pixels(x.to(device, non_blocking=x.is_pinned())) for x in self))


@dataclass(frozen=True)
class PrintSamples(Stream[Prints]):
    side: int
    undamaged: float
    overlays: Sequence[Path] = ()
    """Pictures of real dust, in their alpha channel or else white on black."""

    def read(self, example: Example) -> np.ndarray:
        return read_photo(example.target, self.side)

    def __getitem__(self, numbers: Sequence[int]) -> Prints:
        return Prints(*map(stacked, zip(*map(self._sample, numbers), strict=True)))

    def _sample(self, number: int) -> list[np.ndarray]:
        example, rng = self.draw(number)
        photo = self.read(example)
        zooms = 2 ** rng.uniform(-1.3, 0.5, rng.choice([1, 2, 4]))
        crops = (random_crop(photo, self.side, zoom, rng) for zoom in zooms)
        worn, whole = self.worn(max(crops, key=_like_damage), rng)
        change = cv2.absdiff(worn, whole).max(2)
        if rng.random() < 0.5:
            quality = int(rng.integers(45, 96))
            worn, whole = through_jpeg(worn, quality), through_jpeg(whole, quality)
        margin = np.ones((rng.choice([1, 3, 3, 5]),) * 2, np.uint8)
        holes = cv2.dilate(np.where(change >= VISIBLE, np.uint8(255), np.uint8(0)), margin)
        holes = np.maximum(holes, _brush_strokes(self.side, rng))
        return [worn, whole, change[..., None], holes[..., None], *self._thumbnails(photo, rng)]

    def worn(self, crop: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The scan of a print with its marks, and without."""
        if rng.random() < 0.25:
            crop = _wired(crop, rng)
        if rng.random() < 0.08:
            (crop,) = variations.lettered([crop], rng)
        if rng.random() < 0.2:  # an old lens
            crop = cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.4, 1.8))
        if grey := rng.random() < 0.35:
            (crop,) = variations.monochrome([crop], rng)
        if rng.random() < 0.2:
            (crop,) = variations.faded([crop], rng) if not grey else [crop // 4 * 3 + 30]
        worn = crop
        if rng.random() >= self.undamaged:
            if dusty := self.overlays and rng.random() < 0.25:
                worn = covered(worn, self._overlay(rng), rng.random() < 0.6, rng)
            if not dusty or rng.random() < 0.4:
                worn = cracked(worn, 2 ** rng.triangular(-0.5, 0, 1.5), rng)
        pair = [worn, crop]
        return scanned(variations.monochrome(pair, rng) if rng.random() < 0.15 else pair, rng)

    def _overlay(self, rng: np.random.Generator) -> np.ndarray:
        picture = read_picture(self.overlays[int(rng.integers(len(self.overlays)))])
        cover = picture.rgb()[..., 1] if picture.alpha is None else to_8_bits(picture.alpha)
        cover = random_crop(cover, self.side, 2 ** rng.uniform(-1.5, 0), rng)
        return cover.astype(np.float32) * rng.uniform(0.5, 1) / 255

    @staticmethod
    def _thumbnails(photo: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        part = random_crop(photo, round(min(photo.shape[:2]) * rng.uniform(0.7, 1)), 1, rng)
        fresh = thumbnail(part)
        if rng.random() < 0.2:
            fresh = cv2.cvtColor(cv2.cvtColor(fresh, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return [faded_dyes(fresh, rng) if rng.random() < 0.6 else fresh, fresh]
