"""One visitor's photos: restored once, and then shown or written at any strength."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bfrffusion.errors import PictureError, why_not_restored
from bfrffusion.jobs.names import distinct
from bfrffusion.media.metadata import Metadata
from bfrffusion.media.opening import stored_size
from bfrffusion.media.picture import Picture, zoomed
from bfrffusion.media.writing import write_picture
from bfrffusion.models.base import Progress
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.pipeline.result import Result

MOST_PHOTOS, MOST_PIXELS = 20, 200_000_000  # of one upload, all of which stay in memory
_PREVIEW_SIDE = 2000


class Views(NamedTuple):
    before: Path
    after: Path
    faces: list[Path]
    """Each face before and after, side by side."""


class Album:
    """Its files lie in a folder that nobody can guess, and go when the album does."""

    def __init__(self, parent: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.results: dict[str, Result] = {}
        self.notices: list[str] = []
        self._pixels = 0

    def restore(self, uploads: list[Path], restorer: Restorer, progress: Progress) -> None:
        """The uploads are deleted, whatever becomes of them."""
        names = map(str, distinct([Path(upload.name) for upload in uploads]))
        try:
            for done, (upload, name) in enumerate(zip(uploads, names, strict=True)):
                progress(done / len(uploads))
                try:
                    self._restore_one(upload, name, restorer)
                except Exception as error:  # such as running out of memory; the rest goes on
                    self.notices.append(f"{name}: {why_not_restored(error, upload)}")
        finally:
            for upload in uploads:
                upload.unlink(missing_ok=True)

    def views(self, name: str, strength: float) -> Views:
        result, folder = self.results[name].weakened(strength), self._emptied("views")
        pairs = [Picture(np.hstack([face.original, face.restored])) for face in result.faces]
        profile = Metadata(result.after.metadata.icc_profile)
        zoom = min(1, _PREVIEW_SIDE / max(result.after.size))
        size = zoomed(result.after.size, zoom)
        pictures = [result.before.resized(size), result.after.resized(size), *pairs]
        paths = [folder / f"{number}.jpg" for number in range(len(pictures))]
        for picture, path in zip(pictures, paths, strict=True):
            write_picture(Picture(picture.pixels, picture.alpha, profile), path)
        return Views(paths[0], paths[1], paths[2:])

    def downloads(self, strength: float) -> list[Path]:
        """Every result, under its own name, in its own format and with its metadata."""
        folder, paths = self._emptied("downloads"), []
        for name, result in self.results.items():
            paths.append(folder / name)
            result.weakened(strength).save(paths[-1], result.before.format)
        return paths

    def _restore_one(self, upload: Path, name: str, restorer: Restorer) -> None:
        width, height = stored_size(upload)
        if len(self.results) == MOST_PHOTOS or self._pixels + width * height > MOST_PIXELS:
            raise PictureError(
                f"past the limit of {MOST_PHOTOS} photos and {MOST_PIXELS // 10**6} megapixels"
                " at a time."
            )
        self._pixels += width * height
        self.results[name] = result = restorer.restore(upload)
        if not result.faces:
            self.notices.append(f"{name}: no face found, so it is unchanged.")

    def _emptied(self, kind: str) -> Path:
        """A new folder in place of the last, so that no browser shows a file from its cache."""
        for old in self.folder.glob(f"{kind}*"):
            shutil.rmtree(old, ignore_errors=True)
        return Path(tempfile.mkdtemp(prefix=kind, dir=self.folder))
