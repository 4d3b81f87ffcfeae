"""The second stage: each proposal is straightened, checked and measured on close-ups."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import batched, chain
from typing import NamedTuple

import numpy as np
import torch

from bfrffusion.cores import map_cores
from bfrffusion.models.detector import network
from bfrffusion.models.detector.network import Estimate, Refiner
from bfrffusion.models.detector.pyramid import MIRRORED_ORDER, Pose, Pyramid

_BATCH = 32
_VIEWS = 0.94 + 0.06j, 1.03 - 0.06j  # each a slight zoom and turn


class Find(NamedTuple):
    logit: float
    pose: Pose
    aspect: float
    """Its box's height over its width."""
    landmarks: np.ndarray
    """Five complex points of the picture."""
    correction: float
    """How far the close-up was off: its shift in sizes, its zoom and its turn, added up."""


def look(
    refiner: Refiner, pyramid: Pyramid, poses: Iterable[Pose], mirrored: bool = False
) -> list[Find]:
    """What the refiner sees at each pose; if `mirrored`, averaged with the mirror image."""
    batches = list(batched(poses, _BATCH, strict=False))
    return list(chain(*map_cores(partial(_look, refiner, pyramid, mirrored), batches)))


@torch.inference_mode()
def _look(refiner: Refiner, pyramid: Pyramid, mirrored: bool, batch: Sequence[Pose]) -> list[Find]:
    finds = []
    faces, contexts = (
        torch.from_numpy(np.stack([pyramid.close_up(pose, *shape) for pose in batch]))
        for shape in network.CLOSE_UPS
    )
    estimate = refiner(faces, contexts)
    if mirrored:
        other = _unmirrored(refiner(faces.flip(2), contexts.flip(2)))
        estimate = Estimate(*((a + b) / 2 for a, b in zip(estimate, other, strict=True)))
    rows = zip(batch, *(part.tolist() for part in estimate), strict=True)
    for view, logit, centre, log_size, direction, log_aspect, landmarks in rows:
        turn = float(np.angle(direction))
        pose = Pose(view.to_picture(centre), view.axis * np.exp(complex(log_size, turn)))
        points = view.to_picture(np.array(landmarks))
        correction = abs(centre) + abs(log_size) + abs(turn)
        finds.append(Find(logit, pose, float(np.exp(log_aspect)), points, correction))
    return finds


def averaged(refiner: Refiner, pyramid: Pyramid, finds: Sequence[Find]) -> list[Find]:
    """With landmarks from some more views, whose errors partly cancel."""
    poses = (Pose(find.pose.centre, find.pose.axis * view) for find in finds for view in _VIEWS)
    groups = batched(look(refiner, pyramid, poses, mirrored=True), len(_VIEWS), strict=True)
    return [
        find._replace(landmarks=np.mean([each.landmarks for each in (find, *views)], 0))
        for find, views in zip(finds, groups, strict=True)
    ]


def _unmirrored(estimate: Estimate) -> Estimate:
    return estimate._replace(
        centre=-estimate.centre.conj(),
        direction=estimate.direction.conj(),
        landmarks=-estimate.landmarks.conj()[:, MIRRORED_ORDER],
    )
