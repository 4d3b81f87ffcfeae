"""Finding faces of every size, at any angle."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch

from bfrffusion.faces.face import Face, without_duplicates
from bfrffusion.models.detector.network import Detector
from bfrffusion.models.detector.proposals import Propose, proposed_by, search
from bfrffusion.models.detector.pyramid import Pose, Pyramid
from bfrffusion.models.detector.refining import Find, distinct, look

_HOPELESS = -2.5, -1.5  # logits below which a find is dropped, at each look before the last
_SURE = 2.0
_ALIGNED = Pose(0.5 + 0.53j, 0.6)  # a face on the FFHQ template, in sides of its picture
_STRAIGHT, _MOST_LOOKS = 0.15, 3  # radians


class FaceFinder:
    """Runs a detector on the CPU, so that every machine finds the same faces."""

    def __init__(self, detector: Detector, propose: Propose | None = None) -> None:
        self.detector = detector.float().to(memory_format=torch.channels_last)
        self.propose = propose or proposed_by(detector.proposer)

    def __call__(self, rgb: np.ndarray) -> list[Face]:
        """Every face in an 8-bit RGB picture, from left to right."""
        faces = [_face(find) for find in self.finds(Pyramid(rgb)) if find.logit >= _SURE]
        return sorted(without_duplicates(faces), key=lambda face: face.centre)

    @torch.inference_mode()
    def measure(self, rgb: np.ndarray, box: Sequence[float]) -> Face:
        """The face that someone says is in this box, however doubtful it looks."""
        x, y, width, height = box
        marked = Pose(complex(x + width / 2, y + height / 2), (width * height) ** 0.5)
        # A box that is drawn by hand is often loose, and says nothing of which way is up.
        poses = [Pose(marked.centre, marked.axis * z * 1j**n) for z in (1, 0.6) for n in range(4)]
        refiner, pyramid = self.detector.refiner, Pyramid(rgb)
        first = finds = look(refiner, pyramid, poses)
        for _ in range(_MOST_LOOKS):
            finds = look(refiner, pyramid, [find.pose for find in finds], mirrored=True)
        inside = [f for f in finds if abs(marked.from_picture(f.pose.centre)) < 0.4]
        return _face(
            max(inside, key=lambda f: f.logit + f.pose.axis.real / f.pose.size, default=first[0])
        )

    @torch.inference_mode()
    def is_aligned(self, rgb: np.ndarray) -> bool:
        """Whether a square picture shows a face about where the FFHQ template has it."""
        view = Pose(_ALIGNED.centre * len(rgb), _ALIGNED.axis * len(rgb))
        (find,) = look(self.detector.refiner, Pyramid(rgb), [view], mirrored=True)
        offset = abs(view.from_picture(find.pose.centre)) + abs(np.log(find.pose.axis / view.axis))
        return bool(find.logit > _HOPELESS[0] and offset < 0.5)

    @torch.inference_mode()
    def finds(self, pyramid: Pyramid) -> list[Find]:
        """Doubtful ones too."""
        refiner = self.detector.refiner
        poses = [pose for _, pose in search(pyramid, self.propose)]
        for lowest in _HOPELESS:
            poses = [find.pose for find in _best(look(refiner, pyramid, poses), lowest)]
        finds = []
        for _ in range(_MOST_LOOKS):
            seen = look(refiner, pyramid, poses, mirrored=True)
            finds += [find for find in seen if abs(find.turn) <= _STRAIGHT]
            poses = [find.pose for find in seen if abs(find.turn) > _STRAIGHT]
        return _best(finds, -math.inf)


def _best(finds: Iterable[Find], lowest: float) -> list[Find]:
    ranked = sorted((find for find in finds if find.logit > lowest), key=lambda find: -find.logit)
    return [ranked[index] for index in distinct([find.pose for find in ranked], 0.3)]


def _face(find: Find) -> Face:
    (centre, axis), stretch = find.pose, math.sqrt(find.aspect)
    width, height = abs(axis) / stretch, abs(axis) * stretch
    if abs(axis.imag) > abs(axis.real):
        width, height = height, width
    box = centre.real + (1 - width) / 2, centre.imag + (1 - height) / 2, width, height
    landmarks = np.column_stack([find.landmarks.real, find.landmarks.imag])
    return Face(box, landmarks, 1 / (1 + math.exp(-find.logit)))
