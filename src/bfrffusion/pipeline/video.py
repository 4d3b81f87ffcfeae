"""A video's way through the stages: follow its faces, fuse them, restore them, smooth and blend.

The four run side by side, each on a batch of frames. Those that remember earlier frames hand that
memory on with each batch, so that a later run can go on from any batch.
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


class _FusedFace(NamedTuple):
    track: str
    original: np.ndarray
    fused: Fused


class _Frame(NamedTuple):
    """Each stage fills in more of it."""

    picture: Picture
    upcoming: Sequence[Picture]
    plan: Plan
    state: State
    fused: Sequence[_FusedFace] = ()
    restored: Sequence[RestoredFace] = ()


def restore_video(
    restorer: Restorer, frames: Iterable[Picture], options: Options, state: State | None = None
) -> Generator[tuple[list[Result], State]]:
    """Results in batches, each with the `state` from which to restore the frames after it."""
    # Repairs that are decided frame by frame would flicker.
    options, rest = replace(options, scale=(scale := options.scale or 1), repair=()), iter(frames)
    if not (first := next(rest, None)):
        return
    frames, faces = chain([first], rest), max(restorer.batch_size, torch.get_num_threads())
    size = max(1, min(faces, _MOST_FRAMES, int(_MOST_PIXELS / prod(first.size) / scale**2)))
    if options.aligned:
        for batch in batched(frames, size, strict=False):
            yield restorer.restore_batch(batch, [None] * len(batch), options), {}
        return
    stages = _Stages(restorer, options, state or {})
    planned = in_threads(stages.plan, batched(_windows(frames), size, strict=False), ahead=1)
    fused = in_threads(stages.fuse, _batches(chain.from_iterable(planned), size, faces), ahead=1)
    with closing(planned), closing(fused):
        yield from in_threads(stages.blend, map(stages.restore, fused), ahead=1)


class _Stages:
    def __init__(self, restorer: Restorer, options: Options, state: State) -> None:
        self._restorer, self._options = restorer, options
        self._planner = VideoPlanner(restorer.detector, options.only_center_face)
        if state:
            self._planner.load_state(state["planner"])
        self._pasts: dict[str, np.ndarray] = state.get("pasts", {})
        self._details: dict[str, np.ndarray] = state.get("details", {})

    def plan(self, windows: Sequence[list[Picture]]) -> list[_Frame]:
        return [
            _Frame(picture, upcoming, self._planner(picture), {"planner": self._planner.state()})
            for picture, *upcoming in windows
        ]

    def fuse(self, frames: list[_Frame]) -> list[_Frame]:
        return frames if self._restorer.exact else [self._fused(frame) for frame in frames]

    def restore(self, frames: list[_Frame]) -> list[_Frame]:
        restorer = self._restorer
        settings = restorer.model, restorer.sampling, restorer.exact, restorer.batch_size
        faces = restore_faces([(f.picture, f.plan) for f in frames], *settings, ignore_progress)
        return [frame._replace(restored=own) for frame, own in zip(frames, faces, strict=True)]

    def blend(self, frames: list[_Frame]) -> tuple[list[Result], State]:
        results = [
            self._restorer.blend_frame(f.picture, f.plan, self._smoothed(f), self._options)
            for f in frames
        ]
        return results, frames[-1].state | {"details": self._details}

    def _fused(self, frame: _Frame) -> _Frame:
        pixels, side, faces = frame.picture.pixels, self._restorer.model.side, []
        steps = pairwise([pixels, *(later.pixels for later in frame.upcoming)])
        shot = [later for _, later in takewhile(lambda step: not is_cut(*step), steps)]
        for face in frame.plan.faces:
            if face.strength and face.track:
                track, crop = str(face.track.number), cut_out(pixels, face.to_crop(side), side)
                views = [cut_out(later, face.to_crop(VIEW_SIDE), VIEW_SIDE) for later in shot]
                fused = fuse(crop, self._pasts.get(track), views)
                face.crop = to_integers(fused.crop)
                faces.append(_FusedFace(track, to_integers(crop), fused))
        self._pasts = {face.track: face.fused.past for face in faces}
        return frame._replace(fused=faces, state=frame.state | {"pasts": self._pasts})

    def _smoothed(self, frame: _Frame) -> list[RestoredFace]:
        if self._restorer.exact:
            return list(frame.restored)
        faces, details = [], {}
        for face, (track, original, fused) in zip(frame.restored, frame.fused, strict=True):
            shown, details[track] = smoothed(
                fused, to_floats(face.output), self._details.get(track)
            )
            faces.append(replace(face, original=original, output=to_integers(shown, np.uint16)))
        self._details = details
        return faces


def _windows(frames: Iterable[Picture]) -> Iterator[list[Picture]]:
    """Each frame with the next few."""
    held = deque[Picture]()
    for frame in frames:
        held.append(frame)
        if len(held) > UPCOMING:
            yield [held.popleft(), *held]
    while held:
        yield [held.popleft(), *held]


def _batches(frames: Iterable[_Frame], most: int, faces: int) -> Iterator[list[_Frame]]:
    """A batch ends once it has enough faces for the model, so that a crowd fills no memory."""
    batch = []
    for frame in frames:
        batch.append(frame)
        found = sum(bool(face.strength) for each in batch for face in each.plan.faces)
        if len(batch) == most or found >= faces:
            yield batch
            batch = []
    if batch:
        yield batch
