"""The stages that find the faces and make the plan."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bfrffusion.faces import geometry
from bfrffusion.faces.face import Face
from bfrffusion.faces.tracking import Tracker
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import require_square
from bfrffusion.models.detector.finder import FaceFinder
from bfrffusion.models.detector.loading import bundled_detector
from bfrffusion.pipeline.plan import Plan, PlannedFace, checksum_of


def detected(picture: Picture, detector: FaceFinder) -> Plan:
    """Every face that the detector finds, from left to right."""
    return Plan([_planned(face) for face in detector(picture.rgb())], checksum_of(picture))


def completed(plan: Plan, picture: Picture, detector: FaceFinder) -> Plan:
    """A checked copy of a user's plan, from left to right, in which every face has landmarks."""
    plan.check(picture)
    faces = []
    for face in plan.faces:
        if face.landmarks is None:
            measured = _planned(detector.measure(picture.rgb(), face.box))
            faces.append(replace(measured, box=face.box, strength=face.strength))
        else:
            faces.append(replace(face, landmarks=np.array(face.landmarks, float), to_template=None))
    return Plan(sorted(faces, key=_centre), checksum_of(picture))


def whole_picture(picture: Picture, plan: Plan | None) -> Plan:
    """For an aligned face, where a user's plan decides only the strength."""
    require_square(picture)
    from_template = geometry.scaling(*np.divide(picture.size, geometry.TEMPLATE_SIDE))
    face = PlannedFace((0, 0, *picture.size), geometry.transform(from_template, geometry.TEMPLATE))
    face.to_template = np.linalg.inv(from_template)
    if plan:
        plan.check(picture)
        face.strength = max((each.strength for each in plan.faces), default=0)
    return Plan([face], checksum_of(picture))


def aligned_notices(picture: Picture, has_upscaler: bool) -> list[str]:
    """What someone who wrongly calls a picture aligned needs to hear."""
    notices = ["an aligned face has no background, so the upscaler was not used."] * has_upscaler
    if not bundled_detector().is_aligned(picture.rgb()):
        notices.append("it does not look like an aligned face; try without --aligned.")
    if picture.size[0] > (side := geometry.TEMPLATE_SIDE):
        notices.append(f"as an aligned face, it was reduced from {picture.size[0]} to {side} px.")
    return notices


def only_the_centre(plan: Plan, picture: Picture) -> Plan:
    """The others stay in the plan, so that neither the face model nor an upscaler alters them."""
    return _keeping(plan, _nearest_the_middle(plan, picture))


class VideoPlanner:
    """Plans each frame of one video in turn, with faces that are followed from frame to frame."""

    def __init__(self, detector: FaceFinder, only_center_face: bool) -> None:
        self._tracker, self._only_center_face = Tracker(detector), only_center_face
        self._chosen: int | None = None

    def state(self) -> dict[str, Any]:
        return {"tracker": self._tracker.state(), "chosen": self._chosen}

    def load_state(self, state: dict[str, Any]) -> None:
        self._tracker.load_state(state["tracker"])
        self._chosen = state["chosen"]

    def __call__(self, frame: Picture) -> Plan:
        # Copies, since the tracker moves on while this frame is restored.
        tracks = [replace(track) for track in self._tracker.advance(frame.rgb())]
        faces = [replace(_planned(track.face), track=track) for track in tracks]
        plan = Plan(sorted(faces, key=_centre))
        if not self._only_center_face:
            return plan
        # It stays with one person, however the camera sways.
        same = (face for face in faces if face.track and face.track.number == self._chosen)
        kept = next(same, None) or _nearest_the_middle(plan, frame)
        self._chosen = kept.track.number if kept and kept.track else None
        return _keeping(plan, kept)


def _planned(face: Face) -> PlannedFace:
    return PlannedFace(face.box, face.landmarks, face.score)


def _centre(face: PlannedFace) -> tuple[float, float]:
    x, y, width, height = face.box
    return x + width / 2, y + height / 2


def _nearest_the_middle(plan: Plan, picture: Picture) -> PlannedFace | None:
    middle, wanted = np.divide(picture.size, 2), (face for face in plan.faces if face.strength)
    return min(wanted, key=lambda face: math.dist(_centre(face), middle), default=None)


def _keeping(plan: Plan, kept: PlannedFace | None) -> Plan:
    return replace(plan, faces=[f if f is kept else replace(f, strength=0) for f in plan.faces])
