"""An earlier report, perhaps edited, as the plan for each input."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from bfrffusion.errors import UsageError
from bfrffusion.jobs.report import described
from bfrffusion.pipeline.plan import Plan, PlannedFace

_ENTRY_FIELDS = "input", "sha256", "output", "faces", "other_faces", "fast", "error", "checksum"
_FACE_FIELDS = "box", "landmarks", "score", "strength", "frame"


@dataclass(frozen=True)
class PlanEntry:
    """What the file says of one input."""

    title: str
    """Names the entry in messages."""
    input: Path
    sha256: str | None
    faces: list[tuple[int | None, PlannedFace]] | None
    """Each with its page, if it has one. None for an input that failed, and so was not searched."""

    def plan(self, frame: int | None = None) -> Plan | None:
        """For a single picture, or for one of several pages."""
        if self.faces is None:
            return None
        if frame and any(page is None for page, _ in self.faces):
            raise UsageError("the file has several pages, so each face needs its frame.")
        self.check_frames(None if frame else 1)
        return Plan(
            [face for page, face in self.faces if page in (None, frame or 1)], title=self.title
        )

    def check_frames(self, count: int | None) -> None:
        if count and (last := max((page or 1 for page, _ in self.faces or []), default=1)) > count:
            raise UsageError(f"{self.title} has a face in frame {last}, but the file has {count}.")

    def described(self) -> list[dict[str, Any]]:
        """As a report would list the faces."""
        return [each for page, face in self.faces or [] for each in described([face], page)]


@dataclass(frozen=True)
class PlanFile:
    path: Path
    by_path: dict[Path, PlanEntry]
    by_content: dict[str | None, list[PlanEntry]]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises UsageError, naming the entry, for anything that is wrong whatever the pictures."""
        try:
            # Given bytes, json takes any of Unicode's encodings, with or without a byte order mark.
            content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} cannot be read as JSON: {error}.") from None
        plans = cls(path, {}, defaultdict(list))
        for number, fields in enumerate(content if isinstance(content, list) else [content], 1):
            entry = _entry(fields, f"entry {number} of {path}")
            if (first := plans.by_path.setdefault(entry.input.absolute(), entry)) is not entry:
                raise UsageError(f"{first.title} and entry {number} are both for {entry.input}.")
            plans.by_content[entry.sha256].append(entry)
        return plans

    def entry_for(self, file: Path, sha256: str) -> PlanEntry:
        """By its path or, if the pictures have moved, by its contents."""
        entry, alike = self.by_path.get(file.absolute()), self.by_content.get(sha256, [])
        if entry and entry.sha256 not in (None, sha256):
            raise UsageError(
                f"{entry.title} was made for another picture of this name;"
                " remove its sha256 to use it anyway."
            )
        if not (entry or alike):
            raise UsageError(f"{self.path} has no entry for this picture.")
        # Of several copies of one picture, the one whose path ends most like this one's.
        return entry or max(alike, key=lambda each: _shared_ending(each.input, file))


def _shared_ending(first: Path, second: Path) -> int:
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError(f'"{max(names, key=names.count)}" stands twice in one object')
    return fields


def _check_fields(fields: Any, known: tuple[str, ...], required: tuple[str, ...]) -> None:
    if not isinstance(fields, dict):
        raise UsageError(f"it must be an object with {' and '.join(required)}.")
    if unknown := [name for name in fields if name not in known]:
        raise UsageError(f'there is no field "{unknown[0]}"; choose from {", ".join(known)}.')
    if missing := [name for name in required if name not in fields]:
        raise UsageError(f'it lacks "{missing[0]}".')


def _entry(fields: Any, title: str) -> PlanEntry:
    place, faces = title, []
    try:
        _check_fields(fields, _ENTRY_FIELDS, ("input", "faces"))
        if not isinstance(fields["input"], str) or not isinstance(fields.get("sha256"), str | None):
            raise UsageError("input and sha256 must be text.")
        place = f"{title} ({fields['input']})"
        own, others = fields["faces"], fields.get("other_faces", [])
        if not (isinstance(own, list) and isinstance(others, list)):
            raise UsageError("faces must be a list.")
        for number, face in enumerate(own + others, 1):
            place = f"face {number} of {title} ({fields['input']})"
            faces.append(_face(face))
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None
    was_searched = faces or not fields.get("error")
    return PlanEntry(
        title, Path(fields["input"]), fields.get("sha256"), faces if was_searched else None
    )


def _face(fields: Any) -> tuple[int | None, PlannedFace]:
    _check_fields(fields, _FACE_FIELDS, ("box",))
    frame = fields.pop("frame", None)
    if frame is not None and (type(frame) is not int or frame < 1):
        raise UsageError(f"frame must be a whole number from 1, not {frame!r}.")
    face = PlannedFace(**fields)
    face.check()
    return frame, face
