"""Restoring one file of a job, with its side products."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bfrffusion.errors import BfrffusionError
from bfrffusion.faces.detection import Face
from bfrffusion.jobs.outputs import Outputs, Task
from bfrffusion.jobs.report import Outcome
from bfrffusion.media.picture import Picture
from bfrffusion.media.writing import write_picture
from bfrffusion.models.base import Progress
from bfrffusion.result import Result


@dataclass(frozen=True)
class Job:
    """What is done to every picture."""

    restore: Callable[..., Result]
    """`Restorer.restore` with its options set."""
    outputs: Outputs
    format: str | None
    compare: bool
    save_faces: bool

    def run(self, task: Task, progress: Progress) -> Outcome:
        """Restore one file. A failure becomes the outcome's sentence, so that the job goes on."""
        try:
            output = self.outputs.writable(task.name, task.input)
            result = self.restore(task.input, progress=progress)
            self._write_side_products(result, task.name)
            result.save(output, self.format or result.before.format)
        except BfrffusionError as error:
            return _failed(task, str(error))
        except Exception as error:  # such as running out of memory
            return _failed(task, f"could not be restored ({str(error) or type(error).__name__}).")
        # Without their crops, which would add up over a large folder.
        faces = [Face(face.box, face.landmarks, face.score) for face in result.faces]
        return Outcome(task.input, output, faces)

    def _write_side_products(self, result: Result, name: Path) -> None:
        pictures = {}
        if self.compare:
            pictures["compare" / name.with_suffix(".png")] = result.comparison()
        for number, face in enumerate(result.faces if self.save_faces else [], 1):
            crop = name.with_name(f"{name.stem}-{number:02}.png")
            pictures["faces/original" / crop] = Picture(face.original)
            pictures["faces/restored" / crop] = Picture(face.restored)
        paths = [self.outputs.side_product(wish) for wish in pictures]
        for path, picture in zip(paths, pictures.values(), strict=True):
            write_picture(picture, path)


def _failed(task: Task, sentence: str) -> Outcome:
    prefix = f"{task.input}: "
    return Outcome(task.input, error=prefix + sentence.removeprefix(prefix))
