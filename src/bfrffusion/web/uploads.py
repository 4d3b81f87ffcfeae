"""From an uploaded file to a picture. The file is deleted as soon as it has been read."""

import math
import re
import uuid
from collections.abc import AsyncIterable, Callable
from dataclasses import replace
from pathlib import Path

from anyio import CapacityLimiter, to_thread

from bfrffusion.errors import INSTALL_ADVICE, PictureError, why_not_restored
from bfrffusion.media.formats import is_picture_name
from bfrffusion.media.opening import stored_size
from bfrffusion.media.picture import Picture
from bfrffusion.media.reading import read_picture


def file_name(sent: str) -> str:
    """Without folders, so that it cannot lead out of an archive, and without control codes."""
    name = re.sub(r"[\x00-\x1f\x7f\u202a-\u202e\u2066-\u2069]", "", re.split(r"[/\\]", sent)[-1])
    return name if name.strip(". ") else "photo"


class Uploads:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._one_at_a_time = CapacityLimiter(1)  # a small file can hold a huge picture

    async def read(
        self, body: AsyncIterable[bytes], name: str, require_room: Callable[[int], None]
    ) -> Picture:
        """`require_room` is called with about the bytes needed, before anything is decoded."""
        # Only its extension tells some raw files from a TIFF.
        path = self._folder / (uuid.uuid4().hex + Path(name).suffix * is_picture_name(name))
        try:
            with path.open("xb") as file:
                async for chunk in body:
                    file.write(chunk)
            return await to_thread.run_sync(_read, path, require_room, limiter=self._one_at_a_time)
        except PictureError as error:
            cause = why_not_restored(error, path)
            raise PictureError(cause.partition(INSTALL_ADVICE)[0]) from None
        finally:
            path.unlink(missing_ok=True)


def _read(path: Path, require_room: Callable[[int], None]) -> Picture:
    require_room(math.prod(stored_size(path)))
    return replace(read_picture(path, keep_encoded=True), file=None)
