"""Writing results for download, as `bfrffusion restore` writes them."""

import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO
from zipfile import ZipFile, ZipInfo

from bfrffusion.errors import PictureError, why_not_restored
from bfrffusion.jobs.names import distinct
from bfrffusion.jobs.report import losses
from bfrffusion.media.writing import encode_picture
from bfrffusion.web.photo import Photo

_ZIP_DATES = 315_619_200, 4_354_700_000  # the format knows only the years from 1980 to 2107


def write_photo(photo: Photo, file: IO[bytes], folder: Path) -> list[str]:
    """Gives the notices. `folder` is for temporary files."""
    data, notices = _encoded(photo, folder)
    file.write(data)
    return notices


def write_archive(photos: Sequence[Photo], file: IO[bytes], folder: Path) -> list[str]:
    """A ZIP, in which a name that several photos have is numbered. Gives the notices."""
    notices, names = [], distinct([Path(photo.name) for photo in photos])
    with ZipFile(file, "w") as archive:
        for photo, name in zip(photos, names, strict=True):
            date = time.localtime(min(max(photo.modified, _ZIP_DATES[0]), _ZIP_DATES[1]))
            try:
                data, said = _encoded(photo, folder)
                archive.writestr(ZipInfo(str(name), date[:6]), data)
                notices += said
            except PictureError as error:
                notices.append(f"Left out {error}")
    return notices


def _encoded(photo: Photo, folder: Path) -> tuple[bytes, list[str]]:
    if not (version := photo.version):
        raise PictureError(f"{photo.name}: it is not restored yet.")
    notices = (
        [] if photo.is_current else ["its last change is not finished, so it is saved as shown."]
    )
    assert photo.picture.format
    with TemporaryDirectory(dir=folder) as place:
        try:
            after = version.result.with_strengths(version.strengths(photo.edit)).after
            lost = encode_picture(after, path := Path(place, "result"), photo.picture.format)
        except Exception as error:  # such as a size that the format cannot hold
            raise PictureError(f"{photo.name}: {why_not_restored(error, photo.name)}") from error
        return path.read_bytes(), [f"{photo.name}: {notice}" for notice in notices + losses(lost)]
