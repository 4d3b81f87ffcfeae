"""Scenes and close-ups to train the detector on, cut from labelled photographs."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from bfrffusion.data.detector_damage import damaged_views
from bfrffusion.data.face_labels import FaceLabel, Labels, read_labels
from bfrffusion.data.split import Example
from bfrffusion.data.stream import Stream
from bfrffusion.media.reading import read_picture
from bfrffusion.models.detector import network
from bfrffusion.models.detector.pyramid import GREY, MIRRORED_ORDER, Pose, Pyramid

SCENE_SIDE = 96
_CELLS = network.FIRST_CELL + network.STRIDE * np.arange(SCENE_SIDE // network.STRIDE)
_CELL_CENTRES = _CELLS[None] + 1j * _CELLS[:, None]
_SOUGHT, _TOLERATED = (14, 38), (9, 56)  # sizes of faces in a scene
_SMALLEST_FACE = 13
# How far a close-up is off its face: shift in sizes, log of the zoom, and radians.
_FINE, _ROUGH, _ANY_ANGLE = (0.04, 0.07, 0.1), (0.16, 0.24, 0.3), (0.12, 0.18, 10)
_JITTERS, _JITTER_SHARES = (_FINE, _ROUGH, _ANY_ANGLE), (0.38, 0.48, 0.14)
_TURNED_SCENES, _CUT_OFF, _ALONE = 0.55, 0.15, 0.08  # shares
_EASY, _DRAWS_PER_FACE = 0.15, 4  # what is added to each difficulty; close-ups for each unit
_DRAWS_PER_SCORE = 3  # close-ups of a photograph's hard negatives
_MODEL_LABEL_WEIGHT = 0.12  # YuNet's landmarks lie 8% of the eye distance from people's

LABEL, CENTRE, LOG_SIZE, DIRECTION, LOG_ASPECT, LANDMARK_WEIGHT = range(6)
LANDMARKS = slice(6, 11)
"""A target's complex columns. Its label is 1 for a face, 0 for none, and -1 for unknown."""


class DetectorBatch(NamedTuple):
    """8-bit RGB pictures, and a target for each cell of a scene and for each close-up."""

    scenes: Tensor
    cell_targets: Tensor
    faces: Tensor
    contexts: Tensor
    targets: Tensor

    def on(self, device: torch.device | str) -> DetectorBatch:
        return DetectorBatch(*(part.to(device) for part in self))


