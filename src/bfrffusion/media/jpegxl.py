"""JPEG XL. imagecodecs has the pixels, and the metadata lies in boxes beside them."""

from PIL.ExifTags import Base

from bfrffusion.media.boxes import box, boxes_in
from bfrffusion.media.compression import Step
from bfrffusion.media.decoding import from_pillow, require_unsigned, stand_in
from bfrffusion.media.frames import Frame
from bfrffusion.media.libraries import codecs_library
from bfrffusion.media.metadata import SRGB_CODES, Storage
from bfrffusion.media.metadata_writing import pillow_options
from bfrffusion.media.picture import Picture, narrowed, widened
from bfrffusion.media.signatures import unreadable

_PRIMARIES = {1: 1, 9: 9, 12: 11}  # JPEG XL's codes for those of H.273, with D65 as white
_TRANSFERS = {1, 8, 13, 16, 17, 18}  # both have the same codes for these
_LINEAR, _SRGB, _D65, _GREY, _ALPHA, _BLACK = 8, 13, 1, 1, 0, 4


def jpegxl_frames(data: bytes) -> list[Frame]:
    codecs = codecs_library()
    info = codecs.jpegxl_info(data, keeporientation=True)
    if info["frames"] > 1:
        raise unreadable("an animated JPEG XL")
    if _BLACK in info["extrachannels"]:
        raise unreadable("a CMYK JPEG XL")
    require_unsigned(info["dtype"])
    # This is how libjxl gives a lossy picture whose profile it cannot convert to.
    curve = {"transfer": _SRGB} if info["xyb"] and info["transfer"] == _LINEAR else {}
    info = codecs.jpegxl_info(data, keeporientation=True, **curve)

    def decode() -> Picture:
        channels = codecs.jpegxl_decode(data, keeporientation=True, numthreads=0, **curve)
        channels, extra = channels.reshape(*info["shape"][:2], -1), info["extrachannels"]
        kept = list(range(channels.shape[2] - len(extra)))
        kept += [len(kept) + extra.index(_ALPHA)] if _ALPHA in extra else []
        blocks, bits = _blocks(data), info["bitspersample"]
        exif = blocks.get(b"Exif", b"")
        primaries = {theirs: ours for ours, theirs in _PRIMARIES.items()}.get(
            info["primaries"] if info["colorspace"] != _GREY else 1
        )
        coded = primaries and info["whitepoint"] == _D65 and info["transfer"] in _TRANSFERS
        cicp = (primaries, int(info["transfer"])) if coded else None
        image = stand_in(
            exif=exif[4 + int.from_bytes(exif[:4]) :],
            xmp=blocks.get(b"xml "),
            icc_profile=None if cicp == SRGB_CODES else info["iccprofile"],
            cicp=cicp,
        )
        image.getexif()[Base.Orientation] = info["orientation"]  # which overrules EXIF's
        picture = from_pillow(image, widened(channels[..., kept], 2**bits - 1))
        unread = {
            "a further channel": len(kept) < channels.shape[2],
            "its HDR map": b"jhgm" in blocks,
            "colours outside sRGB": curve and primaries == 1,
        }
        return picture.noting(unread, storage=Storage(bits=bits))

    return [Frame(info["shape"][1::-1], decode)]


def _blocks(data: bytes) -> dict[bytes, bytes]:
    blocks = {}
    for kind, body, _ in boxes_in(data) if data[4:8] == b"JXL " else ():
        if kind == b"brob":  # another box, compressed
            blocks[bytes(body[:4])] = bytes(codecs_library().brotli_decode(body[4:]))
        elif kind not in (b"jxlc", b"jxlp"):
            blocks[kind] = bytes(body)
    return blocks


def encode_jpegxl(picture: Picture, step: Step) -> bytes:
    metadata, bits = picture.metadata, picture.bits
    primaries, transfer = metadata.cicp or (None, None)
    colour: Step = {"iccprofile": metadata.icc_profile}
    if primaries in _PRIMARIES and transfer in _TRANSFERS:
        colour = {"primaries": _PRIMARIES[primaries], "transfer": transfer}
    data = codecs_library().jpegxl_encode(
        narrowed(picture.channels(), bits),
        bitspersample=bits,
        usecontainer=True,
        numthreads=0,
        **colour,
        **step,
    )
    blocks = box(b"Exif", bytes(4), pillow_options(metadata, "JXL")["exif"][6:])
    blocks += box(b"xml ", metadata.xmp) if metadata.xmp else b""
    start = next(each.start for each in boxes_in(data) if each.kind in (b"jxlc", b"jxlp"))
    return bytes(data[:start] + blocks + data[start:])
