"""The folders that are compared, checked before any work."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bfrffusion.data.matching import match
from bfrffusion.errors import BfrffusionError, PictureError, list_some
from bfrffusion.media.opening import stored_size

INPUT = "Input"
_SMALLEST_SIDE = 16  # VGG halves a picture four times


@dataclass(frozen=True)
class Subjects:
    methods: list[str]
    """A name for each folder. The damaged input, if there is one, comes first."""
    folders: list[Path]
    has_input: bool
    reference: Path | None
    files: dict[str, tuple[Path, ...]]
    """For each picture's name, its file in every folder, and last in the reference if any."""


def find_subjects(
    restored: Sequence[Path], damaged: Path | None, reference: Path | None
) -> Subjects:
    short = [folder.absolute().name for folder in restored]
    distinct = len({INPUT, *short}) > len(short)
    methods = short if distinct else [str(folder) for folder in restored]
    folders = [damaged, *restored] if damaged else list(restored)
    files = match([*folders, reference] if reference else folders)
    faults = (_fault(group, paired=bool(reference)) for group in files.values())
    if found := list(filter(None, faults)):
        raise BfrffusionError(f"Some pictures cannot be compared: {list_some(found, '; ')}.")
    return Subjects([INPUT] * bool(damaged) + methods, folders, bool(damaged), reference, files)


def _fault(files: Sequence[Path], paired: bool) -> str | None:
    try:
        sizes = [stored_size(file) for file in files]
    except PictureError as error:
        return str(error).removesuffix(".")
    if paired and min(sizes[-1]) < _SMALLEST_SIDE:
        return f"{files[-1]} is under {_SMALLEST_SIDE} px"
    # A header's size is the one before any turn that its orientation asks for.
    differ = paired and len({frozenset(size) for size in sizes}) > 1
    return describe_sizes(files, sizes) if differ else None


def describe_sizes(files: Sequence[Path], sizes: Sequence[tuple[int, int]]) -> str:
    """Those that differ from the last, which is the reference."""
    odd = [index for index, size in enumerate(sizes) if size != sizes[-1]]
    named = [f"{files[n]} is {sizes[n][0]} x {sizes[n][1]}" for n in (*odd, -1)]
    return f"{', '.join(named[:-1])} but {named[-1]}"
