"""The first stage: places that may hold a face, at any size and angle."""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise, product

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from bfrffusion.cores import map_cores
from bfrffusion.models.detector.network import FIRST_CELL, STRIDE, TYPICAL_SIZE, Proposer
from bfrffusion.models.detector.pyramid import GREY, Pose, Pyramid, distinct

Proposal = tuple[float, Pose]
"""A logit, and where."""
Propose = Callable[[np.ndarray], list[Proposal]]
"""Searches one 8-bit RGB tile, at its own scale."""
_Place = tuple[tuple[np.ndarray, float], tuple[int, int], tuple[int, int]]
"""A level with the size of its pixels, and a tile's rows and columns."""

_LOWEST_LOGIT = -2.0
_SURE_DIRECTION = 0.4  # a face whose direction is shorter than this is first tried upright
_THUMBNAIL = 480  # pixels on the longer side, up to which a picture is also searched enlarged
_SMALLEST_LEVEL = 8  # pixels on the shorter side
_CHEAP = 3 * 10**6  # values of a level that is also searched at half an octave smaller
_SAME_FACE = 0.2  # in sizes of a face
_TILE, _MARGIN = 576, 16  # a tile's features stay in the processor's cache


def proposed_by(proposer: Proposer, lowest: float = _LOWEST_LOGIT) -> Propose:
    @torch.inference_mode()
    def propose(tile: np.ndarray) -> list[Proposal]:
        cells = proposer(torch.from_numpy(tile)[None])
        peaks = (cells.logit == F.max_pool2d(cells.logit, 3, 1, 1)) & (cells.logit > lowest)
        _, rows, columns = np.nonzero(peaks.numpy())
        logit, centre, log_size, direction = (part[peaks].numpy() for part in cells[:4])
        centres = FIRST_CELL * (1 + 1j) + STRIDE * (columns + 1j * rows) + TYPICAL_SIZE * centre
        angles = np.angle(direction) * (abs(direction) > _SURE_DIRECTION)
        axes = TYPICAL_SIZE * np.exp(log_size + 1j * angles)
        found = zip(logit.tolist(), centres.tolist(), axes.tolist(), strict=True)
        return [(score, Pose(place, axis)) for score, place, axis in found]

    return propose


def turned(propose: Propose, turns: int) -> Propose:
    """Searches each tile after so many quarter turns to the left."""

    def propose_turned(tile: np.ndarray) -> list[Proposal]:
        view, back = np.ascontiguousarray(np.rot90(tile, turns)), 1j**turns
        old, new = (complex(x.shape[1] - 1, len(x) - 1) / 2 for x in (tile, view))
        return [(s, Pose(old + (p.centre - new) * back, p.axis * back)) for s, p in propose(view)]

    return propose_turned


def search(pyramid: Pyramid, propose: Propose) -> list[Proposal]:
    """Over every level, from the likeliest down."""

    def search_tile(place: _Place) -> list[Proposal]:
        (level, step), (top, bottom), (left, right) = place
        found = []
        for logit, pose in propose(_tile(level, left, top, right, bottom)):
            # From the level's outer corner, which every level shares.
            centre = pose.centre + complex(left, top) + (0.5 - _MARGIN) * (1 + 1j)
            if left - 4 <= centre.real < right + 4 and top - 4 <= centre.imag < bottom + 4:
                found.append((logit, Pose(centre * step - 0.5 - 0.5j, pose.axis * step)))
        return found

    places = [
        (level, rows, columns)
        for level in _levels(pyramid)
        for rows, columns in product(*map(_spans, level[0].shape[:2]))
    ]
    found = list(chain.from_iterable(map_cores(search_tile, places)))
    found.sort(key=lambda proposal: -proposal[0])
    return [found[index] for index in distinct([pose for _, pose in found], _SAME_FACE)]


def _levels(pyramid: Pyramid) -> Iterator[tuple[np.ndarray, float]]:
    """Each with the size of its pixels."""
    if max(pyramid.width, pyramid.height) <= _THUMBNAIL:
        yield cv2.resize(pyramid[0], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), 0.5
    for number in range(pyramid.top + 1):
        if min(pyramid[number].shape[:2]) >= _SMALLEST_LEVEL:
            yield pyramid[number], 2**number
        if min(pyramid[number].shape[:2]) >= 2 * _SMALLEST_LEVEL and pyramid[number].size <= _CHEAP:
            # A face between two octaves suits neither well.
            yield cv2.resize(pyramid[number], None, fx=0.7, fy=0.7), 2**number / 0.7


def _spans(length: int) -> Iterator[tuple[int, int]]:
    """Equal parts, but for the last."""
    count = -(-length // _TILE)
    size = STRIDE * -(-length // (count * STRIDE))
    return pairwise([*range(0, length, size), length])


def _tile(level: np.ndarray, left: int, top: int, right: int, bottom: int) -> np.ndarray:
    """With a margin all round, so that a face on its border is whole."""
    height, width = level.shape[:2]
    beyond = np.array([-top, bottom - height, -left, right - width]) + _MARGIN
    part = level[max(0, top - _MARGIN) : bottom + _MARGIN, max(0, left - _MARGIN) : right + _MARGIN]
    above, below, before, after = beyond.clip(0).tolist()
    grey = [GREY] * 3
    return cv2.copyMakeBorder(part, above, below, before, after, cv2.BORDER_CONSTANT, value=grey)
