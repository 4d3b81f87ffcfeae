"""Every visitor's photos, which are held in memory and nowhere else."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from threading import Condition
from time import monotonic
from typing import Any

from bfrffusion.errors import BfrffusionError
from bfrffusion.web.edits import Settings
from bfrffusion.web.photo import Photo
from bfrffusion.web.views import Views

_ASLEEP = 120  # seconds


class NoRoomError(BfrffusionError):
    """A visitor, or the server, holds as much as it may."""


class NoSuchPhotoError(BfrffusionError):
    """Whether it was deleted or is someone else's is not told."""


@dataclass(frozen=True)
class Limits:
    upload_megabytes: int = 100
    idle_minutes: int = 60
    photos: int = 100
    """Of one visitor."""
    visitor_bytes: int = 2 * 10**9
    server_bytes: int = 4 * 10**9


@dataclass(eq=False)
class Album:
    """One visitor's photos."""

    defaults: Settings
    """What a new photo starts with."""
    photos: dict[str, Photo] = field(default_factory=dict)
    views: Views = field(default_factory=Views)
    seen: float = 0
    served: float = 0
    """When the worker last took one of its photos."""

    def photo(self, id: str) -> Photo:
        if id not in self.photos:
            raise NoSuchPhotoError("This photo is no longer on the server.")
        return self.photos[id]

    def remove(self, id: str) -> None:
        if photo := self.photos.pop(id, None):
            photo.stop()
            self.views = Views()

    def clear(self) -> None:
        for id in list(self.photos):
            self.remove(id)

    def memory(self) -> int:
        return sum(photo.memory() for photo in self.photos.values())

    def described(self) -> dict[str, Any]:
        photos = [photo.described() for photo in self.photos.values()]
        return {"photos": photos, "defaults": self.defaults.model_dump()}


class Albums:
    """Hold `changed` to use an album or a photo, and notify it when there may be new work."""

    def __init__(self, limits: Limits, defaults: Settings) -> None:
        self.limits, self.changed = limits, Condition()
        self._defaults, self._albums = defaults, dict[str, Album]()
        self._swept = monotonic()

    def __iter__(self) -> Iterator[Album]:
        return iter(self._albums.values())

    def of(self, token: str) -> Album:
        """A visitor who has added nothing gets an empty album, which is not kept."""
        album = self._albums.get(token) or Album(self._defaults)
        album.seen = monotonic()
        return album

    def add(self, token: str, photo: Photo) -> None:
        """A second time does nothing, since the page repeats what got no answer."""
        if photo.id not in (album := self.of(token)).photos:
            self.require_room(album, photo.memory(), photos=1)
            self._albums[token], album.photos[photo.id] = album, photo

    def delete(self, token: str) -> None:
        self.of(token).clear()
        self._albums.pop(token, None)

    def delete_idle(self) -> None:
        """Call it every few seconds. A longer gap is a computer's sleep, which does not count."""
        now = monotonic()
        if now - self._swept > _ASLEEP:
            for album in self:
                album.seen = min(now, album.seen + now - self._swept)
        self._swept, oldest = now, now - 60 * self.limits.idle_minutes
        for token in [token for token, album in self._albums.items() if album.seen < oldest]:
            self.delete(token)

    def require_room(self, album: Album, more_bytes: int, photos: int = 0) -> None:
        limits, advice = self.limits, "Download and remove some photos"
        if len(album.photos) + photos > limits.photos:
            raise NoRoomError(f"You can have {limits.photos} photos here at a time. {advice}.")
        if more_bytes <= 0:
            return
        if album.memory() + more_bytes > limits.visitor_bytes:
            raise NoRoomError(
                f"Your photos would take more than {limits.visitor_bytes / 10**9:g} GB of memory."
                f" {advice}, or choose a smaller size."
            )
        if sum(each.memory() for each in self) + more_bytes > limits.server_bytes:
            raise NoRoomError(f"The server is full. {advice}, or try again later.")
