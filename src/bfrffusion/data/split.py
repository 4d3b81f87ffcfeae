"""A folder of aligned faces, divided into those to train on and those to validate on."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bfrffusion.errors import PictureError, UsageError
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.reading import read_picture, require_square

_NAMED_FAULTS = 20


@dataclass(frozen=True)
class Split:
    training: list[Path]
    held_out: list[Path]
    fingerprint: str
    """Changes when a face is added, removed or renamed, but not when the folder moves."""


def split_folder(folder: Path, held_out: int, skip: Path | None = None) -> Split:
    """Hold out the same faces for every recipe and seed, so that runs can be compared."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder.")
    files = list(pictures_in(folder, skip))
    if len(files) <= held_out:
        raise UsageError(
            f"{folder} has {len(files)} pictures, but training needs more than"
            f" the {held_out} that validation_faces holds out."
        )
    names = b"\n".join(os.fsencode(file.relative_to(folder).as_posix()) for file in files)
    shuffled = [files[index] for index in np.random.default_rng(0).permutation(len(files))]
    return Split(shuffled[held_out:], shuffled[:held_out], hashlib.sha256(names).hexdigest())


def require_readable(files: Sequence[Path]) -> None:
    """Fail now on files that would otherwise stop the run hours in."""
    with ThreadPoolExecutor() as pool:
        faults = sorted(filter(None, pool.map(_fault, files)))
    if faults:
        rest = f" And {len(faults) - _NAMED_FAULTS} more." if len(faults) > _NAMED_FAULTS else ""
        raise PictureError(
            f"Some faces cannot be trained on. {' '.join(faults[:_NAMED_FAULTS])}{rest}"
        )


def _fault(file: Path) -> str | None:
    try:
        require_square(read_picture(file))
    except PictureError as error:
        return str(error)
    return None
