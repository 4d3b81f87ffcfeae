"""What became of each input."""

import json
import zlib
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
    other_faces: Sequence[dict[str, Any]] = ()
    """Those that `--only-center-face` left out."""
    outdated: bool = False
    """Whether an earlier result is from other bundled networks than today's."""
    fast: bool = False
    """Whether the faces were sampled with `--fast`."""

    def as_json(self) -> str:
        """A face to a line, since people edit them."""

        def listed(faces: Sequence[dict[str, Any]]) -> str:
            return "[" + ",".join(f"\n  {json.dumps(face)}" for face in faces) + "]"

        names = {"input": str(self.input), "output": self.output and str(self.output)}
        fields = {name: json.dumps(value) for name, value in names.items()}
        fields["faces"] = listed(self.faces)
        if self.other_faces:
            fields["other_faces"] = listed(self.other_faces)
        if self.fast:
            fields["fast"] = "true"
        rest = {"error": self.error, "sha256": self.sha256, "checksum": _checksum(self._asdict())}
        return (
            "{"
            + ", ".join(f'"{k}": {v}' for k, v in fields.items())
            + f",\n {json.dumps(rest)[1:]}"
        )


def _checksum(entry: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps([entry["faces"], entry.get("other_faces", [])]).encode())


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


def is_restored(face: dict[str, Any]) -> bool:
    return bool(face.get("strength", 1))


def write_report(entries: Iterable[str], path: Path) -> None:
    """A list of `Outcome.as_json`."""
    with atomic(path) as partial:
        partial.write_text("[" + ",\n".join(entries) + "]\n")


def is_unedited_report(path: Path) -> bool:
    """Whether an earlier job wrote this file, which the next may then replace."""
    if not starts_with(path, "[]", '[{"input":'):
        return False
    try:
        entries = json.loads(path.read_bytes())
        return all(each.get("checksum") in (None, _checksum(each)) for each in entries)
    except AttributeError, KeyError, ValueError:
        return False
