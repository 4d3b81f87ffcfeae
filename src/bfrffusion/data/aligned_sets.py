"""Folders of faces that are cut out of photographs, on the FFHQ template."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bfrffusion.data.generated_folders import MANIFEST
from bfrffusion.data.split import CLEAN_FOLDER
from bfrffusion.data.tables import read_table, write_table
from bfrffusion.errors import PictureError, UsageError
from bfrffusion.faces import geometry
from bfrffusion.files import sha256_of, starts_with
from bfrffusion.jobs.ledger import DATA_LEDGER, Entry, Ledger, Origin
from bfrffusion.jobs.names import Names, Task
from bfrffusion.jobs.outputs import Outputs
from bfrffusion.jobs.report import described
from bfrffusion.media.opening import explaining_faults
from bfrffusion.media.picture import Picture, to_integers
from bfrffusion.media.reading import read_picture
from bfrffusion.media.writing import encode_picture
from bfrffusion.models.detector.loading import load_detector
from bfrffusion.pipeline.planning import detected

TRAINING_FOLDER, TEST_FOLDER = Path("train"), Path("test", CLEAN_FOLDER)
_COLUMNS = ["file", "source", "face", "size", "outside", "score"]
_TOO_SMALL, _CUT_OFF = "under --min-size", "cut off by the edge of the picture"
_FEATURES = np.s_[13:26, 10:23]  # of the grid: both eyes, the nose and the mouth
_GRID = np.stack(np.meshgrid(*[np.linspace(0, geometry.TEMPLATE_SIDE - 1, 33)] * 2), -1)


@dataclass(frozen=True)
class Cutting:
    side: int = geometry.TEMPLATE_SIDE
    smallest: int = 0
    """The least side that a crop must have in its photograph."""
    test_share: float = 0
    detector: Path | None = None


@dataclass
class Harvest:
    """What one photograph gave."""

    sizes: list[int] = field(default_factory=list)
    """Of each face in the set: its crop's side in the photograph."""
    left_out: list[str] = field(default_factory=list)
    """Why, for each of the other faces."""
    fault: str | None = None


def _part_of(name: Path) -> Path | None:
    return next(filter(name.is_relative_to, (TRAINING_FOLDER, TEST_FOLDER)), None)


def _photo_of(face: Path) -> Path:
    """The name that a face's photograph was given, without the part and the face's number."""
    name = face.relative_to(_part_of(face) or Path())
    return name.with_stem(name.stem.rpartition("-")[0] or name.stem)


