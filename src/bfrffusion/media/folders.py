"""Listing the pictures in a folder."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from bfrffusion.files import identity
from bfrffusion.media.formats import is_picture_name

# Hidden folders, and the thumbnails and bins of Synology, QNAP, macOS, Windows and Lightroom.
_LEFT_OUT = re.compile(
    r"\..*|@eaDir|@__thumb|[@#]recycle|__MACOSX|\$RECYCLE\.BIN|System Volume Information"
    r"|.*\.lrdata",
    re.IGNORECASE | re.DOTALL,
)


def pictures_in(
    folder: Path,
    skip: Path | None = None,
    wanted: Callable[[Path], object] = lambda path: is_picture_name(path.name),
) -> Iterator[Path]:
    """Every picture below `folder`, in a fixed order, except hidden ones and those below `skip`.

    A folder that cannot be listed is given too, so that reading it fails and names the cause.
    """
    unlisted: list[OSError] = []
    seen = {identity(folder), identity(skip) if skip else None}
    for parent, folders, names in os.walk(folder, onerror=unlisted.append, followlinks=True):
        for name in sorted(names):
            if not name.startswith(".") and wanted(Path(parent, name)):
                yield Path(parent, name)
        visible, folders[:] = sorted(name for name in folders if not _LEFT_OUT.fullmatch(name)), []
        for name in visible:
            if (key := identity(Path(parent, name))) not in seen:  # links can form a circle
                seen.add(key)
                folders.append(name)
    yield from (Path(error.filename) for error in unlisted)
