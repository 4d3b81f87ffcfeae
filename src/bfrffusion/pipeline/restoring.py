"""The stage that cuts the planned faces out and passes them through the face model."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from bfrffusion.devices import without_tf32
from bfrffusion.faces import geometry
from bfrffusion.faces.colour import anchor_colours
from bfrffusion.faces.descreening import descreened
from bfrffusion.faces.face import Face
from bfrffusion.media.picture import Picture, to_floats, to_integers
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.base import FaceModel, Progress
from bfrffusion.options import Sampling
from bfrffusion.pipeline.plan import Plan, PlannedFace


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
) -> list[list[RestoredFace]]:
    """For each picture, the faces that its plan does not skip. Pictures share batches."""
    pictures, plans = [picture for picture, _ in planned], [plan for _, plan in planned]
    wanted = [(n, face) for n, plan in enumerate(plans) for face in plan.faces if face.strength]
    results = [list[RestoredFace]() for _ in plans]
    for start in range(0, len(wanted), batch_size):
        batch = wanted[start : start + batch_size]
        crops = [_crop(pictures[number], face, model.side) for number, face in batch]

        def report(share: float, start: int = start, count: int = len(batch)) -> None:
            progress((start + share * count) / len(wanted))

        given = to_batch(crops if exact else [descreened(crop) for crop in crops])
        with torch.inference_mode(), without_tf32() if exact else nullcontext():
            outputs = to_arrays(model.restore(given.to(model.device), sampling, report))
        for (number, face), crop, output in zip(batch, crops, outputs, strict=True):
            results[number].append(_finished(face, crop, output, exact))
    return results


def _crop(picture: Picture, face: PlannedFace, side: int) -> np.ndarray:
    # Models learn from 8-bit faces, and take a crop that is smoother for a blurred one.
    return to_integers(geometry.cut_out(picture.pixels, face.to_crop(side), side))


def _finished(face: PlannedFace, crop: np.ndarray, output: np.ndarray, exact: bool) -> RestoredFace:
    to_crop = face.to_crop(len(crop))
    if not exact:
        original = to_floats(crop)
        if face.track:
            output = face.track.smoother(to_crop, original, output)
        output = anchor_colours(output, original)
    assert face.landmarks is not None
    strength = face.strength * (face.track.presence if face.track else 1)
    deep = to_integers(output, np.uint16)
    return RestoredFace(face.box, face.landmarks, face.score, to_crop, crop, deep, strength, exact)
