"""What became of each input."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bfrffusion.faces.detection import Face
from bfrffusion.files import atomic, starts_with


@dataclass(frozen=True)
class Outcome:
    input: Path
    output: Path | None = None
    faces: Sequence[Face] = field(default_factory=list)
    error: str | None = None

    def as_json(self) -> dict[str, Any]:
        faces = [
            {
                "box": np.round(face.box, 2).tolist(),
                "landmarks": np.round(face.landmarks, 2).tolist(),
                "score": round(face.score, 3),
            }
            for face in self.faces
        ]
        output = self.output and str(self.output)
        return {"input": str(self.input), "output": output, "faces": faces, "error": self.error}


def write_report(outcomes: Sequence[Outcome], path: Path) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps([outcome.as_json() for outcome in outcomes], indent=2))


def is_report(path: Path) -> bool:
    """Whether an earlier job wrote this file, which the next may then replace."""
    return starts_with(path, "[]", '[{"input":')
