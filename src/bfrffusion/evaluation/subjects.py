"""The folders that are compared, checked before any work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bfrffusion.data.matching import match
from bfrffusion.errors import BfrffusionError, PictureError, list_some
from bfrffusion.media.opening import stored_size
from bfrffusion.media.reading import is_square

SizeOf = Callable[[Path], tuple[int, int]]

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
    are_square: bool


def find_subjects(
    restored: Sequence[Path], damaged: Path | None, reference: Path | None
) -> Subjects:
    short = [folder.absolute().name for folder in restored]
    distinct = len({INPUT, *short}) > len(short)
    methods = short if distinct else [str(folder) for folder in restored]
    folders = [damaged, *restored] if damaged else list(restored)
    files = match([*folders, reference] if reference else folders)
    are_square = all(is_square(size) for size in checked_sizes(files, paired=bool(reference)))
    methods = [INPUT] * bool(damaged) + methods
    return Subjects(methods, folders, bool(damaged), reference, files, are_square)


def checked_sizes(
    files: Mapping[str, Sequence[Path]], paired: bool, size_of: SizeOf = stored_size
) -> set[tuple[int, int]]:
    """Every size that occurs. If `paired`, each picture must have one size in all its files."""
    found, faults = set[tuple[int, int]](), list[str]()
    for group in files.values():
        try:
            found.update(sizes := [size_of(file) for file in group])
        except PictureError as error:
            faults.append(str(error).removesuffix("."))
            continue
        # A header's size is the one before any turn that its orientation asks for.
        if paired and min(sizes[-1]) < _SMALLEST_SIDE:
            faults.append(f"{group[-1]} is under {_SMALLEST_SIDE} px")
        elif paired and len({frozenset(size) for size in sizes}) > 1:
            faults.append(describe_sizes(group, sizes))
    if faults:
        raise BfrffusionError(f"Some pictures cannot be compared: {list_some(faults, '; ')}.")
    return found


def describe_sizes(files: Sequence[Path], sizes: Sequence[tuple[int, int]]) -> str:
    """Those that differ from the last, which is the reference."""
    odd = [index for index, size in enumerate(sizes) if size != sizes[-1]]
    named = [f"{files[n]} is {sizes[n][0]} x {sizes[n][1]}" for n in (*odd, -1)]
    return f"{', '.join(named[:-1])} but {named[-1]}"
