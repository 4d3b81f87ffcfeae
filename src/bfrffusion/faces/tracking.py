"""Following faces through the frames of a video."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from bfrffusion.faces.face import Face
from bfrffusion.faces.geometry import alignment, transform, warp
from bfrffusion.media.picture import resize, to_8_bits, to_rgb

_SEARCH_EVERY = 6  # frames; in between, faces are followed by their motion
_SEARCH_SELDOM = 12  # frames, while the last search found every face that is followed
_MOST_MISSES = 2  # searches that may overlook a face before it fades out
_FADE = 0.25  # of the full restoration, each frame
_THUMBNAIL, _CUT = (32, 32), 20  # a cut changes the thumbnail by this much of 255, on average
_PATCH = 128  # pixels of the aligned patch on which motion is measured
_GRID = np.dstack(np.meshgrid(*[np.linspace(38, 90, 7, dtype=np.float32)] * 2)).reshape(-1, 1, 2)
_STILL = 0.1  # pixels of the patch; less motion than this is noise
_SLACK, _PULL = 2.0, 0.25  # a drift that is borne, in the same pixels, and its share undone a frame


@dataclass(eq=False)
class Track:
    """One face over time. Its landmarks move with the picture; the detector only corrects them."""

    number: int
    face: Face
    presence: float
    """From 0 to 1, so that a restoration never pops in or out."""
    misses: int = 0
    drift: np.ndarray = field(default_factory=lambda: np.zeros((5, 2)))

    def follow(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Move from one grey frame to the next. False if the face was lost."""
        motion = _motion(before, after, alignment(self.face.landmarks, _PATCH))
        if motion is None:
            return False
        face, correction = self.face.moved(motion), _PULL * self.drift
        self.face = replace(face, landmarks=face.landmarks + correction)
        self.drift = self.drift - correction
        fade = _FADE if self.misses <= _MOST_MISSES else -_FADE
        self.presence = min(1, self.presence + fade)
        return self.presence > 0

    def sighted(self, face: Face) -> None:
        to_patch, own = alignment(self.face.landmarks, _PATCH), self.face.landmarks
        gaps = np.linalg.norm(
            transform(to_patch, face.landmarks) - transform(to_patch, own), axis=1
        )
        if gaps.mean() > _SLACK:
            self.drift = face.landmarks - own
        self.face, self.misses = replace(face, landmarks=own), 0


class Tracker:
    def __init__(self, find_faces: Callable[[np.ndarray], list[Face]]) -> None:
        self._find_faces = find_faces
        self._tracks: list[Track] = []
        self._before: np.ndarray | None = None
        self._until_search = self._since_loss = _SEARCH_EVERY
        self._count = 0

    def state(self) -> dict[str, Any]:
        """All that `load_state` needs to go on from here, as plain values and arrays."""
        counters = self._until_search, self._since_loss, self._count
        tracks = [asdict(track) for track in self._tracks]
        return {"tracks": tracks, "before": self._before, "counters": counters}

    def load_state(self, state: dict[str, Any]) -> None:
        self._tracks = [Track(**each | {"face": Face(**each["face"])}) for each in state["tracks"]]
        self._before = state["before"]
        self._until_search, self._since_loss, self._count = state["counters"]

    def advance(self, rgb: np.ndarray) -> list[Track]:
        """The faces of the next 8-bit frame."""
        before, grey = self._before, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        self._before = grey
        if before is None or is_cut(before, grey):
            self._tracks = []
            self._search(rgb, presence=1)
            return self._tracks
        followed = [track for track in self._tracks if track.follow(before, grey)]
        lost, self._tracks = len(followed) < len(self._tracks), followed
        self._until_search -= 1
        self._since_loss = 0 if lost else self._since_loss + 1
        if self._since_loss < _SEARCH_EVERY:
            # A face that jumped, or was hidden for a moment, must come back as it was.
            self._search(rgb, presence=1)
        elif self._until_search == 0:
            self._search(rgb, presence=_FADE)
        return self._tracks

    def _search(self, rgb: np.ndarray, presence: float) -> None:
        unseen = list(self._tracks)
        for face in self._find_faces(rgb):
            if track := next((track for track in unseen if face.is_same(track.face)), None):
                track.sighted(face)
                unseen.remove(track)
            else:
                self._count += 1
                self._tracks.append(Track(self._count, face, presence))
        for track in unseen:
            track.misses += 1
        self._until_search = _SEARCH_SELDOM if self._tracks and not unseen else _SEARCH_EVERY


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a new shot begins between two frames, which are grey or RGB."""
    if before.shape != after.shape:
        return True
    return bool(cv2.absdiff(_thumbnail(before), _thumbnail(after)).mean() > _CUT)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    step = max(1, min(pixels.shape[:2]) // _PATCH)
    small = to_8_bits(resize(pixels[::step, ::step], _THUMBNAIL))
    return cv2.cvtColor(to_rgb(small), cv2.COLOR_RGB2GRAY)


def _motion(before: np.ndarray, after: np.ndarray, to_patch: np.ndarray) -> np.ndarray | None:
    """The turn, zoom and shift of a face between two frames, if most of it agrees on one."""
    first, second = (cv2.convertScaleAbs(warp(x, to_patch, (_PATCH,) * 2)) for x in (before, after))
    moved, status, _ = cv2.calcOpticalFlowPyrLK(first, second, _GRID, None)
    found = status.ravel() == 1
    if found.mean() < 0.5:
        return None
    fit, agree = cv2.estimateAffinePartial2D(_GRID[found], moved[found], ransacReprojThreshold=1.5)
    if fit is None or agree.sum() < len(_GRID) / 2:
        return None
    if np.linalg.norm(transform(fit, _GRID) - _GRID, axis=2).mean() < _STILL:
        return np.eye(3)
    return np.linalg.inv(to_patch) @ np.vstack([fit, (0, 0, 1)]) @ to_patch
