"""Finding the same picture in several folders."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from bfrffusion.data.generated_folders import own_pictures
from bfrffusion.errors import BfrffusionError, UsageError, list_some


def name_of(relative_path: str | Path) -> str:
    """What a picture is known by: its path within its folder, without the extension."""
    # macOS and Linux spell one accented name with different code points.
    return unicodedata.normalize("NFC", Path(relative_path).with_suffix("").as_posix())


def by_name(folder: Path, skip: Path | None = None) -> dict[str, Path]:
    """The pictures below `folder`, of which there must be some, and one for each name."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder.")
    found = defaultdict(list)
    for file in own_pictures(folder, skip):
        found[name_of(file.relative_to(folder))].append(file)
    if not found:
        raise UsageError(f"{folder} has no pictures.")
    if twins := [file for files in found.values() if len(files) > 1 for file in files]:
        raise BfrffusionError(
            f"Pictures are matched by name without the extension, and these share one:"
            f" {list_some(twins)}."
        )
    return {name: files[0] for name, files in found.items()}


def match(folders: Sequence[Path], skip: Path | None = None) -> dict[str, tuple[Path, ...]]:
    """For each name, its file in every folder. Each folder must have the first one's names."""
    first, *others = listings = [by_name(folder, skip) for folder in folders]
    faults = []
    for folder, other in zip(folders[1:], others, strict=True):
        for lacking, has, lacks in ((folder, first, other), (folders[0], other, first)):
            if alone := [file for name, file in has.items() if name not in lacks]:
                faults.append(f"{lacking} has no match for {list_some(alone)}.")
    if faults:
        raise BfrffusionError(" ".join(faults))
    return {name: tuple(listing[name] for listing in listings) for name in first}
