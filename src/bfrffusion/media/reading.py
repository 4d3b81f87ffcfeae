"""From a file, a Pillow image or an array to a `Picture`."""

import os
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from bfrffusion.errors import PictureError
from bfrffusion.media.decoding import from_array, from_pillow
from bfrffusion.media.formats import ANIMATED
from bfrffusion.media.frames import MOST_PIXELS, TOO_LARGE, Frame
from bfrffusion.media.opening import explaining_faults, opened
from bfrffusion.media.picture import Picture, resize

Source = str | os.PathLike[str] | Image.Image | np.ndarray


def read_picture(source: Source, keep_encoded: bool = False) -> Picture:
    """Decode and turn upright. Arrays are 8-bit or 16-bit grey, RGB or RGBA.

    With `keep_encoded`, a picture that is saved unchanged is its file again, byte for byte.
    """
    if isinstance(source, np.ndarray):
        return from_array(source)
    if isinstance(source, Image.Image):
        name = getattr(source, "filename", "")
        with explaining_faults(name):
            return replace(from_pillow(source), file=Path(name) if name else None)
    with opened(path := Path(source)) as (format, frames):
        if format == "PDF" or len(frames) > 1:
            held = "a PDF" if format == "PDF" else f"holds {len(frames)} pages or frames"
            raise PictureError(f"{held}, which only `bfrffusion restore` takes.")
        encoded = path.read_bytes() if keep_encoded else None
        return replace(_decoded(frames, 0, format, path), encoded=encoded)


def read_frames(path: Path) -> Generator[Picture]:
    """Each page, frame or photograph in a PDF, decoded when it is asked for."""
    with opened(path) as (format, frames):
        # These formats' writers hold every frame at once.
        if format in (*ANIMATED, "HEIF") and _pixels(frames) > MOST_PIXELS:
            raise PictureError(f"its frames together are {TOO_LARGE}")
        for number in range(len(frames)):
            yield _decoded(frames, number, format, path)


def read_face(path: Path, side: int) -> np.ndarray:
    """An aligned face as `(side, side, 3)` 8-bit RGB."""
    picture = read_picture(path)
    require_square(picture)
    return resize(picture.rgb(), (side, side))


def is_square(size: tuple[int, int]) -> bool:
    """Nearly enough to be taken for an aligned face."""
    return max(size) - min(size) <= 0.02 * max(size)


def require_square(picture: Picture) -> None:
    """Refuse as an aligned face what would have to be stretched to become one."""
    width, height = picture.size
    if not is_square(picture.size):
        name = f"{picture.file}: " if picture.file else ""
        raise PictureError(
            f"{name}an aligned face is square, but this picture is {width} x {height}."
        )


def _decoded(frames: list[Frame], number: int, format: str, path: Path) -> Picture:
    picture = frames[number].decode()
    storage = picture.metadata.storage
    if not storage.format:  # only in a TIFF or PDF has each picture a size of its own
        size = path.stat().st_size - len(picture.metadata.clip)
        storage = replace(storage, format=format, bytes_per_pixel=size / _pixels(frames))
    picture = picture.noting({}, storage=storage, is_document=frames[number].is_document)
    return replace(picture, file=path, format=format)


def _pixels(frames: list[Frame]) -> int:
    return sum(frame.size[0] * frame.size[1] for frame in frames)
