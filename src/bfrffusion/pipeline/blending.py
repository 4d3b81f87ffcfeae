"""The stage that puts the restored faces onto the background."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bfrffusion.faces import geometry
from bfrffusion.faces.blending import blend_mask, outside_of, paste
from bfrffusion.media.picture import Picture, to_floats
from bfrffusion.pipeline.plan import Plan
from bfrffusion.pipeline.restoring import RestoredFace


def blend(
    background: Picture,
    size: tuple[int, int],
    plan: Plan,
    faces: Sequence[RestoredFace],
    aligned: bool,
) -> Picture:
    """`size` is the input's. Where no face has any strength, this is the background itself."""
    shown = [face for face in faces if face.strength]
    if not shown:
        return background
    after = replace(background, pixels=background.pixels.copy(), encoded=None)
    side, to_after = len(shown[0].original), geometry.scaling(*np.divide(after.size, size))
    everyone = [(face.landmarks, face.to_crop(side)) for face in plan.faces]
    skipped = [face.box for face in plan.faces if not face.strength]
    skipped += [face.box for face in faces if not face.strength]
    for face in shown:
        to_crop = face.to_crop
        mask = np.ones((side, side), np.float32)
        if not aligned:
            others = [each for landmarks, each in everyone if landmarks is not face.landmarks]
            mask = blend_mask(to_crop, others, side) * outside_of(skipped, to_crop, side)
        original = None if face.exact else to_floats(face.original)
        to_canvas = to_after @ np.linalg.inv(to_crop)
        paste(after.pixels, to_canvas, face.strength * mask, to_floats(face.output), original)
    return after
