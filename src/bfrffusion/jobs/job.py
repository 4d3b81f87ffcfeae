"""Restoring many files, with reading and writing overlapped with the model."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bfrffusion.errors import DiskFullError, why_not_restored
from bfrffusion.files import sha256_of
from bfrffusion.jobs.ledger import Entry, Origin
from bfrffusion.jobs.names import Names, Task
from bfrffusion.jobs.outputs import Outputs
from bfrffusion.jobs.plan_file import PlanEntry, PlanFile
from bfrffusion.jobs.report import Outcome, described, is_restored, losses
from bfrffusion.jobs.sequences import SequenceWork
from bfrffusion.jobs.settings import digest_of
from bfrffusion.jobs.sidecars import Sidecar, copy_sidecar, sidecars_of
from bfrffusion.media.opening import explaining_faults, is_single_picture
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import read_picture, require_square
from bfrffusion.media.writing import encode_picture
from bfrffusion.options import Options
from bfrffusion.parallel import in_threads
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.pipeline.result import Result
from bfrffusion.progress import Progress


@dataclass
class _Work:
    """A task on its way through the stages. Once it has an outcome, they pass it on."""

    task: Task
    origin: Origin = Origin("", "")  # noqa: RUF009 (it is a tuple)
    planned: PlanEntry | None = None
    picture: Picture | None = None
    result: Result | None = None
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Job:
    """What is done to every file."""

    restorer: Restorer
    options: Options
    settings: str
    """A hash of everything but the input that decides a result."""
    names: Names
    outputs: Outputs
    format: str | None = None
    compare: bool = False
    save_faces: bool = False
    plans: PlanFile | None = None
    mask: np.ndarray | None = None
    save_mask: bool = False
    on_frames: Callable[[Path, int, int], None] = lambda *_: None
    """Called with a video, the number of its frames that are done, and that of all."""

    @cached_property
    def sidecars(self) -> dict[Task, list[Sidecar]]:
        return sidecars_of(self.names.tasks)

    @property
    def files_at_once(self) -> int:
        """Aligned faces are small, so a whole batch of them can be held."""
        return self.restorer.batch_size if self.options.aligned else 1

    def run(self, batches: Iterable[Sequence[Task]], progress: Progress) -> Generator[Outcome]:
        """Outcomes in order. `progress` is called with the share done of the current batch."""
        with closing(in_threads(self._read, batches, ahead=1)) as read:
            restored = (self._restore(batch, progress) for batch in read)
            with closing(in_threads(self._write, restored, ahead=1)) as written:
                for outcomes in written:
                    yield from outcomes

    def _read(self, tasks: Sequence[Task]) -> list[_Work]:
        return _each([_Work(task) for task in tasks], self._read_one)

    def _read_one(self, work: _Work) -> None:
        source = work.task.input
        single = not work.task.is_video and is_single_picture(source)
        with explaining_faults(source):
            work.origin = Origin(sha256_of(source), self.settings)
        if self.plans:
            work.planned = self.plans.entry_for(source, work.origin.input)
            work.origin = self._with_plan(work.task, work.origin, work.planned)
        entry = self.outputs.done(work.task.name, work.origin)
        sides = self._side_names(work.task, entry.faces if entry else [])
        sides = sides if single else []
        sides_done = [self.outputs.done(name, work.origin) for name in sides]
        if entry and all(sides_done):
            work.outcome = self._outcome(work, entry, earlier=True)
        elif single:
            work.picture = read_picture(source, keep_encoded=True)
            if self.options.aligned:
                require_square(work.picture)
            if work.planned and (plan := work.planned.plan()):
                plan.check(work.picture)  # here, so that it does not fail the rest of its batch

    def _with_plan(self, task: Task, origin: Origin, planned: PlanEntry) -> Origin:
        """A plan counts as a setting, unless it only repeats what the earlier result reports."""
        if planned.faces is None:
            return origin
        faces, earlier = _in_order(planned.described()), self.outputs.ledger.find(task.name)
        if earlier and _in_order(earlier.faces) == faces:
            source, settings = earlier.origin
            if (source, settings.partition("+")[0]) == origin:
                return earlier.origin
        return Origin(origin.input, f"{origin.settings}+{digest_of(faces)}")

    def _restore(self, batch: list[_Work], progress: Progress) -> list[_Work]:
        ready = [work for work in batch if work.picture and not work.outcome]
        with _failing(ready):
            pictures = [work.picture for work in ready if work.picture]
            plans = [work.planned.plan() if work.planned else None for work in ready]
            results = self.restorer.restore_batch(
                pictures, plans, self.options, progress, self.mask
            )
            for work, result in zip(ready, results, strict=True):
                work.result = replace(result, notices=[*result.notices, *self._hints(result)])
        _each([w for w in batch if not w.picture], lambda w: self._restore_sequence(w, progress))
        return batch

    def _hints(self, result: Result) -> list[str]:
        """Whoever asks for a repair knows of them."""
        if self.options.aligned or self.options.repair or self.mask is not None:
            return []
        kinds = ",".join(self.restorer.suggested_repairs(result.before))
        return [f"the print looks damaged; try --repair {kinds}."] if kinds else []

    def _restore_sequence(self, work: _Work, progress: Progress) -> None:
        task, sequence = work.task, SequenceWork(self.restorer, self.options, work.planned)
        entry = Entry(work.origin, sequence.faces)
        checkpoint = self.outputs.ledger.checkpoint_of(task.name)

        def report(done: int, total: int) -> None:
            self.on_frames(task.input, done, total)
            progress(done / total)

        with self.outputs.writing(task.name, entry, task.input) as partial:
            if task.is_video:
                resuming = checkpoint, (work.origin, self.outputs.bundled)
                lost = sequence.write_video(
                    task.input, partial, task.name.suffix, *resuming, report
                )
            else:
                lost = sequence.write_frames(task.input, partial, self.format)
        checkpoint.unlink(missing_ok=True)
        if self.compare or self.save_faces or self.save_mask:
            lost = [*lost, "comparisons, crops and masks, which are for single pictures"]
        work.outcome = self._outcome(work, entry)._replace(
            notices=[*sequence.notices, *losses(lost)]
        )

    def _write(self, batch: list[_Work]) -> list[Outcome]:
        _each(batch, self._write_one)
        for work in batch:
            work.picture = work.result = None  # the stage before may still hold the batch
            if work.outcome and not work.outcome.error:
                with _failing([work]):
                    notices = [*work.outcome.notices, *self._finish(work.task, work.outcome)]
                    work.outcome = work.outcome._replace(notices=notices)
        return [work.outcome for work in batch if work.outcome]

    def _finish(self, task: Task, outcome: Outcome) -> Iterator[str]:
        """Bring the sidecars along, and give the notices about them and about files kept aside."""
        sidecars = self.sidecars.get(task, [])
        for sidecar in sidecars:
            yield from copy_sidecar(sidecar, task, self.outputs)
        for name in task.name, *self._side_names(task, outcome.faces), *(s.name for s in sidecars):
            if kept := self.outputs.kept.pop(name, None):
                yield f"another file had the name {name.name}, and is kept as {kept}."

    def _write_one(self, work: _Work) -> None:
        result = work.result
        assert result
        entry = Entry(work.origin, described(result.plan.faces))
        sides = [result.comparison()] if self.compare else []
        if self.save_mask:
            filled = (
                np.zeros(result.before.size[::-1], bool) if result.mask is None else result.mask
            )
            sides.append(Picture(filled * np.uint8(255)))
        for face in result.faces if self.save_faces else []:
            sides += Picture(face.original), Picture(face.restored)
        for name, side in zip(self._side_names(work.task, entry.faces), sides, strict=True):
            with self.outputs.writing(name, Entry(work.origin), work.task.input) as partial:
                encode_picture(side, partial, "PNG")
        format = self.format or result.before.format
        assert format
        with self.outputs.writing(work.task.name, entry, work.task.input) as partial:
            lost = encode_picture(result.after, partial, format)
        work.outcome = self._outcome(work, entry)._replace(notices=[*result.notices, *losses(lost)])

    def _side_names(self, task: Task, faces: Sequence[dict[str, Any]]) -> list[Path]:
        names = [self.names.comparison(task)] if self.compare else []
        names += [self.names.mask(task)] if self.save_mask else []
        for number, face in enumerate(self._reported(faces), 1):
            if self.save_faces and is_restored(face):
                names += self.names.crops(task, number)
        return names

    def _reported(self, faces: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        return [face for face in faces if is_restored(face) or not self.options.only_center_face]

    def _outcome(self, work: _Work, entry: Entry, earlier: bool = False) -> Outcome:
        output, faces = self.outputs.folder / work.task.name, self._reported(entry.faces)
        others = [face for face in entry.faces if face not in faces]
        outcome = Outcome(work.task.input, output, faces, earlier=earlier, other_faces=others)
        outdated = earlier and entry.bundled != self.outputs.bundled
        fast = self.restorer.sampling.fast and "fast" in self.restorer.model.sampling_options
        return outcome._replace(sha256=work.origin.input, outdated=outdated, fast=fast)


def _in_order(faces: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    complete = ({"strength": 1} | face for face in faces)
    return sorted(complete, key=lambda face: (face.get("frame", 0), face["box"]))


def _each(batch: list[_Work], stage: Callable[[_Work], None]) -> list[_Work]:
    for work in batch:
        if not work.outcome:
            with _failing([work]):
                stage(work)
    return batch


@contextmanager
def _failing(works: Sequence[_Work]) -> Iterator[None]:
    """A failure becomes the outcome's sentence, so that the job goes on."""
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:  # such as running out of memory
        for work in works:
            file = work.task.input
            work.outcome = Outcome(file, error=f"{file}: {why_not_restored(error, file)}")