@dataclass(frozen=True)
class DetectorSamples(Stream[DetectorBatch]):
    """A sample is all that is cut from one photograph, since decoding it is the dearest part."""

    scenes: int = 3
    close_ups: int = 8
    """The most of faces; there are up to twice as many of other things."""
    damaged: float = 0

    def read(self, example: Example) -> tuple[np.ndarray, Labels]:
        assert example.input
        return read_picture(example.input).rgb(), read_labels(example.target)

    def __getitem__(self, numbers: Sequence[int]) -> DetectorBatch:
        scenes, close_ups = [], []
        for example, rng in map(self.draw, numbers):
            photo = _Photo(*self.read(example), rng, self.damaged)
            faces = min(self.close_ups, math.ceil(_DRAWS_PER_FACE * photo.difficulty.sum()))
            others = min(2 * self.close_ups, 1 + round(_DRAWS_PER_SCORE * photo.hardness.sum()))
            faces = max(faces, 2 * any(face.has_peoples_landmarks for face in photo.faces))
            close_ups += [photo.face_close_up() for _ in range(faces)]
            close_ups += [photo.other_close_up() for _ in range(max(others, faces // 2))]
            scenes += [photo.scene() for _ in range(min(self.scenes, 2 + len(photo.faces) // 2))]
        columns = [*zip(*scenes, strict=True), *zip(*close_ups, strict=True)]
        return DetectorBatch(*(torch.from_numpy(np.stack(column)) for column in columns))


class _Photo:
    """Draws random views of one photograph."""

    def __init__(
        self, rgb: np.ndarray, labels: Labels, rng: np.random.Generator, damaged: float
    ) -> None:
        self.pyramid, self.rng, self.damaged = Pyramid(rgb), rng, damaged
        self.hard_negatives = labels.hard_negatives
        self.hardness = np.array([0.02 + score for *_, score in self.hard_negatives])
        poses = [face.pose for face in labels.faces]
        self.centres, self.axes = np.array(poses, complex).reshape(-1, 2).T
        self.sizes = abs(self.axes)
        self.known = np.array([not face.ignore for face in labels.faces], bool)
        self.known &= self.sizes >= _SMALLEST_FACE
        self.faces = [face for face, known in zip(labels.faces, self.known, strict=True) if known]
        # Crowds of specks would otherwise outnumber the faces that people want restored.
        weights = self.sizes[self.known].clip(None, 48) ** 1.5
        self.difficulty = np.array([_EASY + face.difficulty for face in self.faces])
        self.shares = weights * self.difficulty / (weights * self.difficulty).sum()

    def face_close_up(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        face, jitter = self._face(), self._jitter()
        pose, points = face.pose, face.points
        view = self._jittered(pose, jitter)
        # Nearer to a neighbour, the view would be that one's.
        if abs(self.centres - view.centre).min() < abs(pose.centre - view.centre) - 1e-3:
            view = self._jittered(pose, jitter := _FINE)
        target = np.zeros(LANDMARKS.stop, np.complex64)
        target[LABEL], target[CENTRE] = 1, view.from_picture(pose.centre)
        target[LOG_SIZE] = math.log(pose.size / view.size)
        target[DIRECTION] = np.sign(pose.axis / view.axis)
        target[LOG_ASPECT] = math.log(face.box[3] / face.box[2])
        if points is not None and jitter is not _ANY_ANGLE:
            weight = _MODEL_LABEL_WEIGHT if face.model_labelled else 1
            target[LANDMARK_WEIGHT] = weight if jitter is _FINE else weight / 4
            target[LANDMARKS] = view.from_picture(points)
        return self._close_up(view, target)

    def other_close_up(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        view, target = (
            self._jittered(self._other(self.hardness), self._jitter()),
            np.zeros(LANDMARKS.stop),
        )
        target[LABEL] = -int(view.matches(self.centres, self.sizes).any())
        return self._close_up(view, target.astype(np.complex64))

    def scene(self) -> tuple[np.ndarray, np.ndarray]:
        rng = self.rng
        subject = (
            self._face().pose
            if self.faces and rng.random() < 0.7
            else self._other(self.hardness**0.3)
        )
        turn = rng.uniform(-np.pi, np.pi) if rng.random() < _TURNED_SCENES else rng.normal(0, 0.1)
        size = min(math.exp(rng.uniform(*np.log(_SOUGHT))), 1.6 * subject.size)
        step = cmath.rect(subject.size / size, turn)  # of the photograph, for a pixel of the scene
        shift = complex(*rng.uniform(-0.35, 0.35, 2)) * SCENE_SIDE
        view = Pose(subject.centre - shift * step, step)
        pixels = self.pyramid.close_up(view, SCENE_SIDE, SCENE_SIDE)
        middle = (SCENE_SIDE - 1) / 2 * (1 + 1j)
        centres, axes = view.from_picture(self.centres) + middle, self.axes / step
        (pixels,) = damaged_views([pixels], size, self.damaged, rng)
        known = self.known
        if rng.random() < _CUT_OFF:
            kept = self._frame(shift + middle, size)
            pixels = _framed(pixels, kept, 0, 1)
            known = known & (abs(centres - shift - middle) < 1)
        if rng.random() < 0.5:
            pixels, centres, axes = pixels[:, ::-1], SCENE_SIDE - 1 - centres.conj(), axes.conj()
        return pixels, _cell_targets(centres, axes, known)

    def _face(self) -> FaceLabel:
        return self.faces[self.rng.choice(len(self.faces), p=self.shares)]

    def _other(self, weights: np.ndarray) -> Pose:
        """Mostly a hard negative; else a part of a face or a body, or any place at all."""
        rng, pyramid = self.rng, self.pyramid
        if self.hard_negatives and rng.random() < 0.85:
            index = rng.choice(len(weights), p=weights / weights.sum())
            x, y, size, angle, _ = self.hard_negatives[index]
            return Pose(complex(x, y), cmath.rect(size, angle))
        turn = cmath.rect(1, rng.uniform(-np.pi, np.pi) * rng.integers(2))
        if self.faces and rng.random() < 0.5:
            near = self._face().pose
            size = max(_SMALLEST_FACE, near.size * 2 ** rng.uniform(-2.2, 1.5))
            return Pose(near.to_picture(complex(*rng.normal((0, 0.4), 0.8))), size * turn)
        size = _SMALLEST_FACE * 2 ** rng.uniform(0, max(0, pyramid.top - 3))
        return Pose(complex(*rng.uniform(0, (pyramid.width, pyramid.height))), size * turn)

    def _jitter(self) -> tuple[float, float, float]:
        return _JITTERS[self.rng.choice(len(_JITTERS), p=_JITTER_SHARES)]

    def _jittered(self, pose: Pose, jitter: tuple[float, float, float]) -> Pose:
        x, y, zoom, turn = self.rng.normal(0, (jitter[0], *jitter))
        return Pose(pose.to_picture(complex(x, y)), pose.axis * cmath.exp(complex(zoom, turn)))

    def _frame(self, centre: complex, size: float) -> np.ndarray:
        """Left, top, right and bottom of a picture that ends within the face, or just beside it."""
        reach = self.rng.uniform((0.2, 0.25, 0.2, 0.35), 0.75) * size
        if self.rng.random() < 0.6:  # at one edge or two, and not on all sides
            reach[self.rng.choice(4, 3)] = 1000
        return np.array([centre.real, centre.imag] * 2) + reach * (-1, -1, 1, 1)

    def _close_up(
        self, view: Pose, target: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = self.rng
        views = [self.pyramid.close_up(view, *shape) for shape in network.CLOSE_UPS]
        size = network.FACE_SIDE / network.FACE_SPAN
        views = damaged_views(views, size, self.damaged * min(1, (view.size / size) ** 2), rng)
        if (draw := rng.random()) < _CUT_OFF + _ALONE:
            # A picture's edge also cuts negatives, or the edge itself would be learnt as a face.
            kept = self._frame(complex(target[CENTRE]), 1 if draw < _CUT_OFF else 2.5)
            views = [
                _framed(pixels, kept, (side - 1) / 2, side / span)
                for pixels, (span, side) in zip(views, network.CLOSE_UPS, strict=True)
            ]
        if rng.random() < 0.5:
            views = [cv2.flip(pixels, 1) for pixels in views]
            target[CENTRE], target[DIRECTION] = -target[CENTRE].conj(), target[DIRECTION].conj()
            target[LANDMARKS] = -target[LANDMARKS].conj()[MIRRORED_ORDER]
        return views[0], views[1], target


def _framed(pixels: np.ndarray, kept: np.ndarray, origin: float, zoom: float) -> np.ndarray:
    left, top, right, bottom = (origin + zoom * kept).round().clip(0).astype(int)
    framed = np.full_like(pixels, GREY)
    framed[top:bottom, left:right] = pixels[top:bottom, left:right]
    return framed


def _cell_targets(centres: np.ndarray, axes: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The cells nearest to a face must find it. Those further off may, so they learn its pose."""
    targets = np.zeros((*_CELL_CENTRES.shape, DIRECTION + 1), np.complex64)
    nearest = np.full(_CELL_CENTRES.shape, np.inf)
    near = (abs(centres - _CELL_CENTRES.mean()) < SCENE_SIDE) & (abs(axes) > _TOLERATED[0])
    near &= abs(axes) < _TOLERATED[1]
    for centre, axis, is_known in zip(centres[near], axes[near], known[near], strict=True):
        offsets, size = centre - _CELL_CENTRES, abs(axis)
        distances = abs(offsets)
        cells = (distances < max(network.STRIDE, size / 2)) & (distances < nearest)
        nearest[cells] = distances[cells]
        targets[cells] = -1, 0, math.log(size / network.TYPICAL_SIZE), is_known * axis / size
        targets[cells, CENTRE] = offsets[cells] / network.TYPICAL_SIZE
        if is_known and _SOUGHT[0] <= size <= _SOUGHT[1]:
            targets[cells & (distances < max(0.72 * network.STRIDE, size / 4)), LABEL] = 1
    return targets
