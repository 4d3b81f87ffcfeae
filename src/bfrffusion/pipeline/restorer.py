"""The product's entry point, and the one function that takes a photo through every stage."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch

from bfrffusion.devices import choose_device, fast_dtype
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import Source, read_picture
from bfrffusion.models.base import FaceModel, Progress, ignore_progress
from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.models.detector.loading import load_detector
from bfrffusion.models.loading import load_model, locate_upscaler
from bfrffusion.models.outside.upscaler import Upscaler
from bfrffusion.models.registry import REGISTRY
from bfrffusion.options import Options, Sampling
from bfrffusion.pipeline import planning
from bfrffusion.pipeline.background import enlarge_background, result_size
from bfrffusion.pipeline.blending import blend
from bfrffusion.pipeline.plan import Plan
from bfrffusion.pipeline.restoring import restore_faces
from bfrffusion.pipeline.result import Result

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
        fidelity: float = Sampling.fidelity,
        detector: str | Path | None = None,
        upscaler: str | Path | None = None,
        compile: bool = False,
    ) -> Self:
        """Load "compact", a rival such as "gfpgan", a model file or a hub id.

        `exact` gives the model's own output in float32, with no colour anchoring.
        `steps` and `sampler` are for diffusion models, and `fidelity` is for CodeFormer.
        `detector` is a file of ours or YuNet's. `upscaler`, for the background, is "realesrgan" or
        a file that spandrel loads. `compile` spends minutes on the first face to make later ones
        faster; such a restorer is for one thread.
        """
        sampling = Sampling(seed, steps, sampler, fidelity)
        place = choose_device(device)
        dtype = torch.float32 if exact else fast_dtype(place)
        file = locate_upscaler(upscaler) if upscaler else None
        background = REGISTRY["upscaler"].resolve()(file, place, dtype) if file else None
        network = load_model(model).place(place, dtype)
        if compile:
            network.compile_pass()
        return cls(network, sampling, exact, detector, background)

    @cached_property
    def detector(self) -> FaceFinder:
        return load_detector(self.detector_file)

    @property
    def batch_size(self) -> int:
        """Faces that pass through the model together."""
        return _CPU_BATCH if self.model.device.type == "cpu" else _GPU_BATCH

    def plan(self, source: Source) -> Plan:
        """Find the faces, and restore none yet."""
        return planning.detected(read_picture(source), self.detector)

    def restore(
        self,
        source: Source,
        scale: float | None = None,
        *,
        plan: Plan | None = None,
        aligned: bool = False,
        strength: float = 1,
        only_center_face: bool = False,
        progress: Progress = ignore_progress,
    ) -> Result:
        """Restore a path, a Pillow image or an RGB array.

        `scale` defaults to 2 for a picture under 2,000 px that has a face, and otherwise to 1.
        A `plan` takes the place of finding the faces.
        An `aligned` picture is one face on the FFHQ template, and comes out at 512 px.
        `strength` runs from 0, the input, to 1. `progress` is called with the share done.
        """
        options = Options(scale, aligned, strength, only_center_face)
        picture = read_picture(source, keep_encoded=True)
        return self.restore_batch([picture], [plan], options, progress)[0]

    def restore_frames(
        self,
        frames: Iterable[Source],
        scale: float = 1,
        *,
        strength: float = 1,
        only_center_face: bool = False,
    ) -> Iterator[Result]:
        """Restore the frames of one video, each as it is asked for, without flicker."""
        restore_next = self.for_one_video(Options(scale, False, strength, only_center_face))
        return (restore_next(read_picture(frame, keep_encoded=True)) for frame in frames)

    def for_one_video(self, options: Options) -> Callable[[Picture], Result]:
        """A function to call with each frame in turn."""
        options = replace(options, scale=options.scale or 1)
        if options.aligned:
            return lambda frame: self.restore_batch([frame], [None], options)[0]
        planner = planning.VideoPlanner(self.detector, options.only_center_face)
        return lambda frame: self.restore_batch([frame], [planner(frame)], options)[0]

    def restore_batch(
        self,
        pictures: Sequence[Picture],
        plans: Sequence[Plan | None],
        options: Options,
        progress: Progress = ignore_progress,
    ) -> list[Result]:
        """A photo's whole way: find its faces, plan, restore them, enlarge the rest, and blend."""
        aligned, exact = options.aligned, self.exact
        upscaler = None if aligned else self.upscaler
        planned = [self._plan(*pair, options) for pair in zip(pictures, plans, strict=True)]
        pairs = list(zip(pictures, planned, strict=True))
        sizes = [result_size(*pair, options, upscaler) for pair in pairs]
        crops = restore_faces(pairs, self.model, self.sampling, exact, self.batch_size, progress)
        results = []
        for (picture, plan), size, faces in zip(pairs, sizes, crops, strict=True):
            faces = [replace(face, strength=options.strength * face.strength) for face in faces]
            background = enlarge_background(picture, size, plan, upscaler, exact)
            after = blend(background, picture.size, plan, faces, aligned)
            notices = planning.aligned_notices(picture, bool(self.upscaler)) if aligned else []
            results.append(Result(picture, background, after, plan, faces, aligned, notices))
        return results

    def _plan(self, picture: Picture, plan: Plan | None, options: Options) -> Plan:
        if options.aligned:
            return planning.whole_picture(picture, plan)
        if plan is None:
            plan = planning.detected(picture, self.detector)
        elif not any(face.track for face in plan.faces):  # a video's plans are our own
            plan = planning.completed(plan, picture, self.detector)
        return planning.only_the_centre(plan, picture) if options.only_center_face else plan
