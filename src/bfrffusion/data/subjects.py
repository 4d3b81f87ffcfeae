"""Faces, maps, or faces with their maps, to train a generator on."""

import cv2
import numpy as np

from bfrffusion.data.split import Example
from bfrffusion.data.stream import PairStream
from bfrffusion.faces.maps import PALETTE, mirror_map, read_map, resize_map
from bfrffusion.media.reading import read_face


class Subjects(PairStream):
    """Maps are painted in their colours. With no input, the target stands in for it."""

    def vary(self, pictures: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        if rng.random() < 0.5:
            pictures = [mirror_map(x) if x.ndim == 2 else cv2.flip(x, 1) for x in pictures]
        painted = [PALETTE[x] if x.ndim == 2 else x for x in pictures]
        return [painted[-1], painted[0]]


class Faces(Subjects):
    def read(self, example: Example) -> list[np.ndarray]:
        return [read_face(example.target, self.side)]


class Maps(Subjects):
    def read(self, example: Example) -> list[np.ndarray]:
        return [resize_map(read_map(example.target), self.side)]


class MappedFaces(Faces):
    def read(self, example: Example) -> list[np.ndarray]:
        assert example.input
        return [*super().read(example), resize_map(read_map(example.input), self.side)]
