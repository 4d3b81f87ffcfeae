"""Restoring a file of several pictures: pages, an animation or a video."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from bfrffusion.errors import UsageError, needs_extra
from bfrffusion.jobs.plan_file import PlanEntry
from bfrffusion.jobs.report import described
from bfrffusion.media.formats import ANIMATED
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import read_frames
from bfrffusion.media.writing import encode_frames, lost_in
from bfrffusion.models.base import Progress
from bfrffusion.options import Options
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.pipeline.result import Result


@dataclass
class SequenceWork:
    """The work on one such file. A file in which nothing changes is copied byte for byte."""

    restorer: Restorer
    options: Options
    planned: PlanEntry | None = None
    faces: list[dict[str, Any]] = field(default_factory=list)
    """Those of every page; of a moving picture, those of the first frame that has the most."""
    notices: dict[str, None] = field(default_factory=dict)
    """Each one once, in order."""
    _frames: int = 0
    _changed: bool = False

    def write_video(self, source: Path, target: Path, suffix: str, progress: Progress) -> list[str]:
        """Gives what was lost."""
        with needs_extra("video"):
            from bfrffusion.media.video import rewrite_video
        restore_next = self._for_moving_picture()
        lost = rewrite_video(
            source, target, suffix.lower(), lambda f: self._noted(restore_next(f), True), progress
        )
        self._require_unedited()
        return [] if self._copied(source, target, suffix.lower() == source.suffix.lower()) else lost

    def write_frames(self, source: Path, target: Path, format: str | None) -> list[str]:
        """In `format`, or else in the file's own. Gives what was lost."""
        first = next(frames := read_frames(source))
        assert first.format
        format, moving = format or first.format, first.format in ANIMATED
        restore_next = self._for_moving_picture() if moving else self._restore_page
        restored = (self._noted(restore_next(frame), moving) for frame in chain([first], frames))
        encode_frames(restored, target, format, moving)
        if moving:
            self._require_unedited()
        elif self.planned:
            self.planned.check_frames(self._frames)
        return (
            [] if self._copied(source, target, format == first.format) else lost_in(format, first)
        )

    def _restore_page(self, page: Picture) -> Result:
        plan = self.planned.plan(self._frames + 1) if self.planned else None
        return self.restorer.restore_batch([page], [plan], self.options)[0]

    def _for_moving_picture(self) -> Callable[[Picture], Result]:
        faces = self.planned.faces if self.planned else None
        if any(face.strength != 1 or face.landmarks is None for _, face in faces or []):
            self._require_unedited()  # before the work, where that can be told
        return self.restorer.for_one_video(self.options)

    def _require_unedited(self) -> None:
        planned = self.planned
        if planned and planned.faces is not None and planned.described() != self.faces:
            raise UsageError(
                f"the faces of a moving picture cannot be planned, yet {planned.title} differs"
                " from what is found. Restore this file without --plan."
            )

    def _noted(self, result: Result, moving: bool) -> Picture:
        self._frames += 1
        self._changed |= result.after is not result.before
        self.notices |= dict.fromkeys(result.notices)
        if not moving:
            self.faces += described(result.plan.faces, self._frames)
        elif len(result.faces) > len(self.faces):
            self.faces[:] = described((f for f in result.plan.faces if f.strength), self._frames)
        return result.after

    def _copied(self, source: Path, target: Path, same_format: bool) -> bool:
        if copy := same_format and not self._changed:
            shutil.copyfile(source, target)
        return copy
