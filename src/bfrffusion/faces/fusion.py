"""Averaging a face over neighbouring frames, before the model sees it.

Each frame has its own noise and coding errors, which the model would take for detail.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from bfrffusion.faces.flow import aligned, likeness, optical_flow
from bfrffusion.media.picture import resize

VIEW_SIDE = 256
"""Frames are fused at this size. What is finer comes from the present frame alone."""
UPCOMING = 2
"""How many later frames are worth waiting for."""
_PAST_FRAMES = 2  # the mean of all earlier frames weighs as much as this many


class Motion(NamedTuple):
    """From one view of a face to another, at the coarse size."""

    flow: np.ndarray
    likeness: np.ndarray


class Fused(NamedTuple):
    crop: np.ndarray
    past: np.ndarray
    """The mean of this frame and the earlier ones, to fuse with the next."""
    motion: Motion | None
    """To the frame before, if the face was in it."""


def fuse(crop: np.ndarray, past: np.ndarray | None, upcoming: Sequence[np.ndarray]) -> Fused:
    """All are aligned RGB in [0, 1], and all but `crop` have `VIEW_SIDE`."""
    own = resize(crop, (VIEW_SIDE, VIEW_SIDE))
    mean, count = own, np.ones(own.shape[:2], np.float32)

    def add(view: np.ndarray, frames: int) -> Motion:
        nonlocal mean, count
        view = aligned(view, flow := optical_flow(own, view))
        motion = Motion(flow, likeness(own, view))
        weight = cv2.resize(frames * motion.likeness, count.shape)
        mean, count = cv2.blendLinear(mean, view, count, weight), count + weight
        return motion

    motion = None if past is None else add(past, _PAST_FRAMES)
    past = mean
    for view in upcoming:
        add(view, 1)
    return Fused(crop + resize(mean - own, crop.shape[:2]), past, motion)
