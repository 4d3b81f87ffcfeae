"""A run's folder: its recipe, checkpoints and result."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from accelerate import Accelerator
from filelock import FileLock, Timeout
from torch import Tensor

from bfrffusion.data.generated_folders import RUN_DESCRIPTION
from bfrffusion.errors import BfrffusionError, UsageError
from bfrffusion.files import atomic, remove_partial_files
from bfrffusion.models.base import StoredModel
from bfrffusion.models.format import CHECKPOINT_HEADER, header_of, part_of
from bfrffusion.models.weight_files import read_weights
from bfrffusion.training.clock import Clock
from bfrffusion.training.migration import load_if_of_first_format, migrated_recipe
from bfrffusion.training.recipes import Recipe
from bfrffusion.training.trainer import Trainer

FORMAT_VERSION = 2
# These change the weights by rounding at most, so a resumed run may set them anew.
_FREE_KEYS = {
    "checkpoint_every",
    "compile",
    "gradient_checkpointing",
    "keep_checkpoints",
    "log_every",
    "micro_batch_size",
    "remember_latents",
    "siglip",
    "validate_every",
    "vgg",
    "workers",
}


def trained_with(model_file: Path, part: str) -> dict[str, Tensor]:
    """A part of the objective, if the file is a checkpoint's or has its run's checkpoints by it."""
    run = Run(model_file.parent)
    if model_file == run.model_file and (steps := run.saved_steps()):
        model_file = Run(run.checkpoint(steps[-1])).model_file
    return part_of(read_weights(model_file)[0], part)


class Run:
    """The files of one training run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoints = folder / "checkpoints"
        self.model_file = folder / "model.safetensors"
        self._description = folder / RUN_DESCRIPTION

    def _stored(self) -> dict[str, Any]:
        """The description in today's format, or nothing if the folder holds no run."""
        try:
            stored: dict[str, Any] = json.loads(self._description.read_text(encoding="utf-8"))
            version, recipe, _ = stored["format"], dict(stored["recipe"]), stored["faces"]
            if version == 1 and recipe["objective"] == "compact":
                stored["recipe"] = stored["defaults"] = migrated_recipe(recipe)
        except OSError, ValueError, KeyError, TypeError:
            return {}
        if version > FORMAT_VERSION:
            raise UsageError(f"{self.folder} was made by a newer bfrffusion; upgrade to resume it.")
        return stored

    def defaults(self) -> dict[str, Any]:
        """What stands in for the preset, if that has changed since the run began."""
        return dict(self._stored().get("defaults", {}))

    def check(self, recipe: Recipe, faces: str) -> None:
        """Refuse a folder that holds anything but a run of this recipe on these faces."""
        if not (stored := self._stored()):
            if self.folder.is_file() or any(self.folder.glob("[!.]*")):
                raise UsageError(
                    f"{self.folder} holds other things; give the run a folder of its own."
                )
            return
        before = stored["recipe"] | {"data": stored["faces"]}
        now = recipe.model_dump(mode="json") | {"data": faces}
        changed = [key for key in before if key not in _FREE_KEYS and before[key] != now.get(key)]
        finished = self.model_file.exists()
        if changed and (finished or self.saved_steps()):
            onward = f" To go on from its model, add --set start_from={self.model_file}."
            raise UsageError(
                f"{self.folder} was started with other values of: {', '.join(changed)}."
                f" Use a new folder.{onward if finished else ''}"
            )

    @contextmanager
    def claimed(self, recipe: Recipe, faces: str) -> Iterator[None]:
        """Record the recipe, and keep a second command from training in this folder meanwhile."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise UsageError(f"Another command is training in {self.folder}.") from None
        description = {
            "format": FORMAT_VERSION,
            "faces": faces,
            "recipe": recipe.model_dump(mode="json"),
            "defaults": self.defaults(),
        }
        with lock:
            remove_partial_files(self.folder)
            with atomic(self._description) as partial:
                partial.write_text(json.dumps(description, indent=2), encoding="utf-8")
            yield

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step}"

    def saved_steps(self) -> list[int]:
        """The steps that have a whole checkpoint, oldest first."""
        names = (re.fullmatch(r"step-(\d+)", path.name) for path in self.checkpoints.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def load_checkpoint(self, trainer: Trainer, clock: Clock, step: int) -> None:
        try:
            if not (
                self.defaults() and load_if_of_first_format(self.checkpoint(step), trainer, clock)
            ):
                trainer.accelerator.load_state(str(self.checkpoint(step)))
        except Exception as error:  # each of its files has a reader with errors of its own
            raise BfrffusionError(
                f"{self.checkpoint(step)} cannot be loaded ({error!r});"
                " delete it to resume from the one before."
            ) from error

    def save_checkpoint(
        self, accelerator: Accelerator, model: StoredModel, step: int, keep: int
    ) -> None:
        """Write under another name and rename, so that a kill never leaves half a checkpoint."""
        scratch = self.checkpoints / ".partial"
        if accelerator.is_main_process:
            shutil.rmtree(scratch, ignore_errors=True)
        accelerator.wait_for_everyone()
        accelerator.save_state(str(scratch))
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            (scratch / CHECKPOINT_HEADER).write_text(header_of(model), encoding="utf-8")
            scratch.rename(self.checkpoint(step))
            for old in self.saved_steps()[:-keep]:
                shutil.rmtree(self.checkpoint(old).rename(scratch))
