"""The product's entry point, and the one function that takes a photo through every stage."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import NamedTuple, Self
from uuid import UUID, uuid4

import numpy as np
import torch

from bfrffusion.devices import choose_device, fast_dtype
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import Source, read_picture
from bfrffusion.models.background.running import BackgroundUpscaler, upscaler_from
from bfrffusion.models.base import FaceModel
from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.models.detector.loading import load_detector
from bfrffusion.models.loading import load_model, load_model_of, locate_upscaler
from bfrffusion.models.outside.upscaler import Upscaler
from bfrffusion.models.repair.network import Repair
from bfrffusion.models.repair.running import RepairNetworks
from bfrffusion.options import Options, Sampling, repairs_in
from bfrffusion.pipeline import planning, repairing
from bfrffusion.pipeline.background import enlarge_background, result_size
from bfrffusion.pipeline.blending import blend
from bfrffusion.pipeline.plan import Plan, checksum_of
from bfrffusion.pipeline.restoring import RestoredFace, restore_faces
from bfrffusion.pipeline.result import Result
from bfrffusion.pipeline.video import restore_video
from bfrffusion.progress import Progress, ignore_progress, part_of_progress
from bfrffusion.repair.masks import read_mask

_CPU_BATCH, _GPU_BATCH = 1, 8
_REPAIRING = 0.4  # of the progress
_PIXELS_LIKE_A_FACE = 100_000  # of the background take about as long


class _Draft(NamedTuple):
    """What is decided for a picture before its faces are restored."""

    picture: Picture
    repaired: repairing.Repaired
    plan: Plan
    size: tuple[int, int]
    upscaler: Upscaler | None


@dataclass(frozen=True)
class Restorer:
    """Restores the faces in pictures. Make one with `load`; threads may share it."""

    model: FaceModel
    sampling: Sampling = field(default_factory=Sampling)
    exact: bool = False
    detector_file: str | Path | None = None
    upscaler: Upscaler | None = None
    """One that was asked for, which works on every picture."""
    default_upscaler: Upscaler | None = None
    """Works only on pictures that are enlarged anyway."""
    repair_model: str | os.PathLike[str] = "repair"
    _identity: UUID = field(default_factory=uuid4, init=False, repr=False, compare=False)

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
        fast: bool = False,
        fidelity: float = Sampling.fidelity,
        detector: str | Path | None = None,
        upscaler: str | Path | None = None,
        repair_model: str | os.PathLike[str] = "repair",
        compile: bool = False,
    ) -> Self:
        """Load "compact", a rival such as "gfpgan", a model file or a hub id.

        `exact` gives the model's own output in float32, with no colour anchoring.
        `steps`, `sampler` and `fast` are for diffusion models, and `fidelity` is for CodeFormer.
        `detector` is a file of ours or YuNet's. `upscaler`, for the background, is "compact",
        "bicubic", "realesrgan" or a file, and `repair_model` a file from `train repair`. `compile`
        spends minutes on the first face to make later ones faster; such a restorer is for one
        thread.
        """
        sampling = Sampling(seed, steps, sampler, fidelity, fast)
        place = choose_device(device)
        dtype = torch.float32 if exact else fast_dtype(place)
        file = locate_upscaler(upscaler or "compact")
        asked = upscaler_from(file, place, dtype) if file and upscaler else None
        default = BackgroundUpscaler(file, place, dtype) if file and not upscaler else None
        network = load_model(model).place(place, dtype)
        if compile:
            network.compile_pass()
        return cls(network, sampling, exact, detector, asked, default, repair_model)

    @cached_property
    def detector(self) -> FaceFinder:
        return load_detector(self.detector_file)

    @cached_property
    def repair_networks(self) -> RepairNetworks:
        model = load_model_of(Repair, self.repair_model).to(self.model.device, torch.float32)
        return RepairNetworks(model.to(memory_format=torch.channels_last))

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
        repair: str | Iterable[str] | None = None,
        mask: Source | None = None,
        reuse: Result | None = None,
        progress: Progress = ignore_progress,
    ) -> Result:
        """Restore a path, a Pillow image or an RGB array.

        `scale` defaults to 2 for a picture under 2,000 px that has a face, and otherwise to 1.
        A `plan` takes the place of finding the faces.
        An `aligned` picture is one face on the FFHQ template, and comes out at 512 px.
        `strength` runs from 0, the input, to 1. `progress` is called with the share done.
        `repair` names "scratches", "fading", "halftone" or "all". A `mask` is white on damage to
        fill. What still holds of the earlier result `reuse` is not computed again.
        """
        options = Options(scale, aligned, strength, only_center_face, repairs_in(repair))
        # The result keeps its input, which the caller may go on to change.
        own = source.copy() if isinstance(source, np.ndarray) else source
        picture = read_picture(own, keep_encoded=True)
        holes = None if mask is None else read_mask(mask)
        return self.restore_batch([picture], [plan], options, progress, holes, reuse)[0]

    def restore_frames(
        self,
        frames: Iterable[Source],
        scale: float = 1,
        *,
        strength: float = 1,
        only_center_face: bool = False,
    ) -> Iterator[Result]:
        """Restore the frames of one video, without flicker. A few are read ahead of the results."""
        # The caller may fill one array with each frame in turn.
        own = (frame.copy() if isinstance(frame, np.ndarray) else frame for frame in frames)
        pictures = (read_picture(frame, keep_encoded=True) for frame in own)
        batches = restore_video(self, pictures, Options(scale, False, strength, only_center_face))
        return (result for results, _ in batches for result in results)

    def blend_frame(
        self, frame: Picture, plan: Plan, faces: list[RestoredFace], options: Options
    ) -> Result:
        """The last two stages, for a video's frame whose faces are restored."""
        draft = _Draft(frame, repairing.Repaired(frame), plan, *self._scale(frame, plan, options))
        return self._blend(draft, self._enlarge(draft, None, ignore_progress), faces, options)

    def restore_batch(
        self,
        pictures: Sequence[Picture],
        plans: Sequence[Plan | None],
        options: Options,
        progress: Progress = ignore_progress,
        mask: np.ndarray | None = None,
        reuse: Result | None = None,
    ) -> list[Result]:
        """A photo's whole way: repair it, plan its faces, restore them, enlarge the rest, blend."""
        earlier = reuse if self._can_reuse(reuse, pictures) else None
        start = _REPAIRING if options.repair or mask is not None else 0
        drafts = []
        for picture, plan in zip(pictures, plans, strict=True):
            report = part_of_progress(progress, 0, start)
            repaired = self._repair(picture, options, mask, earlier, report)
            plan = self._plan(picture, repaired.picture, plan, options)
            drafts.append(_Draft(picture, repaired, plan, *self._scale(picture, plan, options)))
        middle = 1 - (1 - start) * _share_of_backgrounds(drafts)
        faces = self._restore_faces(drafts, earlier, part_of_progress(progress, start, middle))
        report = part_of_progress(progress, middle, 1)
        return [
            self._blend(draft, self._enlarge(draft, earlier, report), own, options)
            for draft, own in zip(drafts, faces, strict=True)
        ]

    def suggested_repairs(self, picture: Picture) -> list[str]:
        """The kinds of damage that it plainly has, judged at a glance."""
        return repairing.plain_damage(picture.pixels, self.repair_networks)

    def _can_reuse(self, result: Result | None, pictures: Sequence[Picture]) -> bool:
        return (
            result is not None
            and (result.made_by, result.aligned) == (self._identity, False)
            and all(np.array_equal(each.channels(), result.before.channels()) for each in pictures)
        )

    def _repair(
        self,
        picture: Picture,
        options: Options,
        mask: np.ndarray | None,
        earlier: Result | None,
        progress: Progress,
    ) -> repairing.Repaired:
        if not options.repair and mask is None:
            return repairing.Repaired(picture)
        former, networks = earlier.repaired if earlier else None, self.repair_networks
        return repairing.repair(picture, options.repair, mask, networks, former, progress)

    def _plan(
        self, picture: Picture, repaired: Picture, plan: Plan | None, options: Options
    ) -> Plan:
        """A plan belongs to the input, so that it holds whichever repairs are chosen."""
        if options.aligned:
            return planning.whole_picture(picture, plan)
        if plan is None:
            plan = replace(
                planning.detected(repaired, self.detector), checksum=checksum_of(picture)
            )
        elif not any(face.track for face in plan.faces):  # a video's plans are our own
            plan = planning.completed(plan, picture, self.detector)
        return planning.only_the_centre(plan, picture) if options.only_center_face else plan

    def _scale(
        self, picture: Picture, plan: Plan, options: Options
    ) -> tuple[tuple[int, int], Upscaler | None]:
        """The result's size, and the network that brings the background to it."""
        size = result_size(picture, plan, options, self.upscaler)
        default = self.default_upscaler if size != picture.size else None
        return size, None if options.aligned else self.upscaler or default

    def _restore_faces(
        self, drafts: Sequence[_Draft], earlier: Result | None, progress: Progress
    ) -> list[list[RestoredFace]]:
        planned = [(draft.repaired.picture, draft.plan) for draft in drafts]
        settings = self.model, self.sampling, self.exact, self.batch_size
        return restore_faces(planned, *settings, progress, earlier.faces if earlier else ())

    def _enlarge(self, draft: _Draft, earlier: Result | None, progress: Progress) -> Picture:
        source, former = draft.repaired.picture, earlier.enlarged if earlier else None
        made = enlarge_background(source, draft.size, draft.plan, draft.upscaler, progress, former)
        # An exact face has the model's own colours, even in a grey picture.
        return made.in_colour() if self.exact and draft.plan.faces else made

    def _blend(
        self, draft: _Draft, background: Picture, faces: list[RestoredFace], options: Options
    ) -> Result:
        picture, plan, aligned = draft.picture, draft.plan, options.aligned
        faces = [replace(face, strength=options.strength * face.strength) for face in faces]
        after = blend(background, picture.size, plan, faces, aligned)
        notices = planning.aligned_notices(picture, bool(self.upscaler)) if aligned else []
        stages = picture, background, after, plan, faces
        return Result(*stages, aligned, notices, draft.repaired, self._identity)


def _share_of_backgrounds(drafts: Sequence[_Draft]) -> float:
    """Of the time for faces and backgrounds together, roughly."""
    faces = sum(bool(face.strength) for draft in drafts for face in draft.plan.faces)
    pixels = sum(prod(draft.picture.size) for draft in drafts if draft.upscaler)
    return pixels / max(1, pixels + _PIXELS_LIKE_A_FACE * faces)
