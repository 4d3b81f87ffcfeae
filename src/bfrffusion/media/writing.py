"""From a `Picture`, or several, to a file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bfrffusion.errors import DiskFullError, PictureError, is_disk_full
from bfrffusion.files import atomic
from bfrffusion.media.encoding import encode, fitted, lost_in
from bfrffusion.media.formats import ANIMATED, format_of
from bfrffusion.media.picture import Picture
from bfrffusion.media.tiff import write_tiff

_LONGEST_SIDE = {"AVIF": 32768, "GIF": 65535, "JPEG": 65500, "WEBP": 16383}


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`atomic`, with a failure to write as a sentence."""
    try:
        with atomic(path) as partial:
            yield partial
    except (OSError, ValueError) as error:
        kind = DiskFullError if is_disk_full(error) else PictureError
        cause = getattr(error, "strerror", None) or error
        raise kind(f"{path}: cannot be written ({cause}).") from error


def write_picture(picture: Picture, path: Path, format: str | None = None) -> None:
    """Write in `format`, or else in the one that the extension names."""
    format = format_of(f".{format}" if format else path.suffix)
    with writing(path) as partial:
        encode_picture(picture, partial, format)


def encode_picture(picture: Picture, path: Path, format: str) -> list[str]:
    """Gives what was lost. An unchanged picture is copied if its own file has that format."""
    if isinstance(picture.encoded, bytes) and picture.format == format:
        path.write_bytes(picture.encoded)
        return []
    return encode_frames([picture], path, format, animated=False)


def encode_frames(frames: Iterable[Picture], path: Path, format: str, animated: bool) -> list[str]:
    """Pages or an animation. Only a TIFF is written a page at a time. Gives what was lost."""
    lost: dict[str, None] = {}

    def checked() -> Iterator[Picture]:
        for number, frame in enumerate(frames):
            if number and format not in ("TIFF", *(ANIMATED if animated else ["HEIF"])):
                raise PictureError(
                    f"holds several pages or frames, which {format} would lose; use --format tif."
                )
            if max(frame.size) > (limit := _LONGEST_SIDE.get(format, 2**31)):
                raise PictureError(
                    f"{format} holds at most {limit} pixels a side, and the result has"
                    f" {max(frame.size)}; use --format png or a smaller --scale."
                )
            lost.update(dict.fromkeys(lost_in(format, frame)))
            yield frame

    if format == "TIFF":
        write_tiff((fitted(page, format) for page in checked()), path)
    else:
        path.write_bytes(encode(list(checked()), format))
    return list(lost)
