"""Giving every input, and every side product, a name of its own in the output folder."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from bfrffusion.jobs.ledger import LEDGER_FOLDER, Ledger
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.formats import is_picture_name, is_video_name

COMPARISONS, ORIGINAL_CROPS, RESTORED_CROPS = "compare", "faces/original", "faces/restored"


class Task(NamedTuple):
    input: Path
    name: Path
    """The result's path within the output folder."""
    side_name: Path
    """What its side products are named after."""


class Names:
    """Names depend on the list of inputs alone, so all processes and all runs agree on them."""

    def __init__(self, inputs: Sequence[Path], folder: Path, suffix: str | None) -> None:
        """`suffix` replaces that of the pictures, or that of the videos, whichever it suits."""
        listed = list(_list_inputs(inputs, folder))
        names = distinct([_with_suffix(name, suffix) for _, name in listed])
        side_names = distinct([name.with_suffix(".png") for name in names])
        self.tasks = [
            Task(path, *pair) for (path, _), *pair in zip(listed, names, side_names, strict=True)
        ]
        self._results = set(map(_folded, names))

    def subfolders(self) -> set[Path]:
        """Every one that results or side products may go to."""
        kinds = "", COMPARISONS, ORIGINAL_CROPS, RESTORED_CROPS
        return {kind / task.name.parent for task in self.tasks for kind in kinds}

    def comparison(self, task: Task) -> Path:
        return self._clear_of_results(COMPARISONS / task.side_name)

    def crops(self, task: Task, number: int) -> list[Path]:
        """Before and after, for the face of this number."""
        name = task.side_name.with_stem(f"{task.side_name.stem}-{number:02}")
        return [self._clear_of_results(kind / name) for kind in (ORIGINAL_CROPS, RESTORED_CROPS)]

    def _clear_of_results(self, name: Path) -> Path:
        while _folded(name) in self._results:  # an input folder may have these subfolders too
            name = name.with_stem(f"{name.stem}_")
        return name


def _with_suffix(name: Path, suffix: str | None) -> Path:
    suits = suffix and is_video_name(f"a{suffix}") == is_video_name(name.name)
    return name.with_suffix(suffix) if suffix and suits else name


def distinct(wishes: Sequence[Path]) -> list[Path]:
    """The first to wish for a name gets it; later ones get a number that nobody wishes for."""
    wished, taken, names = set(map(_folded, wishes)), set[str](), []
    numbers: dict[str, Iterator[int]] = {}
    for wish in wishes:
        name = wish
        while _folded(name) in taken or (name != wish and _folded(name) in wished):
            number = next(numbers.setdefault(_folded(wish), count(2)))
            name = wish.with_stem(f"{wish.stem}-{number}")
        taken.add(_folded(name))
        names.append(name)
    return names


def _folded(name: Path) -> str:
    """Names that are one file on Windows or macOS fold to the same string."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def _list_inputs(inputs: Iterable[Path], output: Path) -> Iterator[tuple[Path, Path]]:
    """Each file once, with its name relative to the input that it came from."""
    seen = set()
    for root in inputs:
        for path in _originals_in(root, output) if root.is_dir() else [root]:
            if (place := str(path.absolute())) not in seen:
                seen.add(place)
                name = Path(path.name or "picture") if path == root else path.relative_to(root)
                yield path, name


def _originals_in(folder: Path, output: Path) -> Iterator[Path]:
    """Without this command's output folder, and without the results in any earlier one's."""
    has_ledger = cache(lambda inner: (folder / inner / LEDGER_FOLDER).is_dir())
    for path in pictures_in(folder, output, is_input_name):
        name = path.relative_to(folder)
        outputs = filter(has_ledger, name.parents[:-1])
        if not any(Ledger(folder / inner).find(name.relative_to(inner)) for inner in outputs):
            yield path


def is_input_name(name: str) -> bool:
    return is_picture_name(name) or is_video_name(name)
