"""From an edit to the calls of the pipeline that it stands for."""

from collections.abc import Callable

from bfrffusion.media.picture import Picture
from bfrffusion.options import Options
from bfrffusion.pipeline.plan import Plan, PlannedFace
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.web.edits import Edit
from bfrffusion.web.photo import Version

Report = Callable[[str, float], None]
"""Called with the stage and the share done. It raises to stop the work."""

_FINDING = 0.25  # of the progress bar


def next_version(
    restorer: Restorer, picture: Picture, edit: Edit, last: Version | None, report: Report
) -> Version:
    """Every face is restored, skipped or not, so that any choice of strengths only blends."""
    start = 0 if last else _FINDING
    if last:
        faces = _known_faces(last, edit)
    else:
        report("Looking for faces", _FINDING / 3)
        faces = {f"found-{n}": face for n, face in enumerate(restorer.plan(picture.pixels).faces)}
    faces |= {key: PlannedFace(box) for key, box in edit.marked.items() if key not in faces}

    def progress(share: float) -> None:
        report("Restoring", start + (1 - start) * share)

    progress(0)
    plan = Plan(list(faces.values()))
    (result,) = restorer.restore_batch([picture], [plan], Options(edit.scale, strength=0), progress)
    # The pipeline sorts the faces and measures the new ones, and keeps their boxes.
    places = [face.box for face in result.plan.faces]
    keys = sorted(faces, key=lambda key: places.index(faces[key].box))
    planned = dict(zip(keys, result.plan.faces, strict=True))
    has_fidelity = "fidelity" in restorer.model.sampling_options
    return Version(last.number + 1 if last else 1, edit, result, planned, has_fidelity)


def _known_faces(last: Version, edit: Edit) -> dict[str, PlannedFace]:
    """Without those that were marked and have been removed since."""
    marks = last.edit.marked
    return {key: face for key, face in last.faces.items() if marks.get(key) == edit.marked.get(key)}
