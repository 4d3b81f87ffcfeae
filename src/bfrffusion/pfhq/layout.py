"""A data set's folder: train/ and test/, each with hq/ and lq/, and a manifest."""

import filecmp
import shutil
from collections.abc import Iterator
from pathlib import Path

from bfrffusion.data.damaged_sets import DamagedSet
from bfrffusion.data.generated_folders import MANIFEST
from bfrffusion.data.split import CLEAN_FOLDER, DAMAGED_FOLDER
from bfrffusion.data.tables import read_table, write_table
from bfrffusion.errors import BfrffusionError, UsageError, list_some
from bfrffusion.files import atomic, starts_with
from bfrffusion.media.folders import pictures_in
from bfrffusion.parallel import Track, in_threads
from bfrffusion.pfhq.datasheet import DATASHEET, SAMPLES, TITLE, write_datasheet
from bfrffusion.pfhq.groups import GROUPS, Group
from bfrffusion.pfhq.select import Member, Selection

SPLITS = "train", "test"
_COLUMNS = ["split", "file", "source", *Group._fields, "sharpness"]


def check_folder(folder: Path) -> None:
    """Refuse, before any work, a folder in which a data set would replace something else."""
    ours = starts_with(folder / MANIFEST, ",".join(_COLUMNS))
    described = starts_with(folder / DATASHEET, TITLE)
    for name, replaceable in {MANIFEST: ours, DATASHEET: described, SAMPLES: described}.items():
        if (folder / name).exists() and not replaceable:
            raise UsageError(f"{folder / name} exists; give the data set a folder of its own.")


def _entries(selection: Selection, sources: Path) -> Iterator[tuple[str, str, str, Group, Member]]:
    for split in SPLITS:
        for group in GROUPS:
            for member in selection.split(split, group):
                source = member.file.relative_to(sources).as_posix()
                yield split, f"{split}/{CLEAN_FOLDER}/{source}", source, group, member


def write_set(selection: Selection, sources: Path, folder: Path, labels: str, track: Track) -> int:
    """Copy the members, and give their number. The manifest comes last, so it marks a whole set."""
    planned = {file: member.file for _, file, _, _, member in _entries(selection, sources)}
    # A face left from another draw could stand in both splits. Nothing is ever deleted.
    for clean in (folder / split / CLEAN_FOLDER for split in SPLITS):
        for file in pictures_in(clean) if clean.exists() else ():
            source = planned.get(file.relative_to(folder).as_posix())
            if not (source and filecmp.cmp(source, file, shallow=False)):
                raise UsageError(f"{folder} holds another selection ({file}); use a new folder.")

    def copy(file: str) -> None:
        if not (folder / file).exists():
            with atomic(folder / file) as partial:
                shutil.copyfile(planned[file], partial)

    for _ in track(in_threads(copy, planned), len(planned), "Copying"):
        pass
    write_datasheet(selection, folder, labels)
    rows = (
        {"split": split, "file": file, "source": source, **group._asdict()}
        | {"sharpness": round(member.sharpness, 2), "nearest_real_angle": member.angle}
        for split, file, source, group, member in _entries(selection, sources)
    )
    write_table(folder / MANIFEST, _COLUMNS + ["nearest_real_angle"] * bool(selection.real), rows)
    return len(planned)


def pair(folder: Path, seed: int = 0, overwrite: bool = False) -> list[DamagedSet]:
    """The damaged half of each split, by Eq. 15, ready to be written."""
    if (folder / MANIFEST).exists():
        files = (row.cells["file"] for row in read_table(folder / MANIFEST, ["file"]).rows)
        if lost := [file for file in files if not (folder / file).exists()]:
            raise BfrffusionError(f"{folder / MANIFEST} lists missing files: {list_some(lost)}.")
    splits = [folder / split for split in SPLITS if (folder / split / CLEAN_FOLDER).is_dir()]
    if not splits:
        raise UsageError(f"{folder} has neither train/{CLEAN_FOLDER} nor test/{CLEAN_FOLDER}.")
    return [
        DamagedSet(split / CLEAN_FOLDER, split / DAMAGED_FOLDER, seed=seed, overwrite=overwrite)
        for split in splits
    ]
