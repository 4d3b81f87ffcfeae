"""Restoring a file of several pictures: pages, an animation or a video."""

import shutil
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from bfrffusion.errors import needs_extra
from bfrffusion.jobs.report import described
from bfrffusion.media.formats import ANIMATED
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import read_frames
from bfrffusion.media.writing import encode_frames, lost_in
from bfrffusion.models.base import Progress
from bfrffusion.options import Choices
from bfrffusion.restorer import Restorer
from bfrffusion.result import Result


@dataclass
class SequenceWork:
    """The work on one such file. A file in which nothing changes is copied byte for byte."""

    restorer: Restorer
    choices: Choices
    faces: list[dict[str, Any]] = field(default_factory=list)
    """Those of every page; of a moving picture, those of the first frame that has the most."""
    _frames: int = 0
    _changed: bool = False

    def write_video(self, source: Path, target: Path, suffix: str, progress: Progress) -> list[str]:
        """Gives what was lost."""
        with needs_extra("video"):
            from bfrffusion.media.video import rewrite_video
        restore_next = self.restorer.for_one_video(self.choices)
        lost = rewrite_video(
            source, target, suffix.lower(), lambda f: self._noted(restore_next(f), True), progress
        )
        return [] if self._copied(source, target, suffix.lower() == source.suffix.lower()) else lost

    def write_frames(self, source: Path, target: Path, format: str | None) -> list[str]:
        """In `format`, or else in the file's own. Gives what was lost."""
        first = next(frames := read_frames(source))
        assert first.format
        format, moving = format or first.format, first.format in ANIMATED
        restore_next = self.restorer.for_one_video(self.choices) if moving else self._restore_page
        restored = (self._noted(restore_next(frame), moving) for frame in chain([first], frames))
        encode_frames(restored, target, format, moving)
        return (
            [] if self._copied(source, target, format == first.format) else lost_in(format, first)
        )

    def _restore_page(self, page: Picture) -> Result:
        return self.restorer.restore_together([page], self.choices)[0]

    def _noted(self, result: Result, moving: bool) -> Picture:
        self._frames += 1
        self._changed |= result.after is not result.before
        if not moving:
            self.faces += described(result.faces, frame=self._frames)
        elif len(result.faces) > len(self.faces):
            self.faces[:] = described(result.faces, frame=self._frames)
        return result.after

    def _copied(self, source: Path, target: Path, same_format: bool) -> bool:
        if copy := same_format and not self._changed:
            shutil.copyfile(source, target)
        return copy
