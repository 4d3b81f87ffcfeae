"""The one thread that restores, taking the visitors in turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from time import monotonic

from bfrffusion.errors import why_not_restored
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.web.albums import Album, Albums
from bfrffusion.web.catalogue import Catalogue
from bfrffusion.web.photo import Photo
from bfrffusion.web.restoring import next_version

_SWEEP = 10  # seconds between looks for idle albums


class _StoppedError(Exception):
    """The photo was stopped, removed or edited while it was being restored."""


class Worker:
    def __init__(self, albums: Albums, catalogue: Catalogue) -> None:
        self._albums, self._catalogue, self._is_closed = albums, catalogue, False

    @contextmanager
    def running(self) -> Iterator[None]:
        (thread := Thread(target=self._run)).start()
        try:
            yield
        finally:
            with self._albums.changed:
                self._is_closed = True
                for album in self._albums:
                    album.clear()
            self._wake()
            thread.join()

    def _run(self) -> None:
        while not self._is_closed:
            self._work_or_wait()  # a call of its own, so that no variable keeps a deleted photo

    def _wake(self) -> None:
        with self._albums.changed:
            self._albums.changed.notify_all()

    def _work_or_wait(self) -> None:
        with self._albums.changed:
            self._albums.delete_idle()
            if not (task := self._next()):
                self._albums.changed.wait(0 if self._is_closed else _SWEEP)
                return
            album, photo, restorer = task
            album.served, edit, last = monotonic(), photo.edit, photo.version
            photo.enter("working")

        def report(share: float) -> None:
            with self._albums.changed:
                self._albums.delete_idle()
                if photo.state != "working":
                    raise _StoppedError
                photo.progress = share

        try:
            version = next_version(restorer, photo.picture, edit, last, report)
            with self._albums.changed:
                report(1)
                photo.finish(version)
        except Exception as error:  # such as running out of memory; the other photos go on
            with self._albums.changed:
                if photo.state == "working":
                    photo.enter("failed", why_not_restored(error, photo.name))

    def _next(self) -> tuple[Album, Photo, Restorer] | None:
        """Someone is watching a photo that is being edited, so it goes before their new ones."""
        ready, failures = [], self._catalogue.take_failures()
        for album in self._albums:
            for photo in (each for each in album.photos.values() if each.state == "waiting"):
                if error := failures.get(photo.edit.model):
                    photo.enter("failed", why_not_restored(error, photo.name))
                elif restorer := self._catalogue.restorer(photo.edit, self._wake):
                    ready.append((album, photo, restorer))
                else:
                    photo.message = "Getting the model"
        return min(ready, key=lambda task: (task[0].served, not task[1].version), default=None)
