"""Folders of aligned faces, divided into those to train on and those to validate on."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bfrffusion.data.matching import match
from bfrffusion.errors import UsageError
from bfrffusion.media.folders import pictures_in

CLEAN_FOLDER, DAMAGED_FOLDER = "hq", "lq"


class Example(NamedTuple):
    target: Path
    """What the model should make."""
    given: Path | None = None
    """What it should make it from, unless that is derived from the target."""


@dataclass(frozen=True)
class Split:
    training: list[Example]
    held_out: list[Example]
    fingerprint: str
    """Changes with any file's name or size, but not when the folder moves."""


def split_folder(
    folder: Path, held_out: int, inputs: Path | None = None, skip: Path | None = None
) -> Split:
    """Hold out the same faces for every recipe and seed, so that runs can be compared."""
    if inputs is None and _holds_pairs(folder):
        folder, inputs = folder / CLEAN_FOLDER, folder / DAMAGED_FOLDER
    if inputs is None:
        examples = [Example(file) for file in _clean_faces(folder, skip)]
    else:
        examples = [Example(*files) for files in match([folder, inputs], skip).values()]
    if len(examples) <= held_out:
        raise UsageError(
            f"{folder} has {len(examples)} pictures, but training needs more than"
            f" the {held_out} that validation_faces holds out."
        )
    digest = hashlib.sha256()
    for example in examples:
        sizes = [file.stat().st_size for file in example if file and file.exists()]
        digest.update(os.fsencode(f"{example.target.relative_to(folder).as_posix()} {sizes}\n"))
    shuffled = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))]
    return Split(shuffled[held_out:], shuffled[:held_out], digest.hexdigest())


def _holds_pairs(folder: Path) -> bool:
    return (folder / CLEAN_FOLDER).is_dir() and (folder / DAMAGED_FOLDER).is_dir()


def _clean_faces(folder: Path, skip: Path | None) -> list[Path]:
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder.")
    files = list(pictures_in(folder, skip))
    inner = {folder / parent for file in files for parent in file.relative_to(folder).parents}
    # Damaged faces would be learnt as clean ones, and a test split along with the rest.
    if sets := sorted(str(parent) for parent in inner if _holds_pairs(parent)):
        raise UsageError(
            f"{folder} has sets of pairs inside it ({', '.join(sets)});"
            " pass the one folder that is meant for training."
        )
    return files
