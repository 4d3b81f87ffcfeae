"""The pipeline: find, align, restore, blend."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch

from bfrffusion.composition import Composition, Place, nearest_the_middle, places_of, whole_picture
from bfrffusion.devices import choose_device, fast_dtype, without_tf32
from bfrffusion.faces.geometry import cut_out
from bfrffusion.faces.tracking import Tracker
from bfrffusion.media.picture import Picture, to_floats, to_integers
from bfrffusion.media.reading import Source, read_picture
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.base import FaceModel, Progress, ignore_progress
from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.models.detector.loading import load_detector
from bfrffusion.models.loading import load_model
from bfrffusion.options import Choices, Sampling
from bfrffusion.pretrained.upscaler import Upscaler, load_upscaler
from bfrffusion.result import Result

_CPU_BATCH, _GPU_BATCH = 1, 8


@dataclass(frozen=True)
class Restorer:
    """Restores the faces in pictures. Make one with `load`; threads may share it."""

    model: FaceModel
    sampling: Sampling = field(default_factory=Sampling)
    exact: bool = False
    detector_file: str | Path | None = None
    upscaler: Upscaler | None = None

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
        upscaler: str | Path | None = None,
        compile: bool = False,
    ) -> Self:
        """Load "compact", a model file or a hub id.

        `exact` gives the model's own output in float32, with no colour anchoring.
        `steps` and `sampler` are for diffusion models. `detector` is a file of ours or YuNet's, and
        `upscaler` a file that spandrel loads, for the background. `compile` spends minutes on the
        first face to make later ones faster; such a restorer is for one thread.
        """
        sampling = Sampling(seed, steps, sampler)
        place = choose_device(device)
        dtype = torch.float32 if exact else fast_dtype(place)
        background = load_upscaler(upscaler, place, dtype) if upscaler else None
        network = load_model(model).place(place, dtype)
        if compile:
            network.compile_pass()
        return cls(network, sampling, exact, detector, background)

    @cached_property
    def detector(self) -> FaceFinder:
        """Loaded on first use, which aligned faces never make."""
        return load_detector(self.detector_file)

    @property
    def batch_size(self) -> int:
        """Faces that pass through the model together."""
        return _CPU_BATCH if self.model.device.type == "cpu" else _GPU_BATCH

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
        choices = Choices(scale, aligned, strength, only_center_face)
        return self.restore_together([read_picture(source)], choices, progress)[0]

    def restore_frames(
        self,
        frames: Iterable[Source],
        scale: float = 1,
        *,
        strength: float = 1,
        only_center_face: bool = False,
    ) -> Iterator[Result]:
        """Restore the frames of one video, each as it is asked for, without flicker."""
        restore_next = self.for_one_video(Choices(scale, False, strength, only_center_face))
        return (restore_next(read_picture(frame)) for frame in frames)

    def restore_together(
        self, pictures: Sequence[Picture], choices: Choices, progress: Progress = ignore_progress
    ) -> list[Result]:
        """Unrelated pictures, whose faces share batches."""
        jobs = [(picture, self._places(picture, choices)) for picture in pictures]
        return self._compose(jobs, choices, progress)

    def for_one_video(self, choices: Choices) -> Callable[[Picture], Result]:
        """A function to call with each frame in turn."""
        choices = replace(choices, scale=choices.scale or 1)
        if choices.aligned:
            return lambda frame: self.restore_together([frame], choices)[0]
        tracker, chosen = Tracker(self.detector), list[Place]()

        def restore_next(frame: Picture) -> Result:
            tracks = sorted(tracker.advance(frame.rgb()), key=lambda track: track.face.centre)
            places = places_of([track.face for track in tracks], self.model.side)
            places = [
                place._replace(presence=track.presence, steadier=track.steadier)
                for place, track in zip(places, tracks, strict=True)
            ]
            if choices.only_center_face:  # it stays with one person, however the camera sways
                same = [p for p in places for old in chosen if p.steadier is old.steadier]
                places = chosen[:] = same or nearest_the_middle(places, frame)
            return self._compose([(frame, places)], choices, ignore_progress)[0]

        return restore_next

    def _places(self, picture: Picture, choices: Choices) -> list[Place]:
        if choices.aligned:
            return [whole_picture(picture, self.model.side)]
        return places_of(self.detector(picture.rgb()), self.model.side)

    def _compose(
        self, jobs: Sequence[tuple[Picture, list[Place]]], choices: Choices, progress: Progress
    ) -> list[Result]:
        compositions = [Composition(*job, choices, self.exact, self.upscaler) for job in jobs]
        faces = [(each, place) for each in compositions for place in each.places]
        for start in range(0, len(faces), self.batch_size):
            batch = faces[start : start + self.batch_size]
            crops = [cut_out(c.before.pixels, place.to_crop, self.model.side) for c, place in batch]
            # Models learn from 8-bit faces, and take a crop that is smoother for a blurred one.
            crops = [to_floats(to_integers(crop)) for crop in crops]

            def report(share: float, start: int = start, count: int = len(batch)) -> None:
                progress((start + share * count) / len(faces))

            with torch.inference_mode(), without_tf32() if self.exact else nullcontext():
                given = to_batch(crops).to(self.model.device)
                restored = to_arrays(self.model.restore(given, self.sampling, report))
            for (composition, place), *pair in zip(batch, crops, restored, strict=True):
                composition.add(place, *pair)
        return [composition.result() for composition in compositions]
