"""The formats that can be read and written."""

from pathlib import Path

from bfrffusion.errors import UsageError

FORMATS = {
    ".avif": "AVIF",
    ".bmp": "BMP",
    ".gif": "GIF",
    ".heic": "HEIF",
    ".heif": "HEIF",
    ".hif": "HEIF",
    ".j2c": "J2K",
    ".j2k": "J2K",
    ".jfif": "JPEG",
    ".jp2": "JP2",
    ".jpe": "JPEG",
    ".jpeg": "JPEG",
    ".jpf": "JP2",
    ".jpg": "JPEG",
    ".jpx": "JP2",
    ".jxl": "JXL",
    ".mpo": "JPEG",
    ".pbm": "PNM",
    ".pgm": "PNM",
    ".png": "PNG",
    ".pnm": "PNM",
    ".ppm": "PNM",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
"""The format of each extension, by Pillow's name where Pillow writes it. A PDF is no picture."""

ANIMATED = "AVIF", "GIF", "PNG", "WEBP"

VIDEO_FORMATS = {
    ".3g2": "3g2",
    ".3gp": "3gp",
    ".avi": "avi",
    ".dv": "dv",
    ".flv": "flv",
    ".m2ts": "mpegts",
    ".m4v": "mp4",
    ".mkv": "matroska",
    ".mod": "vob",
    ".mov": "mov",
    ".mp4": "mp4",
    ".mpeg": "mpeg",
    ".mpg": "mpeg",
    ".mts": "mpegts",
    ".ts": "mpegts",
    ".vob": "vob",
    ".webm": "webm",
    ".wmv": "asf",
}
"""FFmpeg's name for the container of each extension."""

CAMERA_RAW = {".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2"}
CAMERA_RAW |= {".3fr", ".dcr", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw", ".nrw", ".rwl"}
CAMERA_RAW |= {".sr2", ".srf", ".srw", ".x3f"}
# Photographs that cannot be read must fail aloud, not be passed over like sidecar files.
_UNREADABLE = {".jxr", ".pcd", ".pct", ".pcx", ".psb", ".psd", ".tga", ".xcf", *CAMERA_RAW}


def is_picture_name(name: str) -> bool:
    suffix = Path(name).suffix.lower()
    return suffix in FORMATS or suffix in _UNREADABLE


def is_video_name(name: str) -> bool:
    return Path(name).suffix.lower() in VIDEO_FORMATS


def format_of(suffix: str) -> str:
    """The format that an extension such as ".JPG" stands for."""
    if suffix.lower() not in FORMATS:
        raise UsageError(f"'{suffix}' is no picture format; choose from {', '.join(FORMATS)}.")
    return FORMATS[suffix.lower()]
