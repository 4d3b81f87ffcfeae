"""A picture at every scale, and upright close-ups of it.

Points are complex numbers x + iy, so that one product turns and zooms them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

GREY = 128
"""What the networks see beyond a picture's edge."""
MIRRORED_ORDER = [1, 0, 2, 4, 3]
"""Which of the five landmarks each one becomes in a mirror."""

_SAME_SIZE = 2.2  # a ratio


class Pose(NamedTuple):
    """Where a face is, how large, and which way up."""

    centre: complex
    axis: complex
    """Points along the eyes to the right. Its length is the root of the box's area."""

    @property
    def size(self) -> float:
        return abs(self.axis)

    def to_picture[T: (complex, np.ndarray)](self, points: T) -> T:
        """From a close-up's coordinates, in which the face is upright and of size one."""
        return self.centre + self.axis * points

    def from_picture[T: (complex, np.ndarray)](self, points: T) -> T:
        return (points - self.centre) / self.axis

    def matches(self, centres: np.ndarray, sizes: np.ndarray, reach: float = 0.6) -> np.ndarray:
        """For each of some faces, whether it has about this size and is within `reach` sizes."""
        larger, smaller = np.maximum(sizes, self.size), np.minimum(sizes, self.size)
        return (abs(centres - self.centre) < reach * larger) & (larger < _SAME_SIZE * smaller)


def direction_of(landmarks: np.ndarray) -> complex:
    """A face's rightward unit vector. In a profile the eyes coincide, so the mouth counts too."""
    left_eye, right_eye, _, left_mouth, right_mouth = landmarks
    across = right_eye - left_eye + right_mouth - left_mouth
    down = left_mouth + right_mouth - left_eye - right_eye
    return complex(np.sign(across - 1j * down))


def distinct(poses: Sequence[Pose], reach: float) -> list[int]:
    """Those that are not within `reach` sizes of an earlier one of about their size."""
    centres, axes = np.array(poses, complex).reshape(-1, 2).T
    kept, free = [], np.ones(len(poses), bool)
    for index, pose in enumerate(poses):
        if free[index]:
            kept.append(index)
            free &= ~pose.matches(centres, abs(axes), reach)
    return kept


class Pyramid:
    """Halvings of an 8-bit RGB picture, each made when it is first needed."""

    def __init__(self, rgb: np.ndarray) -> None:
        self._levels = {0: np.ascontiguousarray(rgb)}
        self.height, self.width = rgb.shape[:2]
        self.top = min(self.height, self.width).bit_length() - 1
        """The last level that still has a pixel."""

    def __getitem__(self, level: int) -> np.ndarray:
        if level not in self._levels:  # two threads may both make it, and get the same
            last = self[level - 1]
            height, width = last.shape[0] // 2, last.shape[1] // 2
            even = last[: 2 * height, : 2 * width]  # so that a level is exactly half as large
            self._levels[level] = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
        return self._levels[level]

    def close_up(self, pose: Pose, span: float, side: int) -> np.ndarray:
        """A square of `side` pixels around the pose, `span` times as wide as the face."""
        step = pose.axis * span / side
        level = min(max(0, math.floor(math.log2(abs(step)) + 0.4)), self.top)
        corner = pose.centre - step * (side - 1) / 2 * (1 + 1j)
        step, corner = step / 2**level, (corner + 0.5 + 0.5j) / 2**level - 0.5 - 0.5j
        matrix = np.array(
            [[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            self[level], matrix, (side, side), flags=flags, borderValue=[GREY] * 3
        )
