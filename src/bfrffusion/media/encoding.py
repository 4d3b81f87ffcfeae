"""From pictures to the bytes of a file, in every format but TIFF and PDF."""

import io
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from bfrffusion.media.avif import encode_deep_avif, with_colour
from bfrffusion.media.compression import Step, within_budget
from bfrffusion.media.deep import encode_deep_png, encode_heif
from bfrffusion.media.jpeg2000 import encode_jpeg2000
from bfrffusion.media.jpegxl import encode_jpegxl
from bfrffusion.media.libraries import has_codecs
from bfrffusion.media.metadata_writing import blocks_lost_in, pillow_options
from bfrffusion.media.motion import with_clip
from bfrffusion.media.picture import Picture, to_8_bits, to_floats, to_integers
from bfrffusion.media.pnm import encode_pnm
from bfrffusion.media.profiles import to_srgb
from bfrffusion.media.xmp import freshened

_OPAQUE, _WITHOUT_PROFILE = ("BMP", "JPEG", "PNM"), ("BMP", "GIF", "J2K", "PNM")
_SHALLOW = "BMP", "GIF", "JPEG", "WEBP"


def encode(pictures: Sequence[Picture], format: str) -> bytes:
    """One picture, a HEIF's several, or the frames of an animation."""
    pictures = [fitted(picture, format) for picture in pictures]
    still = within_budget(pictures, format, partial(_encode, format))
    return with_clip(still, pictures[0].metadata.clip)


def lost_in(format: str, picture: Picture) -> list[str]:
    """What the picture has and the format cannot hold, by name."""
    lost = blocks_lost_in(picture.metadata, format)
    if format in _OPAQUE and not picture.is_opaque():
        lost.append("transparency")
    if picture.bits > 8 and not _keeps_depth(format, picture):
        lost.append(f"{picture.bits}-bit depth")
    return lost


def _keeps_depth(format: str, picture: Picture) -> bool:
    if format in _WITHOUT_PROFILE and picture.metadata.icc_profile:  # Pillow converts in 8 bits
        return False
    return has_codecs() if format == "AVIF" else format not in _SHALLOW


def fitted(picture: Picture, format: str) -> Picture:
    """Changed to what the format holds, so that it still looks the same."""
    metadata = picture.metadata
    if metadata.clip and format != metadata.storage.format:
        picture = picture.noting({}, clip=b"", xmp=metadata.xmp and freshened(metadata.xmp))
    if picture.bits > 8 and not _keeps_depth(format, picture):
        alpha = None if picture.alpha is None else to_8_bits(picture.alpha)
        picture = replace(picture, pixels=to_8_bits(picture.pixels), alpha=alpha)
    # WebP has no grey, and neither OpenCV's PNG nor HEIF has deep grey with alpha.
    deep_with_alpha = picture.bits > 8 and picture.alpha is not None
    if format == "WEBP" or (format in ("HEIF", "PNG") and deep_with_alpha):
        picture = picture.in_colour()
    if format in _WITHOUT_PROFILE and (profile := metadata.icc_profile):
        image = Image.fromarray(picture.pixels)
        pixels = np.asarray(to_srgb(image, profile).convert(image.mode))
        picture = replace(picture, pixels=pixels).noting({}, icc_profile=None)
    if format in _OPAQUE and picture.alpha is not None:
        opacity = to_floats(picture.alpha)[(..., None) if picture.pixels.ndim == 3 else ...]
        on_white = to_integers(1 - opacity * to_floats(~picture.pixels), picture.pixels.dtype)
        picture = replace(picture, pixels=on_white, alpha=None)
    return picture


def _encode(format: str, pictures: Sequence[Picture], step: Step) -> bytes:
    first, *rest = pictures
    deep = first.bits > 8 and not rest
    match format:
        case "HEIF":
            return encode_heif(pictures, step)
        case "JP2" | "J2K":
            return encode_jpeg2000(first, step, format)
        case "JXL":
            return encode_jpegxl(first, step)
        case "PNM":
            return encode_pnm(first)
        case "PNG" if deep:
            return encode_deep_png(first, step)
        case "AVIF" if deep:
            return encode_deep_avif(first, step)
        case "AVIF":
            return with_colour(_by_pillow(format, pictures, step), first.metadata.cicp)
    return _by_pillow(format, pictures, step)


def _by_pillow(format: str, pictures: Sequence[Picture], step: Step) -> bytes:
    options, file = pillow_options(pictures[0].metadata, format) | step, io.BytesIO()
    colours = options.pop("colours", 0)
    images = [each.with_palette(colours) if colours else each.to_pillow() for each in pictures]
    if len(images) > 1:
        if colours and format == "PNG":  # whose frames cannot each have a palette
            images = [image.convert(pictures[0].to_pillow().mode) for image in images]
        options |= _animation_options(pictures, format) | {"append_images": images[1:]}
    elif format == "BMP" and colours == 2:
        images = [images[0].convert("L").convert("1")]
    images[0].save(file, format, **options)
    return file.getvalue()


def _animation_options(frames: Sequence[Picture], format: str) -> dict[str, Any]:
    metadata, gif = frames[0].metadata, format == "GIF"
    options: dict[str, Any] = {"save_all": True}
    cover = options["default_image"] = metadata.is_cover and format == "PNG"
    options["duration"] = [frame.metadata.milliseconds for frame in frames[cover:]]
    if metadata.plays != 1 or not gif:  # a GIF plays once only if it does not say
        options["loop"] = max(metadata.plays - gif, 0)
    if gif and any(frame.alpha is not None for frame in frames):
        options["disposal"] = 2  # or earlier frames would show through
    return options
