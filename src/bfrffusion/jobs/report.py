"""What became of each input."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bfrffusion.files import atomic, starts_with
from bfrffusion.pipeline.plan import PlannedFace


class Outcome(NamedTuple):
    input: Path
    output: Path | None = None
    faces: Sequence[dict[str, Any]] = ()
    error: str | None = None
    earlier: bool = False
    """Whether the result was there already."""
    notices: Sequence[str] = ()
    """What the user should hear of this input, each a sentence that follows its name."""
    sha256: str | None = None
    """Of the input, so that a plan is not taken for another picture."""

    def as_json(self) -> str:
        names = {"input": str(self.input), "output": self.output and str(self.output)}
        return json.dumps(names | {"faces": self.faces, "error": self.error, "sha256": self.sha256})


def losses(lost: Sequence[str]) -> list[str]:
    """The notice for what an input has and its result's format cannot hold."""
    return [f"the result goes without {', '.join(lost)}."] if lost else []


def described(faces: Iterable[PlannedFace], frame: int | None = None) -> list[dict[str, Any]]:
    """As a report lists them. A video's own are rounded here; a plan's numbers stay as they are."""
    listed = []
    for face in faces:
        box, landmarks, score = (
            x if x is None else (np.round(x, 2) if face.track else np.asarray(x, float)).tolist()
            for x in (face.box, face.landmarks, face.score)
        )
        fields = {"box": box, "landmarks": landmarks, "score": score}
        listed.append(
            fields | {"strength": float(face.strength)} | ({"frame": frame} if frame else {})
        )
    return listed


def restored_count(faces: Iterable[dict[str, Any]]) -> int:
    return sum(face.get("strength", 1) > 0 for face in faces)


def write_report(entries: Iterable[str], path: Path) -> None:
    """A list of `Outcome.as_json`, one to a line."""
    with atomic(path) as partial:
        partial.write_text("[" + ",\n".join(entries) + "]\n")


def is_report(path: Path) -> bool:
    """Whether an earlier job wrote this file, which the next may then replace."""
    return starts_with(path, "[]", '[{"input":')
