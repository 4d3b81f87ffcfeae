"""Finding faces of every size, whichever way the picture lies."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bfrffusion.faces.face import Face, without_duplicates
from bfrffusion.faces.geometry import (
    TEMPLATE,
    TEMPLATE_SIDE,
    alignment,
    cut_out,
    scaling,
    transform,
    translation,
)
from bfrffusion.faces.search import Pyramid, look
from bfrffusion.media.picture import to_integers
from bfrffusion.pretrained.yunet import YuNet

_SURE = 0.8  # the score that separates faces from false finds
_UPRIGHT_SURE = 0.9  # a face that lies sideways scores less; one that is upside down may not
_SURE_CLOSE_UP = 0.87  # for a weak find at a second look, and for a face that lies unlike the rest
_TINY_COPY, _SMALL_COPY, _MEDIUM_COPY = 480, 800, 1400  # pixels on the longer side
_GLANCE = 96  # pixels; on larger views, an upside-down face scores nearly as an upright one
_CLOSE_UP, _CLOSE_UP_CROP = 224, 256  # the middle of a crop; a smaller one gives rougher landmarks
_MOST_LOOKS, _UPRIGHT = 5, np.radians(1.5)
_MIRRORED_ORDER = [1, 0, 2, 4, 3]


def find_faces(rgb: np.ndarray, yunet: YuNet) -> list[Face]:
    """Every face in an 8-bit RGB picture, from left to right."""
    pyramid = Pyramid(rgb, yunet)
    faces = _confirmed(_on_a_small_copy(pyramid), rgb, yunet)
    searched = set()
    # Once, unless faces too small for the copy turn out to lie another way.
    while (turns := _commonest_turns(faces)) not in searched:
        searched.add(turns)
        new = [find for find in pyramid.finds(turns) if not any(map(find.is_same, faces))]
        faces += _confirmed(without_duplicates(new), rgb, yunet)
    # A single turned find may be a false one, so it casts no doubt on an upright face.
    usual = {turns} if sum(face.turns == turns for face in faces) > 1 else {turns, 0}
    faces = [face for face in faces if face.turns in usual or face.score >= _SURE_CLOSE_UP]
    return sorted((_refined(face, rgb, yunet) for face in faces), key=lambda face: face.centre)


def _on_a_small_copy(pyramid: Pyramid) -> list[Face]:
    """Sure faces at any turn. A copy that shows none is followed by larger ones, while cheap."""
    sides = [max(level.shape[:2]) for level in pyramid.levels]
    tiny, first = (
        min(sum(s > most for s in sides), len(sides) - 1) for most in (_TINY_COPY, _SMALL_COPY)
    )
    for level in range(first, -1, -1):
        if sides[level] > max(_MEDIUM_COPY, sides[0] / 4):
            break
        finds = without_duplicates(pyramid.finds(0, level))
        # Even beside faces that are plainly upright, an album's page may hold a turned photo.
        largest = tiny if finds and finds[-1].score >= _UPRIGHT_SURE else level
        others = [face for turns in (1, 2, 3) for face in pyramid.finds(turns, largest)]
        finds = without_duplicates(finds + others)
        # Three more turns are three more chances of a false find.
        if sure := [f for f in finds if f.score >= (_SURE_CLOSE_UP if f.turns else _SURE)]:
            return sure
    return []


def _commonest_turns(faces: Sequence[Face]) -> int:
    return max(range(4), key=lambda turns: sum(f.score for f in faces if f.turns == turns))


def _confirmed(finds: Sequence[Face], rgb: np.ndarray, yunet: YuNet) -> list[Face]:
    return without_duplicates(face for find in finds if (face := _glanced_at(find, rgb, yunet)))


def _glanced_at(find: Face, rgb: np.ndarray, yunet: YuNet) -> Face | None:
    """A second look, since a find may be tiny, cut off, turned, or no face at all."""
    ways = range(find.turns % 2, 4, 2) if find.score >= _UPRIGHT_SURE else range(4)
    x, y = find.centre
    zoom = _GLANCE / (2 * max(find.box[2:]))
    to_glance = translation(_GLANCE / 2, _GLANCE / 2) @ scaling(zoom) @ translation(-x, -y)
    glance, back = to_integers(cut_out(rgb, to_glance, _GLANCE)), np.linalg.inv(to_glance)
    seen = [face.moved(back) for turns in ways for face in look(glance, yunet, turns)]
    best = max(filter(find.is_same, seen), key=lambda view: view.score, default=find)
    if find.score >= _SURE:
        return best if best.turns != find.turns and best.score >= _SURE else find
    return best if best.score >= _SURE_CLOSE_UP else None


def _refined(face: Face, rgb: np.ndarray, yunet: YuNet) -> Face:
    """YuNet underrates a head's tilt, so straighten the head and look again until it is upright."""
    for _ in range(_MOST_LOOKS):
        before, face = face, _seen_close_up(face, rgb, yunet)
        turn = alignment(face.landmarks) @ np.linalg.inv(alignment(before.landmarks))
        if abs(np.arctan2(turn[1, 0], turn[0, 0])) < _UPRIGHT:
            break
    return face


def _seen_close_up(face: Face, rgb: np.ndarray, yunet: YuNet) -> Face:
    """Measure the landmarks again on an upright close-up, and on its mirror image."""
    side, margin = _CLOSE_UP_CROP, (_CLOSE_UP_CROP - _CLOSE_UP) / 2
    shift = translation(-margin, -margin)
    expected = transform(shift @ scaling(side / TEMPLATE_SIDE), TEMPLATE)
    to_close_up = shift @ alignment(face.landmarks, side)
    close_up = to_integers(cut_out(rgb, to_close_up, _CLOSE_UP))
    plain = yunet(close_up)[:, 4:14].reshape(-1, 5, 2)
    mirrored = yunet(close_up[:, ::-1])[:, 4:14].reshape(-1, 5, 2)[:, _MIRRORED_ORDER]
    mirrored[..., 0] = _CLOSE_UP - 1 - mirrored[..., 0]
    views = np.concatenate([plain, mirrored])
    # The close-up may show neighbours too.
    views = views[np.linalg.norm(views - expected, axis=2).mean(1) < side / 8]
    if len(views) == 0:
        return face
    return replace(face, landmarks=transform(np.linalg.inv(to_close_up), views.mean(0)))
