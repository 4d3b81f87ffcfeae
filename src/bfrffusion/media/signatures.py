"""Telling a file's format from its first bytes, and naming the kinds that cannot be read."""

import re
from pathlib import Path

from bfrffusion.errors import PictureError
from bfrffusion.media.formats import CAMERA_RAW

START = 4096
_READABLE = {
    "AVIF": rb"....ftyp(....){0,8}?avi[fs]",
    "BMP": rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "HEIF": rb"....ftyp(....){0,8}?he(ic|ix|im|is|vc|vx)",
    "J2K": rb"\xff\x4f\xff\x51",
    "JP2": rb"\0\0\0\x0cjP  ",
    "JPEG": rb"\xff\xd8\xff",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "PDF": rb"(\xef\xbb\xbf)?\s*%PDF-",
    "PNG": rb"\x89PNG",
    "PNM": rb"P[1-6]\s+[#\d]",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF....WEBP",
}
_RAW = "a camera's raw file"
# These are tried first, since some also begin like a format that can be read.
_UNREADABLE = {
    _RAW: rb"II\*\0....CR\x02|....ftypcrx |.{6}HEAPCCDR|FUJIFILMCCD|IIR[OS]|MMOR|IIU\0|FOVb|\0MRM",
    "a layered JPEG 2000 document (JPM)": rb"\0\0\0\x0cjP  .{8}ftypjpm ",
    "a JPEG-LS picture": rb"\xff\xd8\xff\xf7",
    "a Photoshop document": rb"8BPS",
    "a Kodak Photo CD picture": rb"PCD_OPA|.{2048}PCD_IPI",
    "a GIMP document": rb"gimp xcf",
    "a Paint Shop Pro document": rb"Paint Shop Pro Image",
    "a Krita or OpenRaster document": rb"PK.{28}mimetype(application/x-krita|image/openraster)",
    "a JPEG XR picture": rb"II\xbc",
    "a DjVu document": rb"AT&TFORM",
    "a PostScript file": rb"%!PS|\xc5\xd0\xd3\xc6",
    "an SVG drawing": rb"\s*(<[?!][^>]*>\s*)*<svg",
    "a Windows metafile": rb"\xd7\xcd\xc6\x9a|\x01\0\0\0.{36} EMF",
    "a Macintosh PICT picture": rb"(.{512})?.{10}\0\x11\x02\xff\x0c\0",
    "an OpenEXR picture": rb"v/1\x01",
    "a Radiance HDR picture": rb"#\?(RADIANCE|RGBE)",
    "a PAM or PFM picture": rb"P[7Ff]\n",
    "a PCX picture": rb"\x0a[\0\x02-\x05]\x01[\x01\x02\x04\x08]",
    "a Targa picture": rb".(\0[\x02\x03\x0a\x0b]\0{5}|\x01[\x01\x09].{5}).{8}[\x08\x10\x18\x20]",
    "a Windows icon": rb"\0\0\x01\0[\x01-\x20]\0",
    "a QOI picture": rb"qoif",
    "a BPG picture": rb"BPG\xfb",
    "a DDS texture": rb"DDS \x7c",
    "an SGI or Sun picture": rb"\x01\xda[\0\x01][\x01\x02]|\x59\xa6\x6a\x95",
    "an Amiga IFF picture": rb"FORM....(ILBM|PBM )",
    "a FITS picture": rb"SIMPLE  =",
    "a DICOM picture": rb".{128}DICM",
}
_NO_PICTURES = {
    "a HEIF picture with an unusual codec; export it as TIFF first": rb"....ftypm[is]f1",
    "a video; pass it to `bfrffusion restore`": rb"....ftyp|RIFF....AVI |\x1aE\xdf\xa3",
    "a web page, not a picture; download the picture again": rb"(?i)\s*<(!doctype )?html",
    "an archive, not a picture; unpack it first": rb"PK\x03\x04|Rar!|7z\xbc\xaf|\x1f\x8b",
    "a Git LFS pointer, not a picture; run `git lfs pull`": rb"version https://git-lfs",
    "macOS's notes on a file, not a picture; pass the one without '._'": rb"\0\x05\x16\x07",
}


def unreadable(kind: str) -> PictureError:
    return PictureError(f"{kind}, which cannot be restored; export it as TIFF or PNG first.")


def camera_raw() -> PictureError:
    return unreadable(_RAW)


def is_picture(start: bytes) -> bool:
    """Those that cannot be restored count too, so that they fail aloud."""
    return bool(_first_match(_READABLE | _UNREADABLE, start))


def format_in(path: Path) -> str:
    """The format that a file holds, whatever its name. Raises PictureError if there is none."""
    with path.open("rb") as file:
        start = file.read(START)
    if not start:
        raise PictureError("the file is empty.")
    format = _first_match(_READABLE, start)
    if kind := _first_match(_UNREADABLE, start):
        raise unreadable(kind)
    # Many raw files are TIFFs whose first page is only a preview.
    if format in ("TIFF", None) and path.suffix.lower() in CAMERA_RAW:
        raise camera_raw()
    if format:
        return format
    if cause := _first_match(_NO_PICTURES, start):
        raise PictureError(f"{cause}.")
    raise PictureError(
        f"not a picture in a known format ({', '.join(_READABLE)});"
        " if another program opens it, export it from there as TIFF."
    )


def _first_match(patterns: dict[str, bytes], start: bytes) -> str | None:
    return next((name for name, each in patterns.items() if re.match(each, start, re.S)), None)
