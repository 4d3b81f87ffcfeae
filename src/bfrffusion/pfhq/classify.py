"""Labelling aligned faces with FairFace's guesses at their appearance."""

from pathlib import Path

import cv2
import numpy as np

from bfrffusion.data.matching import by_name
from bfrffusion.data.tables import read_table, write_table
from bfrffusion.errors import PictureError, UsageError, list_some
from bfrffusion.faces.geometry import TEMPLATE, TEMPLATE_SIDE, similarity, warp
from bfrffusion.files import check_output, identities, keep_aside
from bfrffusion.media.reading import read_face
from bfrffusion.pfhq.fairface import SIDE, FairFace
from bfrffusion.pfhq.groups import group_of
from bfrffusion.pfhq.labels import COLUMNS
from bfrffusion.pfhq.results import digest
from bfrffusion.processes import ProcessGroup

_COLUMNS = [*COLUMNS, "network", "bytes"]
_SAVED_EVERY = 5000  # faces


def crop_for(fairface: FairFace, face: np.ndarray) -> np.ndarray:
    """From the FFHQ template at 512 px to FairFace's, so that no detector is needed."""
    matrix = similarity(TEMPLATE[: len(fairface.template)], fairface.template)
    return warp(face, matrix, (SIDE, SIDE), cv2.BORDER_REPLICATE).clip(0, 255) / 255


def classify(
    faces: Path, labels: Path, fairface: FairFace, processes: ProcessGroup, overwrite: bool = False
) -> list[str]:
    """Add to `labels` the faces that it lacks. Gives the faults of those that cannot be read."""
    files, network = by_name(faces), digest(fairface.weights)
    check_output(labels, overwrite=True, inputs=identities(files.values()))
    columns, rows = _COLUMNS, {}
    if overwrite and labels.is_file() and processes.is_main:
        keep_aside(labels)  # it may hold corrections, or be someone's own table
    if labels.exists() and not overwrite:  # its rows may hold corrections
        try:
            table = read_table(labels, _COLUMNS)
        except UsageError as error:
            raise UsageError(f"{error} To replace the file, pass --overwrite.") from error
        columns, rows = table.columns, {row.cells["file"]: row.cells for row in table.rows}
    origins = {
        file: {
            "file": file.relative_to(faces).as_posix(),
            "network": f"fairface {network}",
            "bytes": str(file.stat().st_size if file.exists() else 0),
        }
        for file in files.values()
    }
    known = {file: rows[now["file"]] for file, now in origins.items() if now["file"] in rows}
    if stale := [file for file, row in known.items() if not origins[file].items() <= row.items()]:
        raise UsageError(
            f"{labels} has labels from another picture or network for {list_some(stale)};"
            " use another file, or pass --overwrite."
        )
    wanted = [file for file in origins if file not in known]
    processes.gather([])  # all have read the file before one writes it
    faults = []
    for start in range(0, len(wanted), _SAVED_EVERY):
        mine = []
        for (file,) in processes.share(wanted[start : start + _SAVED_EVERY], "Classifying"):
            try:
                guesses = fairface(crop_for(fairface, read_face(file, TEMPLATE_SIDE)))
                mine.append(origins[file] | group_of(*guesses)._asdict())
            except PictureError as error:
                faults.append(str(error))
        rows |= {row["file"]: row for row in processes.gather(mine)}
        if processes.is_main:
            write_table(labels, columns, (rows[name] for name in sorted(rows)))
    return processes.gather(faults)
