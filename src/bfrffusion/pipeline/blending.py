"""The stage that puts the restored faces onto the background."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bfrffusion.faces import geometry
from bfrffusion.faces.blending import Layer, blend_mask, layers, outside_of, within_reach
from bfrffusion.media.picture import Picture, to_floats
from bfrffusion.pipeline.plan import Plan
from bfrffusion.pipeline.restoring import RestoredFace

Boxes = tuple[tuple[float, float, float, float], ...]


def blend(
    background: Picture,
    size: tuple[int, int],
    plan: Plan,
    faces: Sequence[RestoredFace],
    aligned: bool,
) -> Picture:
    """`size` is the input's. Where no face has any strength, this is the background itself."""
    to_background = geometry.scaling(*np.divide(background.size, size))
    return Blender(background, to_background, plan, faces, aligned)([f.strength for f in faces])


class Blender:
    """Blends faces onto a background, or onto any part of one at any size."""

    def __init__(
        self,
        background: Picture,
        to_background: np.ndarray,
        plan: Plan,
        faces: Sequence[RestoredFace],
        aligned: bool,
    ) -> None:
        """`to_background` is the transform from the input."""
        self._background, self._to_background = background, to_background
        self._plan, self._faces, self._aligned = plan, faces, aligned
        self._side = side = len(faces[0].original) if faces else geometry.TEMPLATE_SIDE
        self._everyone = [(face.landmarks, face.to_crop(side)) for face in plan.faces]

    def __call__(self, strengths: Sequence[float]) -> Picture:
        """With one strength for each face."""
        if not any(strengths):
            return self._background
        after = replace(self._background, pixels=self._background.pixels.copy(), encoded=None)
        pairs = list(zip(self._faces, strengths, strict=True))
        skipped = [face.box for face in self._plan.faces if not face.strength]
        skipped += [face.box for face, strength in pairs if not strength]
        for face, strength in pairs:
            if strength:
                for layer in self._layers(face, within_reach(skipped, face.to_crop, self._side)):
                    layer.add_to(after.pixels, strength)
        return after

    def _layers(self, face: RestoredFace, skipped: Boxes) -> Iterable[Layer]:
        side, to_crop, shape = self._side, face.to_crop, self._background.pixels.shape
        to_canvas = self._to_background @ np.linalg.inv(to_crop)
        if not within_reach([(0, 0, *self._background.size)], np.linalg.inv(to_canvas), side):
            return []
        mask = np.ones((side, side), np.float32)
        if not self._aligned:
            others = [each for landmarks, each in self._everyone if landmarks is not face.landmarks]
            mask = blend_mask(to_crop, others, side) * outside_of(skipped, to_crop, side)
        original = None if face.exact else to_floats(face.original)
        return layers(shape, to_canvas, mask, to_floats(face.output), original)


class CachingBlender(Blender):
    """Keeps each face as it was resampled, so that a new strength costs only an addition."""

    @cached_property
    def _cache(self) -> dict[RestoredFace, tuple[Boxes, list[Layer]]]:
        return {}

    def _layers(self, face: RestoredFace, skipped: Boxes) -> Iterable[Layer]:
        kept = self._cache.get(face)
        if kept is None or kept[0] != skipped:
            kept = self._cache[face] = skipped, list(super()._layers(face, skipped))
        return kept[1]
