"""The stage that cuts the planned faces out and passes them through the face model."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import batched

import numpy as np
import torch

from bfrffusion.cores import map_cores
from bfrffusion.devices import without_tf32
from bfrffusion.faces import geometry
from bfrffusion.faces.colour import anchor_colours
from bfrffusion.faces.face import Face
from bfrffusion.media.picture import Picture, to_floats, to_integers
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.base import FaceModel
from bfrffusion.options import Sampling
from bfrffusion.pipeline.plan import Plan, PlannedFace
from bfrffusion.progress import Progress, ignore_progress, part_of_progress
from bfrffusion.repair.halftone import descreened_face


@dataclass(frozen=True, eq=False)
class RestoredFace(Face):
    """A face's place in the input, and its aligned crop before and after: 8-bit RGB arrays."""

    to_crop: np.ndarray
    original: np.ndarray
    output: np.ndarray
    """The crop at full strength, in 16 bits: half the memory of floats."""
    strength: float
    """How much of `output` the picture shows."""
    exact: bool
    """Whether `output` replaces the picture's pixels; if not, only its change is added."""

    @cached_property
    def restored(self) -> np.ndarray:
        before, after = to_floats(self.original), to_floats(self.output)
        return to_integers(before + self.strength * (after - before))


def restore_faces(
    planned: Sequence[tuple[Picture, Plan]],
    model: FaceModel,
    sampling: Sampling,
    exact: bool,
    batch_size: int,
    progress: Progress,
    earlier: Sequence[RestoredFace] = (),
) -> list[list[RestoredFace]]:
    """For each picture, the faces that its plan does not skip. Pictures share batches.

    A face whose crop is that of an `earlier` one does not pass through the model again.
    """
    wanted = [
        (face, _crop(picture, face, model.side))
        for picture, plan in planned
        for face in plan.faces
        if face.strength
    ]
    done = {face: same for face, crop in wanted if (same := _among(earlier, face, crop))}
    wanted = [(face, crop) for face, crop in wanted if face not in done]
    batches, parallel = list(batched(wanted, batch_size, strict=False)), model.is_light

    def restore(number: int) -> None:
        batch, share = batches[number], 1 / len(batches)
        steps = part_of_progress(progress, number * share, (number + 1) * share)
        given = to_batch([crop if exact else descreened_face(crop) for _, crop in batch])
        with torch.inference_mode():
            given = given.to(model.device)
            outputs = model.restore(given, sampling, ignore_progress if parallel else steps)
        for (face, crop), output in zip(batch, to_arrays(outputs), strict=True):
            done[face] = _finished(face, crop, output, exact)

    with without_tf32() if exact else nullcontext():
        map_cores(restore, range(len(batches)), progress if parallel else ignore_progress, parallel)
    return [[done[face] for face in plan.faces if face.strength] for _, plan in planned]


def _among(
    earlier: Sequence[RestoredFace], face: PlannedFace, crop: np.ndarray
) -> RestoredFace | None:
    same = (each for each in earlier if np.array_equal(each.original, crop))
    return next((_placed(face, crop, each.output, each.exact) for each in same), None)


def _crop(picture: Picture, face: PlannedFace, side: int) -> np.ndarray:
    if face.crop is not None:
        return face.crop
    # Models learn from 8-bit faces, and take a crop that is smoother for a blurred one.
    return to_integers(geometry.cut_out(picture.pixels, face.to_crop(side), side))


def _finished(face: PlannedFace, crop: np.ndarray, output: np.ndarray, exact: bool) -> RestoredFace:
    if not exact:
        output = anchor_colours(output, to_floats(crop))
    return _placed(face, crop, to_integers(output, np.uint16), exact)


def _placed(face: PlannedFace, crop: np.ndarray, deep: np.ndarray, exact: bool) -> RestoredFace:
    assert face.landmarks is not None
    to_crop = face.to_crop(len(crop))
    strength = face.strength * (face.track.presence if face.track else 1)
    return RestoredFace(face.box, face.landmarks, face.score, to_crop, crop, deep, strength, exact)