class AlignedSet:
    """A face is numbered from the left among all of its photograph's, so its name never changes."""

    def __init__(
        self, inputs: Sequence[Path], folder: Path, cutting: Cutting, overwrite: bool = False
    ) -> None:
        if any(path.resolve() == folder.resolve() for path in inputs):
            raise UsageError("The aligned faces need a folder of their own.")
        self.folder, self._cutting = folder, cutting
        written = (ledger := Ledger(folder, DATA_LEDGER)).names_and_inputs()
        photos = [(_photo_of(name), source) for name, source in written]
        self.tasks = Names(inputs, folder, ".png", photos).tasks
        if not self.tasks:
            raise UsageError(f"There are no pictures in {', '.join(map(str, inputs))}.")
        self._rows: dict[str, Mapping[str, object]] = {}
        if starts_with(folder / MANIFEST, ",".join(_COLUMNS)):  # earlier faces keep their rows
            earlier = (row.cells for row in read_table(folder / MANIFEST, ["file"]).rows)
            self._rows = {row["file"]: row for row in earlier if (folder / row["file"]).exists()}
        elif (folder / MANIFEST).exists():
            raise UsageError(f"{folder / MANIFEST} exists; give the faces a folder of their own.")
        parts = ((str(row["source"]), _part_of(Path(file))) for file, row in self._rows.items())
        self._parts = {source: part for source, part in parts if part}
        self._finder = load_detector(cutting.detector)
        self._settings = (
            f"aligned {cutting.side} {cutting.detector and sha256_of(cutting.detector)}"
        )
        self.outputs = Outputs(ledger, overwrite, (task.input for task in self.tasks))
        self._earlier = {source: name for name, source in written if (folder / name).exists()}

    def write(self) -> Iterator[Harvest]:
        """One for each photograph. The manifest is written after the last."""
        for task in self.tasks:
            try:
                yield self._cut(task)
            except (PictureError, UsageError) as error:
                yield Harvest(fault=str(error))
        write_table(self.folder / MANIFEST, _COLUMNS, (self._rows[f] for f in sorted(self._rows)))

    def subfolders(self) -> set[Path]:
        parts = Path(), TRAINING_FOLDER, TEST_FOLDER
        return {part / task.side_name.parent for part in parts for task in self.tasks}

    def in_test_set(self) -> int:
        return sum(Path(file).is_relative_to(TEST_FOLDER) for file in self._rows)

    def _cut(self, task: Task) -> Harvest:
        if task.is_video:
            raise PictureError(f"{task.input}: a video, which only `bfrffusion restore` takes.")
        with explaining_faults(task.input):
            origin = Origin(sha256_of(task.input), self._settings)
        faces, picture = self._faces_found_before(origin), None
        part = self._part_for(task, origin, any(face.get("kept_part") for face in faces))
        if not faces:
            faces = self._find(picture := read_picture(task.input))
        if part != self._part_by_contents(origin):
            faces = [face | {"kept_part": True} for face in faces]
        harvest = Harvest()
        for number, face in enumerate(faces, 1):
            if face["cut_off"] or face["size"] < self._cutting.smallest:
                harvest.left_out.append(_CUT_OFF if face["cut_off"] else _TOO_SMALL)
                continue
            name = part / task.side_name.with_stem(f"{task.side_name.stem}-{number:02}")
            if not self.outputs.done(name, origin):
                picture, side = picture or read_picture(task.input), self._cutting.side
                to_crop = geometry.alignment(np.array(face["landmarks"]), side)
                crop = Picture(to_integers(geometry.cut_out(picture.pixels, to_crop, side)))
                with self.outputs.writing(name, Entry(origin, faces), task.input) as partial:
                    encode_picture(crop, partial, "PNG")
            row = {"file": name.as_posix(), "source": str(task.input), "face": number}
            self._rows[name.as_posix()] = face | row | {"score": round(face["score"], 3)}
            harvest.sizes.append(face["size"])
        return harvest

    def _part_by_contents(self, origin: Origin) -> Path:
        """So that a photograph's copies and all its faces stay together."""
        share = self._cutting.test_share
        is_test = int(origin.input[:8], 16) < share * 16**8
        return TEST_FOLDER if is_test else TRAINING_FOLDER if share else Path()

    def _part_for(self, task: Task, origin: Origin, kept_part: bool) -> Path:
        """With `kept_part`, these contents were already put where an earlier version lay."""
        share, earlier = self._cutting.test_share, self._earlier.get(origin.input)
        part = self._part_by_contents(origin)
        if earlier and kept_part and share:
            return _part_of(earlier) or part
        if earlier and _part_of(earlier) != _part_of(part / task.side_name):
            raise UsageError(
                f"{task.input}: another --test-share put it in {self.folder / earlier};"
                " use a new folder, so that no face is in both sets."
            )
        # A photograph that was retouched or tagged has other contents, and keeps its part.
        return self._parts.get(str(task.input), part) if share else part

    def _faces_found_before(self, origin: Origin) -> Sequence[dict[str, Any]]:
        name = self._earlier.get(origin.input)
        entry = name and self.outputs.ledger.find(name)
        return entry.faces if entry and entry.origin == origin else []

    def _find(self, picture: Picture) -> list[dict[str, Any]]:
        planned = detected(picture, self._finder).faces
        faces = described(planned)
        for face, each in zip(faces, planned, strict=True):
            to_photo = np.linalg.inv(each.to_crop(geometry.TEMPLATE_SIDE))
            points = geometry.transform(to_photo, _GRID) + 0.5
            outside = ((points < 0) | (points > picture.size)).any(2)
            face["size"] = round(geometry.TEMPLATE_SIDE * float(np.hypot(*to_photo[:2, 0])))
            face["outside"] = round(float(outside.mean()), 2)
            face["cut_off"] = bool(outside[_FEATURES].any())  # reflection would make up a face
        return faces
