"""The slow work that has been done for a photo."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bfrffusion.faces.face import Face
from bfrffusion.pipeline.result import Result
from bfrffusion.web.edits import Edit


@dataclass(frozen=True, eq=False)
class Findings:
    """What the pipeline finds by itself, given these repairs."""

    repairs: tuple[str, ...]
    keys: list[str]
    """Of the faces."""
    known: dict[str, Face]
    """Every face that was ever found in this photo."""
    mask: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Version:
    """For one edit. Its result is not blended yet."""

    number: int
    edit: Edit
    result: Result
    keys: list[str]
    """By which edits know each of `result.faces`."""
    findings: Findings
    suggested: list[str]
    """Kinds of repair."""
    has_fidelity: bool
    """Whether its model heeds that setting."""

    def strengths(self, edit: Edit) -> list[float]:
        return [edit.strength_of(key) for key in self.keys]

    def described(self) -> dict[str, Any]:
        faces = zip(self.keys, self.result.faces, strict=True)
        return {
            "number": self.number,
            "size": self.result.background.size,
            "faces": [{"key": key, "box": face.box} for key, face in faces],
            "strokes": len(self.edit.strokes),
            "suggested": self.suggested,
            "has_fidelity": self.has_fidelity,
        }
