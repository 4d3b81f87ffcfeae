"""Deciding where each result goes, so that no file is lost."""

import filecmp
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bfrffusion.errors import UsageError
from bfrffusion.files import check_output, identities
from bfrffusion.media.exif import is_restored
from bfrffusion.media.folders import pictures_in


@dataclass(frozen=True)
class Task:
    input: Path
    name: Path
    """The result's path within the output folder."""


class Outputs:
    """Gives every input, and every side product, a file of its own in the output folder."""

    def __init__(
        self, inputs: Sequence[Path], folder: Path, suffix: str | None, overwrite: bool
    ) -> None:
        self.folder, self._overwrite = folder, overwrite
        listed = list(_list_inputs(inputs, folder))
        self._inputs = identities(path for path, _ in listed)
        self._among_inputs = any(given.resolve() in folder.resolve().parents for given in inputs)
        wishes = [name.with_suffix(suffix) if suffix else name for _, name in listed]
        self._wished = {_folded(name) for name in wishes}
        self._given: set[str] = set()
        self.tasks = [
            Task(path, self._give(wish)) for (path, _), wish in zip(listed, wishes, strict=True)
        ]

    def side_product(self, name: Path) -> Path:
        """A writable path for a comparison or a crop."""
        return self.writable(self._give(name))

    def writable(self, name: Path, source: Path | None = None) -> Path:
        """The full path for `name`, unless writing there would destroy something."""
        path = self.folder / name
        check_output(path, self._overwrite, self._inputs)
        # An output folder inside an input folder is not listed, yet it may hold originals.
        foreign = self._among_inputs and path.exists() and not is_restored(path)
        if foreign and not (source and filecmp.cmp(source, path, shallow=False)):
            raise UsageError(f"{path} lies among the inputs and is no earlier result, so it stays.")
        return path

    def _give(self, wish: Path) -> Path:
        name, number = wish, 1
        while _folded(name) in self._given or (number > 1 and _folded(name) in self._wished):
            number += 1
            name = wish.with_stem(f"{wish.stem}-{number}")
        self._given.add(_folded(name))
        return name


def _folded(name: Path) -> str:
    """Names that are one file on Windows or macOS fold to the same string."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def _list_inputs(inputs: Iterable[Path], output: Path) -> Iterator[tuple[Path, Path]]:
    """Each picture once, with its name relative to the input that it came from."""
    seen = set()
    for given in inputs:
        for path in pictures_in(given, skip=output) if given.is_dir() else [given]:
            if (place := path.absolute()) not in seen:
                seen.add(place)
                yield (
                    path,
                    Path(path.name or "picture") if path == given else path.relative_to(given),
                )
