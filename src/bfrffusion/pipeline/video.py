"""A video's way through the stages: follow and fuse its faces, restore them, smooth and blend.

The three run side by side, each on a batch of frames. The first and the last remember earlier
frames, and hand that memory on with each batch, so that a later run can go on from any of them.
"""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import batched, chain, pairwise, takewhile
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from bfrffusion.faces.fusion import UPCOMING, VIEW_SIDE, Fused, fuse
from bfrffusion.faces.geometry import cut_out
from bfrffusion.faces.temporal_smoothing import smoothed
from bfrffusion.faces.tracking import is_cut
from bfrffusion.media.picture import Picture, to_floats, to_integers
from bfrffusion.options import Options
from bfrffusion.parallel import in_threads
from bfrffusion.pipeline.plan import Plan
from bfrffusion.pipeline.planning import VideoPlanner
from bfrffusion.pipeline.restoring import RestoredFace, restore_faces
from bfrffusion.pipeline.result import Result
from bfrffusion.progress import ignore_progress

if TYPE_CHECKING:
    from bfrffusion.pipeline.restorer import Restorer

State = dict[str, Any]
_MOST_FRAMES, _MOST_PIXELS = 8, 20_000_000  # of a batch; about six batches are held at once


class _Window(NamedTuple):
    frame: Picture
    upcoming: list[Picture]


class _FusedFace(NamedTuple):
    track: str
    original: np.ndarray
    fused: Fused


class _Frame(NamedTuple):
    picture: Picture
    plan: Plan
    fused: list[_FusedFace]
    restored: Sequence[RestoredFace] = ()


def restore_video(
    restorer: Restorer, frames: Iterable[Picture], options: Options, state: State | None = None
) -> Generator[tuple[list[Result], State]]:
    """Results in batches, each with the `state` from which to restore the frames after it."""
    # Repairs that are decided frame by frame would flicker.
    options = replace(options, scale=options.scale or 1, repair=())
    batches = _batches(iter(frames), max(restorer.batch_size, torch.get_num_threads()))
    if options.aligned:
        for batch in batches:
            pictures = [window.frame for window in batch]
            yield restorer.restore_batch(pictures, [None] * len(batch), options), {}
        return
    stages = _Stages(restorer, options, state or {})
    with closing(in_threads(stages.fuse, batches, ahead=1)) as fused:
        yield from in_threads(stages.blend, map(stages.restore, fused), ahead=1)


class _Stages:
    def __init__(self, restorer: Restorer, options: Options, state: State) -> None:
        self._restorer, self._options = restorer, options
        self._planner = VideoPlanner(restorer.detector, options.only_center_face)
        if state:
            self._planner.load_state(state["planner"])
        self._pasts: dict[str, np.ndarray] = state.get("pasts", {})
        self._details: dict[str, np.ndarray] = state.get("details", {})

    def fuse(self, batch: Sequence[_Window]) -> tuple[list[_Frame], State]:
        frames = [self._fused(*window) for window in batch]
        return frames, {"planner": self._planner.state(), "pasts": self._pasts}

    def restore(self, batch: tuple[list[_Frame], State]) -> tuple[list[_Frame], State]:
        (frames, state), restorer = batch, self._restorer
        settings = restorer.model, restorer.sampling, restorer.exact, restorer.batch_size
        faces = restore_faces([(f.picture, f.plan) for f in frames], *settings, ignore_progress)
        return [f._replace(restored=own) for f, own in zip(frames, faces, strict=True)], state

    def blend(self, batch: tuple[list[_Frame], State]) -> tuple[list[Result], State]:
        frames, state = batch
        results = [
            self._restorer.blend_frame(f.picture, f.plan, self._smoothed(f), self._options)
            for f in frames
        ]
        return results, state | {"details": self._details}

    def _fused(self, frame: Picture, upcoming: list[Picture]) -> _Frame:
        plan, side, faces = self._planner(frame), self._restorer.model.side, []
        if self._restorer.exact or not plan.faces:
            self._pasts = {}
            return _Frame(frame, plan, [])
        steps = pairwise(each.pixels for each in (frame, *upcoming))
        shot = [later for _, later in takewhile(lambda step: not is_cut(*step), steps)]
        for face in plan.faces:
            if face.strength and face.track:
                track, crop = (
                    str(face.track.number),
                    cut_out(frame.pixels, face.to_crop(side), side),
                )
                views = [cut_out(later, face.to_crop(VIEW_SIDE), VIEW_SIDE) for later in shot]
                fused = fuse(crop, self._pasts.get(track), views)
                face.crop = to_integers(fused.crop)
                faces.append(_FusedFace(track, to_integers(crop), fused))
        self._pasts = {face.track: face.fused.past for face in faces}
        return _Frame(frame, plan, faces)

    def _smoothed(self, frame: _Frame) -> list[RestoredFace]:
        if self._restorer.exact:
            return list(frame.restored)
        faces, earlier, self._details = [], self._details, {}
        for face, (track, original, fused) in zip(frame.restored, frame.fused, strict=True):
            shown, self._details[track] = smoothed(
                fused, to_floats(face.output), earlier.get(track)
            )
            faces.append(replace(face, original=original, output=to_integers(shown, np.uint16)))
        return faces


def _batches(frames: Iterator[Picture], wanted: int) -> Iterator[tuple[_Window, ...]]:
    if first := next(frames, None):
        size = max(1, min(wanted, _MOST_FRAMES, _MOST_PIXELS // prod(first.size)))
        yield from batched(_windows(chain([first], frames)), size, strict=False)


def _windows(frames: Iterable[Picture]) -> Iterator[_Window]:
    held = deque[Picture]()
    for frame in frames:
        held.append(frame)
        if len(held) > UPCOMING:
            yield _Window(held.popleft(), list(held))
    while held:
        yield _Window(held.popleft(), list(held))
