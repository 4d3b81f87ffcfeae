"""Where a face is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bfrffusion.faces.geometry import transform

_SAME_FACE = 0.6  # share of the smaller box that lies in the larger


@dataclass(frozen=True, eq=False)
class Face:
    """A face's place, in pixels of the picture as displayed."""

    box: tuple[float, float, float, float]
    """x, y, width and height."""
    landmarks: np.ndarray
    """`(5, 2)`: eyes, nose and mouth corners, left to right once the face is upright."""
    score: float

    @property
    def centre(self) -> tuple[float, float]:
        x, y, width, height = self.box
        return x + width / 2, y + height / 2

    def moved(self, matrix: np.ndarray) -> Self:
        """Through a 3 x 3 transform. The box swaps its sides at a quarter turn."""
        linear = np.abs(matrix[:2, :2])
        nearest = np.eye(2) if linear[0, 0] >= linear[0, 1] else np.eye(2)[::-1]
        size = np.linalg.norm(linear, axis=1) * (nearest @ self.box[2:])
        x, y = (transform(matrix, np.array(self.centre) - 0.5) + 0.5 - size / 2).tolist()
        box = x, y, float(size[0]), float(size[1])
        return replace(self, box=box, landmarks=transform(matrix, self.landmarks))

    def is_same(self, other: Face) -> bool:
        (x1, y1, w1, h1), (x2, y2, w2, h2) = self.box, other.box
        across, down = min(x1 + w1, x2 + w2) - max(x1, x2), min(y1 + h1, y2 + h2) - max(y1, y2)
        return max(across, 0) * max(down, 0) >= _SAME_FACE * min(w1 * h1, w2 * h2)


def without_duplicates(faces: Iterable[Face]) -> list[Face]:
    """Of the finds that cover one face, the surest."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if not any(face.is_same(other) for other in kept):
            kept.append(face)
    return kept
