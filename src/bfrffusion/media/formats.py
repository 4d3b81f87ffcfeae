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
    ".jfif": "JPEG",
    ".jpe": "JPEG",
    ".jpeg": "JPEG",
    ".jpg": "JPEG",
    ".mpo": "JPEG",
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
}
"""Pillow's name for the format of each extension."""

FORMAT_NAMES = sorted(set(FORMATS.values()))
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
    ".vob": "vob",
    ".webm": "webm",
    ".wmv": "asf",
}
"""FFmpeg's name for the container of each extension."""

CAMERA_RAW = {".arw", ".cr2", ".cr3", ".crw", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2"}
# Photographs that cannot be read must fail aloud, not be passed over like sidecar files.
_UNREADABLE = {".jp2", ".jxl", ".pcd", ".pgm", ".ppm", ".psd", *CAMERA_RAW}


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
