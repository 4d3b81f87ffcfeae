"""From a `Picture`, or several, to a file."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from bfrffusion.errors import DiskFullError, PictureError, is_disk_full
from bfrffusion.files import atomic
from bfrffusion.media.deep import write_deep_heif, write_deep_png
from bfrffusion.media.formats import ANIMATED, format_of
from bfrffusion.media.metadata_writing import blocks_lost_in, pillow_options
from bfrffusion.media.opening import heif_library
from bfrffusion.media.picture import Picture
from bfrffusion.media.profiles import to_srgb
from bfrffusion.media.tiff import write_tiff

_QUALITY: dict[str, dict[str, Any]] = {
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
    "HEIF": {"quality": 80},  # its scale is x265's, on which 80 is as fine as JPEG's 95
    "JPEG": {"quality": 95, "subsampling": "4:4:4"},
    "PNG": {"compress_level": 3},  # half the time of the default, for a few per cent in size
    "WEBP": {"lossless": True, "exact": True, "method": 1},
}
_DEEP_WRITERS: dict[str, Callable[..., None]] = {
    "HEIF": write_deep_heif,
    "PNG": write_deep_png,
}
_OPAQUE, _WITHOUT_PROFILE = ("BMP", "JPEG"), ("BMP", "GIF")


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
    if picture.encoded and picture.format == format:
        path.write_bytes(picture.encoded)
        return []
    if format == "TIFF":
        encode_frames([picture], path, format, animated=False)
    else:
        with path.open("w+b") as file:
            _encode(picture, file, format)
    return lost_in(format, picture)


def encode_frames(frames: Iterable[Picture], path: Path, format: str, animated: bool) -> None:
    """Pages as TIFF or HEIF, or an animation. Only a TIFF is written a page at a time."""
    if format == "TIFF":
        write_tiff((_fitted(page, format) for page in frames), path)
        return
    if format not in (ANIMATED if animated else ("HEIF",)):
        raise PictureError(f"holds several pages or frames, which {format} would lose.")
    pictures = [_fitted(frame, format) for frame in frames]
    images, options = [_as_image(picture, format) for picture in pictures], _QUALITY.get(format, {})
    if animated:
        options = options | _animation_options(pictures, format)
    else:
        for image, page in zip(images, pictures, strict=True):
            image.info.update(pillow_options(page.metadata, format), primary=page.metadata.is_cover)
    images[0].save(path, format, save_all=True, append_images=images[1:], **options)


def _animation_options(frames: list[Picture], format: str) -> dict[str, Any]:
    metadata, gif = frames[0].metadata, format == "GIF"
    options = pillow_options(metadata, format)
    cover = options["default_image"] = metadata.is_cover and format == "PNG"
    options["duration"] = [frame.metadata.milliseconds for frame in frames[cover:]]
    if metadata.plays != 1 or not gif:  # a GIF plays once only if it does not say
        options["loop"] = max(metadata.plays - gif, 0)
    if gif and any(frame.alpha is not None for frame in frames):
        options["disposal"] = 2  # or earlier frames would show through
    return options


def lost_in(format: str, picture: Picture) -> list[str]:
    """What the picture has and the format cannot hold, by name."""
    lost = blocks_lost_in(picture.metadata, format)
    if format in _OPAQUE and picture.alpha is not None and not picture.is_opaque():
        lost.append("transparency")
    if format not in (*_DEEP_WRITERS, "TIFF") and picture.pixels.dtype == np.uint16:
        lost.append("16-bit depth")
    return lost


def _encode(picture: Picture, file: IO[bytes], format: str) -> None:
    picture, quality = _fitted(picture, format), _QUALITY.get(format, {})
    if picture.pixels.dtype == np.uint16 and format in _DEEP_WRITERS:
        _DEEP_WRITERS[format](picture, file, **quality)
    else:
        options = pillow_options(picture.metadata, format)
        _as_image(picture, format).save(file, format, **options, **quality)


def _fitted(picture: Picture, format: str) -> Picture:
    if format == "HEIF":
        heif_library()
    # WebP has no grey, and few programs know 16-bit grey with alpha.
    if format == "WEBP" or (picture.pixels.dtype == np.uint16 and picture.alpha is not None):
        return picture.in_colour()
    return picture


def _as_image(picture: Picture, format: str) -> Image.Image:
    image = picture.to_pillow()
    alpha, mode = None, image.mode.removesuffix("A")
    if picture.alpha is not None:
        alpha = image.getchannel("A")
    if format in _WITHOUT_PROFILE and picture.metadata.icc_profile:
        image = to_srgb(image.convert(mode), picture.metadata.icc_profile).convert(mode)
        if alpha:
            image.putalpha(alpha)
    if alpha and format in _OPAQUE:
        return Image.composite(image.convert(mode), Image.new(mode, image.size, "white"), alpha)
    return image
