"""Recognising the folders that our own commands made, whose pictures are no clean faces."""

from functools import cache
from pathlib import Path

from bfrffusion.files import starts_with
from bfrffusion.media.folders import pictures_in

MANIFEST, RUN_DESCRIPTION = "manifest.csv", "run.json"
DAMAGE_COLUMNS = ["file", "source", "preset", "seed", "sigma", "scale", "noise", "quality"]


def holds_damaged_set(folder: Path) -> bool:
    return starts_with(folder / MANIFEST, ",".join(DAMAGE_COLUMNS))


def own_pictures(folder: Path, skip: Path | None = None) -> list[Path]:
    """Those below `folder`, but for any in a damaged set or a training run within it."""

    @cache
    def is_product(inner: Path) -> bool:
        if inner == folder or inner == inner.parent:
            return False
        is_run = starts_with(inner / RUN_DESCRIPTION, '{"format":')
        return is_run or holds_damaged_set(inner) or is_product(inner.parent)

    return [file for file in pictures_in(folder, skip) if not is_product(file.parent)]
