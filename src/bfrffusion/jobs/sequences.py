"""Restoring a file of several pictures: pages, a PDF, an animation or a video."""

import shutil
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bfrffusion.errors import UsageError, needs_extra
from bfrffusion.jobs.plan_file import PlanEntry
from bfrffusion.jobs.report import described
from bfrffusion.jobs.settings import digest_of
from bfrffusion.media.formats import ANIMATED
from bfrffusion.media.opening import explaining_faults
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import read_frames
from bfrffusion.media.signatures import format_in
from bfrffusion.media.writing import encode_frames
from bfrffusion.options import Options
from bfrffusion.pipeline.plan import Plan
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.pipeline.result import Result
from bfrffusion.pipeline.video import State, restore_video

_CHECKPOINT_VERSION = 1  # raise it when a video's state, or the way to its frames, changes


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

    def write_video(
        self,
        source: Path,
        target: Path,
        suffix: str,
        checkpoint: Path,
        origin: object,
        progress: Callable[[int, int], None],
    ) -> list[str]:
        """Goes on from `checkpoint`, if that has the same `origin`. Gives what was lost."""
        with needs_extra("video"):
            import av

            from bfrffusion.media.video import rewrite_video
            from bfrffusion.media.video_checkpoint import open_checkpoint
        self._start_moving_picture()
        # One stream cannot hold the packets of two builds of an encoder.
        key = digest_of([_CHECKPOINT_VERSION, origin, av.__version__, av.library_versions])
        with open_checkpoint(checkpoint, key) as saved:
            change, done = partial(self._batches, state=saved.state), saved.frames
            lost = rewrite_video(source, target, suffix.lower(), change, saved, progress)
        if done:
            self.notices[f"went on after frame {done:,}, where it had been stopped."] = None
        self._require_unedited()
        return [] if self._copied(source, target, suffix.lower() == source.suffix.lower()) else lost

    def write_frames(self, source: Path, target: Path, format: str | None) -> list[str]:
        """In `format`, or else in the file's own. Gives what was lost."""
        with explaining_faults(source):
            own = format_in(source)
        format, moving = format or own, own in ANIMATED
        if moving:
            self._start_moving_picture()
            batches = restore_video(self.restorer, read_frames(source), self.options)
            results = (result for batch, _ in batches for result in batch)
        else:
            results = (self._restore_page(page) for page in read_frames(source))
        if own == "PDF":
            lost = self._write_pdf(source, target, format, results)
        else:
            lost = encode_frames((self._noted(r, moving) for r in results), target, format, moving)
        if moving:
            self._require_unedited()
        elif self.planned:
            self.planned.check_frames(self._frames)
        return [] if self._copied(source, target, format == own) else lost

    def _write_pdf(
        self, source: Path, target: Path, format: str, results: Iterable[Result]
    ) -> list[str]:
        if format != "PDF":
            raise UsageError(f"a PDF has pages, which {format} would lose; leave out --format.")
        with needs_extra("pdf"):
            from bfrffusion.media.pdf import write_pdf
        changed = (None if self._noted(r, False) is r.before else r.after for r in results)
        self.notices |= dict.fromkeys(write_pdf(source, target, changed))
        return []

    def _restore_page(self, page: Picture) -> Result:
        if page.metadata.is_document:
            self.notices["a 1-bit page stays as it is; to restore it, save it in grey."] = None
            return Result(page, page, page, Plan([]), [], aligned=False)
        plan = self.planned.plan(self._frames + 1) if self.planned else None
        return self.restorer.restore_batch([page], [plan], self.options)[0]

    def _start_moving_picture(self) -> None:
        faces = self.planned.faces if self.planned else None
        if any(face.strength != 1 or face.landmarks is None for _, face in faces or []):
            self._require_unedited()  # before the work, where that can be told
        if self.options.repair:
            self.notices["repairs are for still pictures, so only its faces were restored."] = None

    def _batches(
        self, frames: Iterator[Picture], state: State
    ) -> Generator[tuple[list[Picture], State]]:
        """A video's frames after those that `state` covers."""
        if state:
            self._frames, self._changed, self.faces[:], notices = state["noted"]
            self.notices |= notices
        batches = restore_video(self.restorer, frames, self.options, state.get("stages"))
        with closing(batches):
            for results, stages in batches:
                pictures = [self._noted(result, True) for result in results]
                noted = self._frames, self._changed, list(self.faces), dict(self.notices)
                yield pictures, {"noted": noted, "stages": stages}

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
