"""JPEG 2000: a JP2 file with its metadata in boxes, or a bare J2K codestream."""

import struct

import numpy as np
from PIL import Image

from bfrffusion.media.boxes import box, boxes_in, find_box
from bfrffusion.media.compression import Step
from bfrffusion.media.decoding import from_pillow, require_unsigned, stand_in
from bfrffusion.media.frames import Frame
from bfrffusion.media.libraries import codecs_library
from bfrffusion.media.metadata import IPTC_RESOURCE, Storage
from bfrffusion.media.metadata_writing import pillow_options
from bfrffusion.media.picture import Picture, narrowed, to_8_bits, unpremultiplied, widened

# The identifiers that Photoshop and ExifTool give to their boxes.
_EXIF = b"JpgTiffExif->JP2"
_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_IPTC = bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38")
_RESOLUTION = struct.Struct(">HHHHbb")  # per metre, down and across: fractions, then powers of 10
_CMYK, _PREMULTIPLIED = 5, 2


def jpeg2000_frames(data: bytes) -> list[Frame]:
    codecs = codecs_library()
    info = codecs.jpeg2k_info(data)
    require_unsigned(info["dtype"])

    def decode() -> Picture:
        boxed = data if data[4:8] == b"jP  " else b""
        header = find_box(boxed, b"jp2h")
        uuids = (each.body for each in boxes_in(boxed) if each.kind == b"uuid")
        blocks = {bytes(body[:16]): bytes(body[16:]) for body in uuids}
        palette = find_box(header, b"pclr")
        bits = palette[3] + 1 if palette else info["bitspersample"]
        channels = np.atleast_3d(widened(codecs.jpeg2k_decode(data, numthreads=0), 2**bits - 1))
        roles = [role for (role,) in struct.iter_unpack(">2xH2x", find_box(header, b"cdef")[2:])]
        image = stand_in(
            exif=blocks.get(_EXIF),
            xmp=blocks.get(_XMP),
            photoshop={IPTC_RESOURCE: blocks.get(_IPTC)},
            icc_profile=info["iccprofile"],
            dpi=_dpi(find_box(header, b"res ")),
        )
        unread = {"a further channel": channels.shape[2] > 4}
        channels = channels[..., :4]
        if inks := info["colorspace"] == _CMYK:
            unread["16-bit depth"], bits = bits > 8, 8
            real = Image.frombytes("CMYK", channels.shape[1::-1], to_8_bits(channels).tobytes())
            real.info, image = image.info, real
        elif _PREMULTIPLIED in roles:
            channels = unpremultiplied(channels)
        picture = from_pillow(image, None if inks else channels)
        return picture.noting(unread, storage=Storage(bits=bits))

    return [Frame(info["shape"][1::-1], decode)]


def _dpi(resolutions: memoryview) -> tuple[float, float] | None:
    """The one that is meant for display, or else the scanner's."""
    found = find_box(resolutions, b"resd") or find_box(resolutions, b"resc")
    if len(found) != _RESOLUTION.size:
        return None
    down, per_down, across, per_across, *powers = _RESOLUTION.unpack(found)
    down, across = down * 10 ** powers[0], across * 10 ** powers[1]
    return per_down and per_across and (0.0254 * across / per_across, 0.0254 * down / per_down)


def encode_jpeg2000(picture: Picture, step: Step, format: str = "JP2") -> bytes:
    metadata, bits = picture.metadata, picture.bits
    data = codecs_library().jpeg2k_encode(
        narrowed(picture.channels(), bits),
        bitspersample=bits,
        codecformat=format,
        extrasample=None if picture.alpha is None else "unassalpha",
        iccprofile=metadata.icc_profile if format == "JP2" else None,
        numthreads=0,
        **step,
    )
    if format == "J2K":
        return bytes(data)
    blocks = {_EXIF: pillow_options(metadata, format)["exif"][6:], _XMP: metadata.xmp}
    added = [box(b"uuid", k, body) for k, body in (blocks | {_IPTC: metadata.iptc}).items() if body]
    signature, ftyp, header, codestream = boxes_in(data)
    resolution = b""
    if metadata.dpi:
        across, down = (min(round(dpi), 65535) for dpi in metadata.dpi)
        resolution = box(b"res ", box(b"resc", _RESOLUTION.pack(down, 254, across, 254, 4, 4)))
    start = [box(*signature[:2]), box(*ftyp[:2]), box(b"jp2h", header.body, resolution)]
    return b"".join([*start, *added, box(*codestream[:2])])
