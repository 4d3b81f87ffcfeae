"""Folders of aligned faces, divided into those to train on and those to validate on."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bfrffusion.data.generated_folders import own_pictures
from bfrffusion.data.matching import match
from bfrffusion.errors import UsageError, list_some

CLEAN_FOLDER, DAMAGED_FOLDER = "hq", "lq"


class Example(NamedTuple):
    target: Path
    """What the model should make."""
    input: Path | None = None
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
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder.")
    if inputs is None:
        folder, inputs = halves_of(folder) or (folder, None)
    if inputs is None:
        examples = [Example(file) for file in _clean_faces(folder, skip)]
    else:
        examples = [Example(*files) for files in match([folder, inputs], skip).values()]
    return _split(folder, examples, held_out)


def split_labelled(folder: Path, held_out: int, skip: Path | None = None) -> Split:
    """The same for photographs that each have their labels in a JSON file of the same name."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder.")
    examples = [Example(file.with_suffix(".json"), file) for file in own_pictures(folder, skip)]
    if bare := [example.input for example in examples if not example.target.is_file()]:
        raise UsageError(f"These pictures have no .json file of labels: {list_some(bare)}.")
    return _split(folder, examples, held_out)


def _split(folder: Path, examples: list[Example], held_out: int) -> Split:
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


def repeated(examples: Sequence[Example], repeats: Mapping[str, int]) -> Sequence[Example]:
    """Each example as many times as the patterns that its file matches ask for."""
    for pattern, times in repeats.items():
        named = Path(pattern).parts  # `match` raises its own error on "" and "."
        matching = [each for each in examples if named and each.target.absolute().match(pattern)]
        if not matching:
            raise UsageError(f"repeats: no training file matches '{pattern}'.")
        examples = [*examples, *matching * (times - 1)]
    return examples


def halves_of(folder: Path) -> tuple[Path, Path] | None:
    """The clean and the damaged half of a set of pairs, under the names that the field uses."""
    inner = {path.name.casefold(): path for path in folder.glob("*/")}
    clean, damaged = inner.get(CLEAN_FOLDER) or inner.get("gt"), inner.get(DAMAGED_FOLDER)
    return (clean, damaged) if clean and damaged else None


def _clean_faces(folder: Path, skip: Path | None) -> list[Path]:
    files = own_pictures(folder, skip)
    inner = {parent for file in files for parent in file.relative_to(folder).parents}
    # Damaged faces would be learnt as clean ones, and a test split along with the rest.
    if sets := sorted(str(folder / parent) for parent in inner if halves_of(folder / parent)):
        raise UsageError(
            f"{folder} has sets of pairs inside it ({list_some(sets)});"
            " pass the one folder that is meant for training."
        )
    return files
