"""A run's folder: its recipe, checkpoints, log and result."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from accelerate import Accelerator

from bfrffusion.errors import BfrffusionError, UsageError
from bfrffusion.files import atomic
from bfrffusion.training.recipes import Recipe

FORMAT_VERSION = 1
# These do not change the weights, so a resumed run may set them anew.
_FREE_KEYS = {
    "checkpoint_every",
    "keep_checkpoints",
    "log_every",
    "validate_every",
    "vgg",
    "workers",
}


class Run:
    """The files of one training run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoints = folder / "checkpoints"
        self.model_file = folder / "model.safetensors"
        self._description = folder / "run.json"
        self._log = folder / "log.jsonl"

    def check(self, recipe: Recipe, faces: str) -> None:
        """Refuse a folder that holds anything but a run of this recipe on these faces."""
        try:
            stored = json.loads(self._description.read_text(encoding="utf-8"))
            version, before = stored["format"], stored["recipe"] | {"data": stored["faces"]}
        except (OSError, ValueError, KeyError, TypeError):
            if self.folder.is_file() or any(self.folder.glob("[!.]*")):
                raise UsageError(
                    f"{self.folder} holds other things; give the run a folder of its own."
                ) from None
            return
        if version > FORMAT_VERSION:
            raise UsageError(f"{self.folder} was made by a newer bfrffusion; upgrade to resume it.")
        now = recipe.model_dump(mode="json") | {"data": faces}
        changed = [key for key in before if key not in _FREE_KEYS and before[key] != now.get(key)]
        finished = self.model_file.exists()
        if changed and (finished or self.saved_steps()):
            onward = f" To go on from its model, add --set start_from={self.model_file}."
            raise UsageError(
                f"{self.folder} was started with other values of: {', '.join(changed)}."
                f" Use a new folder.{onward if finished else ''}"
            )

    def begin(self, recipe: Recipe, faces: str, step: int) -> None:
        """Record the recipe, and drop what a killed run logged after its last checkpoint."""
        description = {
            "format": FORMAT_VERSION,
            "faces": faces,
            "recipe": recipe.model_dump(mode="json"),
        }
        with atomic(self._description) as partial:
            partial.write_text(json.dumps(description, indent=2), encoding="utf-8")
        self._log.touch()
        lines = self._log.read_text(encoding="utf-8").splitlines(keepends=True)
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
        with atomic(self._log) as partial:
            partial.write_text("".join(kept), encoding="utf-8")

    def log(self, step: int, values: Mapping[str, float]) -> None:
        with self._log.open("a", encoding="utf-8") as file:
            print(json.dumps({"step": step, **values}), file=file)

    def sample_sheet(self, step: int) -> Path:
        return self.folder / "samples" / f"step-{step}.jpg"

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"step-{step}"

    def saved_steps(self) -> list[int]:
        """The steps that have a whole checkpoint, oldest first."""
        names = (re.fullmatch(r"step-(\d+)", path.name) for path in self.checkpoints.glob("step-*"))
        return sorted(int(name[1]) for name in names if name)

    def load_checkpoint(self, accelerator: Accelerator, step: int) -> None:
        try:
            accelerator.load_state(str(self.checkpoint(step)))
        except Exception as error:  # each of its files has a reader with errors of its own
            raise BfrffusionError(
                f"{self.checkpoint(step)} cannot be loaded ({error!r});"
                " delete it to resume from the one before."
            ) from error

    def save_checkpoint(self, accelerator: Accelerator, step: int, keep: int) -> None:
        """Write under another name and rename, so that a kill never leaves half a checkpoint."""
        scratch = self.checkpoints / ".partial"
        if accelerator.is_main_process:
            shutil.rmtree(scratch, ignore_errors=True)
        accelerator.wait_for_everyone()
        accelerator.save_state(str(scratch))
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            scratch.rename(self.checkpoint(step))
            for old in self.saved_steps()[:-keep]:
                shutil.rmtree(self.checkpoint(old).rename(scratch))
