"""Reading the formats that Pillow opens, with the depth and colour codes that it passes over."""

import io
import re
from functools import partial

import cv2
import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin, UnidentifiedImageError

from bfrffusion.media.avif import depth_and_colour
from bfrffusion.media.boxes import find_box
from bfrffusion.media.decoding import from_pillow
from bfrffusion.media.deep import SWAP_RED_AND_BLUE
from bfrffusion.media.frames import Frame
from bfrffusion.media.libraries import codecs_library, has_codecs, heif_library
from bfrffusion.media.metadata import Storage
from bfrffusion.media.motion import clip_in
from bfrffusion.media.picture import Picture, widened
from bfrffusion.media.signatures import unreadable

_TWELVE_BIT_JPEG = re.compile(rb"\xff[\xc1-\xc3]\0[\x0b\x11][\x09-\x10]")


def pillow_frames(data: bytes, format: str) -> list[Frame]:
    if format == "HEIF":
        heif_library()
    try:
        image = Image.open(io.BytesIO(data), formats=[format])
    except UnidentifiedImageError as error:
        if format == "JPEG" and _TWELVE_BIT_JPEG.search(data):
            raise unreadable("a JPEG of more than 8 bits") from error
        raise EOFError(f"its {format} header cannot be read") from error
    # A phone's JPEG may carry a depth map or a preview, which is no picture in its own right.
    count, frames = 1 if format == "JPEG" else getattr(image, "n_frames", 1), []
    for number in range(count):
        if format == "HEIF":  # whose pictures differ in size
            image.seek(number)
        frames.append(Frame(image.size, partial(_decode, image, number, data, format)))
    return frames


def _decode(image: ImageFile.ImageFile, number: int, data: bytes, format: str) -> Picture:
    if number != image.tell():
        image.seek(number)
    info, channels, unread = image.info, None, {}
    info["clip"], bits = clip_in(data, format), info.get("bit_depth", 0)
    if format == "PNG":
        _, found, rest = data[: 2**16].partition(b"IDAT")[0].partition(b"\0\0\0\x04cICP")
        info["cicp"], info["cicp_chunk"] = (tuple(rest[:2]), rest[:4]) if found else (None, None)
        if number == 0 and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0].args):
            channels = _deep_png(data, 4 if image.has_transparency_data else 3)
    elif format == "HEIF":
        codes = info.get("nclx_profile")
        info["cicp"] = codes and (codes["color_primaries"], codes["transfer_characteristics"])
        if bits > 8:
            heif = heif_library().open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
            channels = np.array(heif[number])
    elif format == "AVIF":
        bits, info["cicp"] = depth_and_colour(data)
        moving = getattr(image, "is_animated", False)
        if bits > 8 and has_codecs() and not moving:
            channels = widened(codecs_library().avif_decode(data, numthreads=0), 2**bits - 1)
        advice = "" if moving else " (which the 'codecs' extra keeps)"
        unread[f"its {bits}-bit depth{advice}"] = bits > 8 and channels is None
        unread["its HDR map"] = b"tmap" in bytes(find_box(data, b"ftyp"))
    storage = storage_of(image, bits, lossy=format == "WEBP" and b"VP8L" not in data[: 2**16])
    return from_pillow(image, channels).noting(unread, storage=storage)


def storage_of(image: Image.Image, bits: int = 0, lossy: bool = False) -> Storage:
    indexed = image.mode in ("1", "P") or image.format == "GIF"
    return Storage(
        bits=bits,
        colours=len(image.getcolors(2**16) or ()) if indexed else 0,
        lossy=lossy,
        subsampled=JpegImagePlugin.get_sampling(image) != 0,
    )


def _deep_png(data: bytes, count: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise EOFError("its 16-bit pixels cannot be decoded")
    return pixels[..., SWAP_RED_AND_BLUE[:count]]
