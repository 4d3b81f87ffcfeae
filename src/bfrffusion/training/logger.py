"""What a run reports: its log, TensorBoard's curves and the sample sheets."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Protocol, Self

import numpy as np
from torch.utils.tensorboard import SummaryWriter

from bfrffusion.files import atomic
from bfrffusion.media.picture import Picture
from bfrffusion.media.writing import write_picture


class Callback(Protocol):
    """Follows a run. Only the main process calls it."""

    def started(self, step: int) -> None: ...
    def stepped(self, step: int, share: float) -> None: ...
    def logged(self, step: int, figures: Mapping[str, float]) -> None: ...
    def finished(self, model_file: Path) -> None: ...


class RunLogger:
    """Goes on from step `start`, and drops what a killed run wrote about later ones."""

    def __init__(self, folder: Path, start: int, callback: Callback) -> None:
        self.folder, self.callback, self.log = folder, callback, folder / "log.jsonl"
        self.unwritten: dict[str, list[float]] = defaultdict(list)
        self.log.touch()
        lines = self.log.read_text(encoding="utf-8").splitlines(keepends=True)
        first_new = start + 1 if start else 0  # with no checkpoint, step 0 is validated again
        kept = [x for x in lines if x.endswith("\n") and json.loads(x)["step"] < first_new]
        first = json.loads(kept[0]) if kept else {}
        self.baseline: Mapping[str, float] = first if first.get("step") == 0 else {}
        with atomic(self.log) as partial:
            partial.write_text("".join(kept), encoding="utf-8")
        self.board = SummaryWriter(folder / "tensorboard", purge_step=first_new)
        callback.started(start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.board.close()

    def stepped(self, step: int, figures: Mapping[str, float], write: bool) -> None:
        """An entry holds the means since the one before."""
        for name, value in figures.items():
            self.unwritten[name].append(value)
        if write:
            self._write(step, {name: fmean(values) for name, values in self.unwritten.items()})
            self.unwritten.clear()

    def validated(self, step: int, scores: Mapping[str, float], sheet: np.ndarray) -> None:
        """Each score is logged with its change since step 0."""
        write_picture(Picture(sheet), self.folder / "samples" / f"step-{step}.jpg")
        self.board.add_image("samples", sheet, step, dataformats="HWC")
        before = {name: self.baseline[name] for name in scores if name in self.baseline}
        changes = {f"{name}_change": scores[name] - value for name, value in before.items()}
        if not step:
            self.baseline = scores
        self._write(step, {**scores, **changes})

    def _write(self, step: int, figures: Mapping[str, float]) -> None:
        with self.log.open("a", encoding="utf-8") as file:
            print(json.dumps({"step": step, **figures}), file=file)
        for name, value in figures.items():
            self.board.add_scalar(name, value, step)
        self.board.flush()
        self.callback.logged(step, figures)
