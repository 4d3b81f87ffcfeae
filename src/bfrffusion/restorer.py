"""The pipeline: find, align, restore, blend."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch

from bfrffusion.devices import choose_device, fast_dtype, without_tf32
from bfrffusion.errors import PictureError
from bfrffusion.faces import geometry
from bfrffusion.faces.blending import blend_mask, paste
from bfrffusion.faces.colour import anchor_colours
from bfrffusion.faces.detection import Face, find_faces
from bfrffusion.media.picture import Picture, to_integers
from bfrffusion.media.reading import Source, read_picture, require_square
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.base import FaceModel, Progress, ignore_progress
from bfrffusion.models.loading import load_model
from bfrffusion.options import Sampling, check_options
from bfrffusion.pretrained.yunet import YuNet, load_yunet
from bfrffusion.result import RestoredFace, Result

_SMALL_PICTURE = 2000  # pixels on the longer side, below which the default scale is 2
_LARGEST_RESULT = 500_000_000  # pixels
_CPU_BATCH, _GPU_BATCH = 2, 8


class _Place(NamedTuple):
    """A face, the transform from its picture to its crop, and how to draw its blending mask."""

    face: Face
    to_crop: np.ndarray
    mask: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Restorer:
    """Restores the faces in pictures. Make one with `load`; threads may share it."""

    model: FaceModel
    sampling: Sampling = field(default_factory=Sampling)
    exact: bool = False
    detector_file: str | Path | None = None

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = "compact",
        device: str = "auto",
        *,
        exact: bool = False,
        seed: int = Sampling.seed,
        steps: int = Sampling.steps,
        sampler: str = Sampling.sampler,
        detector: str | Path | None = None,
    ) -> Self:
        """Load "compact", a model file or a hub id.

        `exact` gives the model's own output in float32, with no colour anchoring.
        `steps` and `sampler` are for diffusion models. `detector` is a YuNet ONNX file.
        """
        sampling = Sampling(seed, steps, sampler)
        place = choose_device(device)
        dtype = torch.float32 if exact else fast_dtype(place)
        return cls(load_model(model).place(place, dtype), sampling, exact, detector)

    @cached_property
    def detector(self) -> YuNet:
        """Loaded on first use, which aligned faces never make."""
        return load_yunet(self.detector_file)

    def restore(
        self,
        source: Source,
        scale: float | None = None,
        *,
        aligned: bool = False,
        strength: float = 1,
        only_center_face: bool = False,
        progress: Progress = ignore_progress,
    ) -> Result:
        """Restore a path, a Pillow image or an RGB array.

        `scale` defaults to 2 for a picture under 2,000 px that has a face, and otherwise to 1.
        An `aligned` picture is one face on the FFHQ template, and comes out at 512 px.
        `strength` runs from 0, the input, to 1. `progress` is called with the share done.
        """
        check_options(scale, aligned, strength)
        before = read_picture(source)
        if aligned:
            places, size = [self._whole_picture(before)], (geometry.TEMPLATE_SIDE,) * 2
        else:
            places = self._find(before, only_center_face)
            size = _result_size(before, scale, has_faces=bool(places))
        if not places and size == before.size:
            return Result(before, before, [])

        after = before.resized(size)
        if self.exact and places:  # the model's own colours, even in a grey picture
            after = after.in_colour()
        to_after = geometry.scaling(*np.divide(size, before.size))
        faces = []
        for place, original, restored in self._restore_crops(before, places, progress):
            if not self.exact:
                restored = anchor_colours(restored, original)
            to_canvas = to_after @ np.linalg.inv(place.to_crop)
            mask = strength * place.mask()
            paste(after.pixels, to_canvas, mask, restored, None if self.exact else original)
            crops = to_integers(original), to_integers(original + strength * (restored - original))
            faces.append(
                RestoredFace(place.face.box, place.face.landmarks, place.face.score, *crops)
            )
        return Result(before, after, faces)

    def _find(self, picture: Picture, only_center_face: bool) -> list[_Place]:
        side = self.model.side
        faces = find_faces(picture.rgb(), self.detector)
        to_crops = [geometry.alignment(face.landmarks, side) for face in faces]
        places = [
            _Place(face, to_crop, partial(blend_mask, to_crop, to_crops, side))
            for face, to_crop in zip(faces, to_crops, strict=True)
        ]
        if only_center_face:
            middle = np.divide(picture.size, 2)
            return sorted(places, key=lambda place: math.dist(place.face.centre, middle))[:1]
        return places

    def _whole_picture(self, picture: Picture) -> _Place:
        require_square(picture)
        side, size = self.model.side, np.array(picture.size)
        from_template = geometry.scaling(*size / geometry.TEMPLATE_SIDE)
        face = Face((0, 0, *picture.size), geometry.transform(from_template, geometry.TEMPLATE), 1)
        return _Place(
            face, geometry.scaling(*side / size), lambda: np.ones((side, side), np.float32)
        )

    def _restore_crops(
        self, picture: Picture, places: Sequence[_Place], progress: Progress
    ) -> Iterator[tuple[_Place, np.ndarray, np.ndarray]]:
        """Each place with its crop before and after, a batch at a time to keep memory flat."""
        device = self.model.device
        batch_size = _CPU_BATCH if device.type == "cpu" else _GPU_BATCH
        for start in range(0, len(places), batch_size):
            batch = places[start : start + batch_size]
            crops = [geometry.cut_out(picture.pixels, p.to_crop, self.model.side) for p in batch]

            def report(share: float, start: int = start, count: int = len(batch)) -> None:
                progress((start + share * count) / len(places))

            with torch.inference_mode(), without_tf32() if self.exact else nullcontext():
                restored = self.model.restore(to_batch(crops).to(device), self.sampling, report)
            yield from zip(batch, crops, to_arrays(restored), strict=True)


def _result_size(picture: Picture, scale: float | None, has_faces: bool) -> tuple[int, int]:
    if scale is None:
        scale = 2 if has_faces and max(picture.size) < _SMALL_PICTURE else 1
    width, height = (round(length * scale) for length in picture.size)
    if width * height > _LARGEST_RESULT:
        raise PictureError(
            f"At scale {scale:g} the result would be {width} x {height},"
            f" past the limit of {_LARGEST_RESULT // 10**6} megapixels."
        )
    return width, height
