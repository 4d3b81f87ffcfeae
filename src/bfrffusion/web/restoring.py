"""From an edit to the calls of the pipeline that it stands for."""

from dataclasses import replace

import numpy as np

from bfrffusion.faces.face import Face
from bfrffusion.media.picture import Picture
from bfrffusion.options import Options
from bfrffusion.pipeline.plan import Plan, PlannedFace
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.pipeline.result import Result
from bfrffusion.progress import Progress, part_of_progress
from bfrffusion.web.edits import Box, Edit
from bfrffusion.web.masks import painted
from bfrffusion.web.version import Findings, Version

_GLANCE = 0.15  # of the progress, for suggesting repairs
_LOOSEST_MARK = 3  # times the area of its face


def next_version(
    restorer: Restorer, picture: Picture, edit: Edit, last: Version | None, progress: Progress
) -> Version:
    """The pipeline first finds faces and damage by itself; then the corrections are applied.

    Every face is restored, skipped or not, so that any choice of strengths only blends.
    """
    result, start = last.result if last else None, 0 if last else _GLANCE
    progress(start / 2)
    suggested = last.suggested if last else restorer.suggested_repairs(picture)
    options, is_corrected = Options(edit.scale, strength=0), bool(edit.marked or edit.strokes)

    def restored(
        plan: Plan | None, repairs: tuple[str, ...], mask: np.ndarray | None, end: float
    ) -> Result:
        progress(start)
        wanted, report = replace(options, repair=repairs), part_of_progress(progress, start, end)
        return restorer.restore_batch([picture], [plan], wanted, report, mask, result)[0]

    if last and last.findings.repairs == edit.repairs:
        findings = last.findings
    else:
        middle = 0.7 if is_corrected else 1
        result, start = restored(None, edit.repairs, None, middle), middle
        findings = _findings(result, edit, last)
    faces = _faces(findings, edit)
    if start < 1:
        result = restored(Plan(list(faces.values())), *_repairs(findings, edit, picture), 1)
    assert result
    # The pipeline sorts the faces, and keeps their boxes.
    boxes = [face.box for face in result.faces]
    keys = sorted(faces, key=lambda key: boxes.index(faces[key].box))
    has_fidelity = "fidelity" in restorer.model.sampling_options
    number = last.number + 1 if last else 1
    return Version(number, edit, result, keys, findings, suggested, has_fidelity)


def _findings(result: Result, edit: Edit, last: Version | None) -> Findings:
    """A face keeps its key, and so its strength, whichever repairs let it be found."""
    known, keys = dict(last.findings.known) if last else {}, list[str]()
    for face in result.faces:
        same = (key for key, each in known.items() if key not in keys and face.is_same(each))
        keys.append(next(same, f"found-{len(known)}"))
        known[keys[-1]] = Face(face.box, face.landmarks, face.score)
    return Findings(edit.repairs, keys, known, result.mask)


def _faces(findings: Findings, edit: Edit) -> dict[str, PlannedFace]:
    """A mark takes the place of a face that is found there."""
    found = {key: findings.known[key] for key in findings.keys}
    return {
        key: PlannedFace(face.box, face.landmarks, face.score)
        for key, face in found.items()
        if not any(_is_marked(face, box) for box in edit.marked.values())
    } | {key: PlannedFace(box) for key, box in edit.marked.items()}


def _is_marked(face: Face, box: Box) -> bool:
    """A loose mark may hold a smaller neighbour too, which is another face."""
    is_alike = box[2] * box[3] < _LOOSEST_MARK * face.box[2] * face.box[3]
    return is_alike and face.is_same(replace(face, box=box))


def _repairs(
    findings: Findings, edit: Edit, picture: Picture
) -> tuple[tuple[str, ...], np.ndarray | None]:
    """The kinds and the mask. What was erased must not be found again."""
    if any(stroke.erase for stroke in edit.strokes):
        others = tuple(kind for kind in edit.repairs if kind != "scratches")
        return others, painted(findings.mask, edit.strokes, picture.size)
    return edit.repairs, painted(None, edit.strokes, picture.size) if edit.strokes else None
