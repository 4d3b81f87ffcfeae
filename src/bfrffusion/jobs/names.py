"""Giving every input, and every side product, a name of its own in the output folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from bfrffusion.files import folded, sha256_of
from bfrffusion.jobs.ledger import LEDGER_FOLDER, Ledger
from bfrffusion.media.folders import pictures_in
from bfrffusion.media.formats import is_picture_name, is_video_name
from bfrffusion.media.kinds import kind_of

COMPARISONS, ORIGINAL_CROPS, RESTORED_CROPS = "compare", "faces/original", "faces/restored"
MASKS = "masks"
_NUMBERS = re.compile(r"(-\d+)+$")


class Task(NamedTuple):
    input: Path
    name: Path
    """The result's path within the output folder."""
    side_name: Path
    """What its side products are named after."""
    is_video: bool


class Names:
    """An input keeps the name that its earlier result has, whatever else comes or goes."""

    def __init__(
        self,
        inputs: Sequence[Path],
        folder: Path,
        suffix: str | None,
        written: Sequence[tuple[Path, str]] | None = None,
    ) -> None:
        """`suffix` replaces that of the pictures, or that of the videos, whichever it suits.

        `written` has earlier names with their inputs' hashes; by default, those of `restore`.
        """
        listed = list(_list_inputs(inputs, folder))
        paths, videos = [path for path, *_ in listed], [video for *_, video in listed]
        for_videos = is_video_name(f"a{suffix}")
        wishes = [
            _with_suffix(name, suffix) if suffix and video == for_videos else name
            for _, name, video in listed
        ]

        @cache
        def digest(number: int) -> str:
            try:
                return sha256_of(paths[number])
            except OSError:  # its task fails, and names the cause
                return ""

        written = Ledger(folder).names_and_inputs() if written is None else written
        names = _steady(wishes, written, digest)
        side_names = _steady([_with_suffix(n, ".png") for n in names], _side_names(written), digest)
        self.tasks = [Task(*row) for row in zip(paths, names, side_names, videos, strict=True)]
        self._results = set(map(folded, names))

    def subfolders(self) -> set[Path]:
        """Every one that results or side products may go to."""
        kinds = "", COMPARISONS, MASKS, ORIGINAL_CROPS, RESTORED_CROPS
        return {kind / task.name.parent for task in self.tasks for kind in kinds}

    def comparison(self, task: Task) -> Path:
        return self._clear_of_results(COMPARISONS / task.side_name)

    def mask(self, task: Task) -> Path:
        return self._clear_of_results(MASKS / task.side_name)

    def crops(self, task: Task, number: int) -> list[Path]:
        """Before and after, for the face of this number."""
        name = task.side_name.with_stem(f"{task.side_name.stem}-{number:02}")
        return [self._clear_of_results(kind / name) for kind in (ORIGINAL_CROPS, RESTORED_CROPS)]

    def _clear_of_results(self, name: Path) -> Path:
        while folded(name) in self._results:  # an input folder may have these subfolders too
            name = name.with_stem(f"{name.stem}_")
        return name


def _with_suffix(name: Path, suffix: str) -> Path:
    """The last part of "Christmas.1961" is no extension."""
    return name.with_suffix(suffix) if is_input_name(name.name) else Path(f"{name}{suffix}")


def _side_names(written: Iterable[tuple[Path, str]]) -> Iterator[tuple[Path, str]]:
    for name, source in written:
        if name.is_relative_to(COMPARISONS) or name.is_relative_to(MASKS):
            yield Path(*name.parts[1:]), source
        elif name.is_relative_to(RESTORED_CROPS) and (stem := name.stem.rpartition("-")[0]):
            yield name.relative_to(RESTORED_CROPS).with_stem(stem), source


def _family(name: Path) -> str:
    """The same for a name and for all its numbered forms."""
    return folded(name.parent / (_NUMBERS.sub("", name.stem) + name.suffix))


def _steady(
    wishes: Sequence[Path], written: Iterable[tuple[Path, str]], digest: Callable[[int], str]
) -> list[Path]:
    """`distinct`, given the names that were written before, each with its input's hash."""
    wished, earlier = Counter(map(folded, wishes)), defaultdict[tuple[str, str], list[Path]](list)
    # Hashing reads a whole file, so it is done only where a name may have been numbered.
    doubtful = {_family(wish) for wish in wishes if wished[folded(wish)] > 1}
    for name, source in sorted(written, key=lambda row: (len(row[0].stem), row[0])):
        earlier[_family(name), source].append(name)
        if folded(name) not in wished and _NUMBERS.search(name.stem):
            doubtful.add(_family(name))
    doubtful &= {family for family, _ in earlier}
    held, taken = dict[int, Path](), set[str]()
    for numbered in (False, True):  # of two files with the same contents, each keeps its own name
        for number, wish in enumerate(wishes):
            if number not in held and (family := _family(wish)) in doubtful:
                form = re.escape(folded(Path(wish.stem))) + r"-\d+" * numbered
                for name in earlier.get((family, digest(number)), []):
                    if re.fullmatch(form, folded(Path(name.stem))) and folded(name) not in taken:
                        held[number] = name if numbered else wish
                        taken.add(folded(name))
                        break
    return distinct(wishes, held, {folded(name) for names in earlier.values() for name in names})


def distinct(
    wishes: Sequence[Path], held: Mapping[int, Path] = {}, used: Collection[str] = ()
) -> list[Path]:
    """The first to wish for a name gets it; later ones get a number that is not wished or `used`.

    `held` has the names that some positions keep in any case.
    """
    avoided, taken = {*map(folded, wishes), *used}, set(map(folded, held.values()))
    numbers: dict[str, Iterator[int]] = {}
    names = []
    for position, wish in enumerate(wishes):
        name = held.get(position, wish)
        while position not in held and folded(name) in (taken if name == wish else avoided):
            number = next(numbers.setdefault(folded(wish), count(2)))
            name = wish.with_stem(f"{wish.stem}-{number}")
        names.append(name)
        avoided.add(folded(name))
        taken.add(folded(name))
    return names


def _list_inputs(inputs: Iterable[Path], output: Path) -> Iterator[tuple[Path, Path, bool]]:
    """Each file once, with its name below the input that it came from, and True for a video."""
    seen, kind = set(), cache(kind_of)
    for root in inputs:
        for path in _originals_in(root, output, kind) if root.is_dir() else [root]:
            if (place := str(path.absolute())) not in seen:
                seen.add(place)
                name = Path(path.name or "picture") if path == root else path.relative_to(root)
                yield path, name, kind(path) == "video"


def _originals_in(folder: Path, output: Path, wanted: Callable[[Path], object]) -> Iterator[Path]:
    """Without this command's output folder, and without the results in any earlier one's."""
    has_ledger = cache(lambda inner: (folder / inner / LEDGER_FOLDER).is_dir())
    for path in pictures_in(folder, output, wanted):
        name = path.relative_to(folder)
        outputs = filter(has_ledger, name.parents[:-1])
        if not any(Ledger(folder / inner).find(name.relative_to(inner)) for inner in outputs):
            yield path


def is_input_name(name: str) -> bool:
    return is_picture_name(name) or is_video_name(name)
