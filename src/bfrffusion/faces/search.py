"""Running the detector over a picture of any size, at every scale and any quarter turn."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from bfrffusion.faces.face import Face
from bfrffusion.faces.geometry import quarter_turns, scaling, translation
from bfrffusion.media.picture import resize
from bfrffusion.pretrained.yunet import YuNet

_SMALLEST_LEVEL = 32  # pixels on the shorter side
_THUMBNAIL = 480  # pixels on the longer side, up to which faces may be too small as they are
_LARGE = 6_000_000  # pixels, from which the costly half-size level is left out
_TILE = 800  # larger tiles overlap less, but take longer for each pixel
_TILE_OVERLAP = 128  # a face that it cannot hold is still 28 px or more on the next level
_TILE_EDGE = 8
_ROTATIONS = None, cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE


def look(rgb: np.ndarray, yunet: YuNet, turns: int = 0) -> list[Face]:
    """The finds in a small picture that is turned to the left, placed in the unturned one."""
    back = np.linalg.inv(quarter_turns(turns, (rgb.shape[1], rgb.shape[0])))
    rotation = _ROTATIONS[turns]
    rows = yunet(rgb if rotation is None else cv2.rotate(rgb, rotation))
    return [Face(tuple(r[:4]), r[4:14].reshape(5, 2), float(r[14])).moved(back) for r in rows]


class Pyramid:
    """Halvings of a picture: at any one scale YuNet misses faces that are large and blurred."""

    def __init__(self, rgb: np.ndarray, yunet: YuNet) -> None:
        self._yunet, self._size = yunet, np.array(rgb.shape[1::-1])
        self._found: dict[tuple[int, int], list[Face]] = {}
        height, width = rgb.shape[:2]
        self.levels = [rgb]
        if max(height, width) <= _THUMBNAIL:
            self.levels.insert(0, resize(rgb, (2 * width, 2 * height)))
        while min(height, width) >= 2 * _SMALLEST_LEVEL:
            height, width = height // 2, width // 2
            self.levels.append(resize(self.levels[-1], (width, height)))
        if self._size.prod() >= _LARGE and len(self.levels) > 2:
            del self.levels[1]

    def finds(self, turns: int, largest: int = 0) -> list[Face]:
        """On level `largest` and all smaller ones, each searched once for each turn."""
        levels = range(largest, len(self.levels))
        for level in levels:
            if (level, turns) not in self._found:
                self._found[level, turns] = list(self._search_tiles(self.levels[level], turns))
        return [face for level in levels for face in self._found[level, turns]]

    def _search_tiles(self, level: np.ndarray, turns: int) -> Iterator[Face]:
        """Tiles keep memory flat; a face that one cuts is whole in another."""
        height, width = level.shape[:2]
        to_picture = scaling(*self._size / (width, height))
        for (top, bottom), (left, right) in product(_tile_spans(height), _tile_spans(width)):
            for face in look(level[top:bottom, left:right], self._yunet, turns):
                x, y, across, down = face.box
                cut = (
                    (left > 0 and x < _TILE_EDGE)
                    or (top > 0 and y < _TILE_EDGE)
                    or (right < width and left + x + across > right - _TILE_EDGE)
                    or (bottom < height and top + y + down > bottom - _TILE_EDGE)
                )
                if not cut:
                    yield face.moved(to_picture @ translation(left, top))


def _tile_spans(length: int) -> list[tuple[int, int]]:
    count = max(1, -(-(length - _TILE_OVERLAP) // (_TILE - _TILE_OVERLAP)))
    starts = [index * (length - _TILE_OVERLAP) // count for index in range(count + 1)]
    return [(starts[index], starts[index + 1] + _TILE_OVERLAP) for index in range(count)]
