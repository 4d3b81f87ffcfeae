"""What became of each input."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bfrffusion.faces.face import Face
from bfrffusion.files import atomic, starts_with


class Outcome(NamedTuple):
    input: Path
    output: Path | None = None
    faces: Sequence[dict[str, Any]] = ()
    error: str | None = None
    earlier: bool = False
    """Whether the result was there already."""
    lost: Sequence[str] = ()
    """What the input has and the result's format cannot hold."""

    def as_json(self) -> str:
        names = {"input": str(self.input), "output": self.output and str(self.output)}
        return json.dumps(names | {"faces": self.faces, "error": self.error})


def described(faces: Iterable[Face], **more: int) -> list[dict[str, Any]]:
    return [
        {
            "box": np.round(face.box, 2).tolist(),
            "landmarks": np.round(face.landmarks, 2).tolist(),
            "score": round(face.score, 3),
            **more,
        }
        for face in faces
    ]


def write_report(entries: Iterable[str], path: Path) -> None:
    """A list of `Outcome.as_json`, one to a line."""
    with atomic(path) as partial:
        partial.write_text("[" + ",\n".join(entries) + "]\n")


def is_report(path: Path) -> bool:
    """Whether an earlier job wrote this file, which the next may then replace."""
    return starts_with(path, "[]", '[{"input":')
