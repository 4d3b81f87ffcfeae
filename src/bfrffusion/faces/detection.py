"""Finding faces of every size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bfrffusion.faces.geometry import (
    TEMPLATE,
    TEMPLATE_SIDE,
    alignment,
    cut_out,
    scaling,
    transform,
    translation,
)
from bfrffusion.media.picture import resize, to_integers
from bfrffusion.pretrained.yunet import LARGEST_INPUT, YuNet

_SURE = 0.8  # the score that separates faces from false finds
_SMALLEST_LEVEL = 32  # pixels on the shorter side
_TILE_OVERLAP = 160  # a face that it cannot hold is still 64 px or more on the next level
_TILE_EDGE = 8
_SAME_FACE = 0.6  # share of the smaller box that lies in the larger
_CLOSE_UP = 288  # pixels; smaller close-ups give rougher landmarks
_MOST_LOOKS, _UPRIGHT = 5, np.radians(1.5)
_MIRRORED_ORDER = [1, 0, 2, 4, 3]


@dataclass(frozen=True, eq=False)
class Face:
    """Where a face is, in pixels of the picture as displayed."""

    box: tuple[float, float, float, float]
    """x, y, width and height."""
    landmarks: np.ndarray
    """`(5, 2)`: eyes, nose and mouth corners, left to right in the picture."""
    score: float

    @property
    def centre(self) -> tuple[float, float]:
        x, y, width, height = self.box
        return x + width / 2, y + height / 2


def find_faces(rgb: np.ndarray, yunet: YuNet) -> list[Face]:
    """Every face in an 8-bit RGB picture, from left to right."""
    found = []
    for level in _pyramid(rgb):
        to_picture = np.divide(rgb.shape[1::-1], level.shape[1::-1])
        for row in _search_tiles(level, yunet):
            x, y, width, height = (row[:4] * np.tile(to_picture, 2)).tolist()
            landmarks = transform(scaling(*to_picture), row[4:14].reshape(5, 2))
            found.append(Face((x, y, width, height), landmarks, float(row[14])))
    faces = [_refined(face, rgb, yunet) for face in _without_duplicates(found)]
    return sorted(faces, key=lambda face: face.centre)


def _pyramid(rgb: np.ndarray) -> Iterator[np.ndarray]:
    """Halvings of the picture: at any one scale YuNet misses faces that are large and blurred."""
    height, width = rgb.shape[:2]
    if 2 * max(height, width) <= LARGEST_INPUT:  # a thumbnail's faces may be too small as they are
        yield resize(rgb, (2 * width, 2 * height))
    yield rgb
    while min(height, width) >= 2 * _SMALLEST_LEVEL:
        height, width = height // 2, width // 2
        rgb = resize(rgb, (width, height))
        yield rgb


def _tile_spans(length: int) -> list[tuple[int, int]]:
    count = max(1, -(-(length - _TILE_OVERLAP) // (LARGEST_INPUT - _TILE_OVERLAP)))
    starts = [index * (length - _TILE_OVERLAP) // count for index in range(count + 1)]
    return [(starts[index], starts[index + 1] + _TILE_OVERLAP) for index in range(count)]


def _search_tiles(level: np.ndarray, yunet: YuNet) -> Iterator[np.ndarray]:
    """YuNet's sure rows. Tiles keep memory flat; a face that one cuts is whole in another."""
    height, width = level.shape[:2]
    for (top, bottom), (left, right) in product(_tile_spans(height), _tile_spans(width)):
        for row in yunet(level[top:bottom, left:right]):
            row[[0, 4, 6, 8, 10, 12]] += left
            row[[1, 5, 7, 9, 11, 13]] += top
            x, y, across, down = row[:4]
            cut = (
                (left > 0 and x < left + _TILE_EDGE)
                or (top > 0 and y < top + _TILE_EDGE)
                or (right < width and x + across > right - _TILE_EDGE)
                or (bottom < height and y + down > bottom - _TILE_EDGE)
            )
            if row[14] >= _SURE and not cut:
                yield row


def _without_duplicates(faces: list[Face]) -> list[Face]:
    """Of the finds that cover one face, the surest."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.score):
        if all(_overlap(face, other) < _SAME_FACE for other in kept):
            kept.append(face)
    return kept


def _overlap(first: Face, second: Face) -> float:
    (x1, y1, w1, h1), (x2, y2, w2, h2) = first.box, second.box
    across, down = min(x1 + w1, x2 + w2) - max(x1, x2), min(y1 + h1, y2 + h2) - max(y1, y2)
    return max(across, 0) * max(down, 0) / min(w1 * h1, w2 * h2)


def _refined(face: Face, rgb: np.ndarray, yunet: YuNet) -> Face:
    """YuNet underrates a head's tilt, so straighten the head and look again until it is upright."""
    for _ in range(_MOST_LOOKS):
        before, face = face, _seen_close_up(face, rgb, yunet)
        turn = alignment(face.landmarks) @ np.linalg.inv(alignment(before.landmarks))
        if abs(np.arctan2(turn[1, 0], turn[0, 0])) < _UPRIGHT:
            break
    return face


def _seen_close_up(face: Face, rgb: np.ndarray, yunet: YuNet) -> Face:
    """Measure the landmarks again on an upright close-up, and on its mirror image."""
    margin = _CLOSE_UP // 16
    side = _CLOSE_UP - 2 * margin
    expected = transform(scaling(side / TEMPLATE_SIDE), TEMPLATE) + margin
    to_close_up = translation(margin, margin) @ alignment(face.landmarks, side)
    close_up = to_integers(cut_out(rgb, to_close_up, _CLOSE_UP))
    plain = yunet(close_up)[:, 4:14].reshape(-1, 5, 2)
    mirrored = yunet(close_up[:, ::-1])[:, 4:14].reshape(-1, 5, 2)[:, _MIRRORED_ORDER]
    mirrored[..., 0] = _CLOSE_UP - 1 - mirrored[..., 0]
    views = np.concatenate([plain, mirrored])
    # The close-up may show neighbours too.
    views = views[np.linalg.norm(views - expected, axis=2).mean(1) < side / 8]
    if len(views) == 0:
        return face
    return replace(face, landmarks=transform(np.linalg.inv(to_close_up), views.mean(0)))
