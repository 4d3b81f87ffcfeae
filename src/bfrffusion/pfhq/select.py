"""Filling the 48 groups with sharp, distinct faces."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import cv2
import numpy as np

from bfrffusion.errors import PictureError, UsageError
from bfrffusion.media.reading import read_picture, require_square
from bfrffusion.parallel import Track, in_threads
from bfrffusion.pfhq.duplicates import Seen, sketch
from bfrffusion.pfhq.groups import GROUPS, Group
from bfrffusion.pfhq.labels import Candidate

if TYPE_CHECKING:
    from bfrffusion.pfhq.privacy import RealPeople

UNLABELLED, UNNEEDED, UNREADABLE = "without a label", "group already full", "unreadable"
BLURRED, REAL, DUPLICATE = "not sharp enough", "too like a real person", "near-duplicate"


@dataclass(frozen=True)
class Rules:
    train_per_group: int
    test_per_group: int
    min_sharpness: float
    min_angle: float
    """From the nearest real face, in degrees."""

    def __post_init__(self) -> None:
        if not self.per_group:
            raise UsageError("Ask for at least one face from each group.")

    @property
    def per_group(self) -> int:
        return self.train_per_group + self.test_per_group


class Member(NamedTuple):
    file: Path
    sharpness: float
    angle: float | None


def sharpness_of(grey: np.ndarray) -> float:
    """The variance of OpenCV's Laplacian, as in the paper."""
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S))[1].item() ** 2)


class Selection:
    """Takes candidates in the order given. The first of each group go to the test split."""

    def __init__(self, rules: Rules, real: RealPeople | None) -> None:
        self.rules, self.real, self.seen = rules, real, Seen()
        self.members: dict[Group, list[Member]] = {group: [] for group in GROUPS}
        self.removed: Counter[str] = Counter()
        self.faults: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.seen.close()

    def lacking(self, group: Group) -> int:
        return self.rules.per_group - len(self.members[group])

    def shortfalls(self) -> dict[Group, int]:
        return {group: self.lacking(group) for group in GROUPS if self.lacking(group)}

    def split(self, name: str, group: Group) -> list[Member]:
        members, cut = self.members[group], self.rules.test_per_group
        return members[:cut] if name == "test" else members[cut:]

    def consider(self, candidates: Sequence[Candidate], track: Track) -> None:
        examined = track(in_threads(self._examine, candidates), len(candidates), "Selecting")
        for finding, candidate in zip(examined, candidates, strict=True):
            if finding is None or not self.lacking(candidate.group):
                self.removed[UNNEEDED] += 1
            elif isinstance(finding, str):
                self.removed[UNREADABLE] += 1
                self.faults.append(finding)
            elif reason := self._objection(*finding):
                self.removed[reason] += 1
            else:
                self.members[candidate.group].append(finding[0])

    def _examine(self, candidate: Candidate) -> tuple[Member, np.ndarray] | str | None:
        if not self.lacking(candidate.group):
            return None
        try:
            require_square(picture := read_picture(candidate.file))
        except PictureError as error:
            return str(error)
        grey = cv2.cvtColor(picture.rgb(), cv2.COLOR_RGB2GRAY)
        sharpness, angle = sharpness_of(grey), None
        if self.real and sharpness > self.rules.min_sharpness:
            angle = self.real.nearest_angle(picture.rgb())
        return Member(candidate.file, sharpness, angle), sketch(grey)

    def _objection(self, member: Member, vector: np.ndarray) -> str | None:
        if member.sharpness <= self.rules.min_sharpness:
            return BLURRED
        if member.angle is not None and member.angle < self.rules.min_angle:
            return REAL
        return None if self.seen.add_if_new(vector) else DUPLICATE
