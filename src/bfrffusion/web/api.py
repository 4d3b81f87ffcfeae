"""The requests that the page makes. Repeating one does no harm, so the page retries freely."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from urllib.parse import quote

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from bfrffusion.errors import BfrffusionError, UsageError, list_some
from bfrffusion.pipeline.plan import PlannedFace
from bfrffusion.web import exports, views
from bfrffusion.web.albums import Album, Albums, NoRoomError, NoSuchPhotoError
from bfrffusion.web.catalogue import Catalogue
from bfrffusion.web.edits import Edit, Settings, Upload, View
from bfrffusion.web.photo import Photo
from bfrffusion.web.uploads import Uploads, file_name
from bfrffusion.web.version import Version

_LARGEST_EDIT = 2 * 10**6  # bytes
_STATUS: dict[type[Exception], int] = {NoSuchPhotoError: 404, NoRoomError: 413}


class Api:
    """Starlette runs the plain methods in threads; the others must never be slow."""

    def __init__(self, albums: Albums, catalogue: Catalogue, folder: Path) -> None:
        self._albums, self._catalogue, self._folder = albums, catalogue, folder
        self._uploads = Uploads(folder)

    def routes(self) -> list[Route]:
        largest_upload = self._albums.limits.upload_megabytes * 10**6
        return [
            Route("/options", self.options),
            Route("/album", self.album),
            Route("/album", self.delete_album, methods=["DELETE"]),
            Route("/album/defaults", self.defaults, methods=["PUT"], max_body_size=_LARGEST_EDIT),
            Route("/album/stop", self.stop, methods=["POST"]),
            Route("/album/archive", self.archive),
            Route("/photos/{id}", self.upload, methods=["PUT"], max_body_size=largest_upload),
            Route("/photos/{id}", self.remove, methods=["DELETE"]),
            Route("/photos/{id}/edit", self.edit, methods=["PUT"], max_body_size=_LARGEST_EDIT),
            Route("/photos/{id}/resume", self.resume, methods=["POST"]),
            Route("/photos/{id}/view", self.view),
            Route("/photos/{id}/faces/{key}", self.face),
            Route("/photos/{id}/file", self.file),
        ]

    def options(self, request: Request) -> Response:
        return JSONResponse({"models": self._catalogue.described(), **vars(self._albums.limits)})

    async def album(self, request: Request) -> Response:
        with self._album(request) as album:
            return JSONResponse(album.described())

    async def delete_album(self, request: Request) -> Response:
        with self._album(request):
            self._albums.delete(_token(request))
        return await self.album(request)

    async def defaults(self, request: Request) -> Response:
        self._catalogue.check(settings := Settings.model_validate_json(await request.body()))
        with self._album(request) as album:
            album.defaults = settings
        return await self.album(request)

    async def stop(self, request: Request) -> Response:
        with self._album(request) as album:
            for photo in album.photos.values():
                photo.stop()
        return await self.album(request)

    async def upload(self, request: Request) -> Response:
        id, token = request.path_params["id"], _token(request)
        upload = Upload.model_validate(dict(request.query_params))

        def require_room(size: int) -> None:
            with self._album(request) as album:
                if id not in album.photos:
                    self._albums.require_room(album, size, photos=1)

        require_room(0)
        name = file_name(upload.name)
        picture = await self._uploads.read(request.stream(), name, require_room)
        with self._album(request) as album:
            edit = Edit(**dict(album.defaults))
            self._albums.add(token, Photo(id, name, upload.modified, picture, edit))
        return await self.album(request)

    async def remove(self, request: Request) -> Response:
        with self._album(request) as album:
            album.remove(request.path_params["id"])
        return await self.album(request)

    async def edit(self, request: Request) -> Response:
        self._catalogue.check(edit := Edit.model_validate_json(await request.body()))
        with self._album(request) as album:
            photo = album.photo(request.path_params["id"])
            for face in map(PlannedFace, edit.marked.values()):
                face.check()
                face.check_within(photo.picture.size)
            self._albums.require_room(album, photo.memory(edit) - photo.memory())
            photo.change(edit)
        return await self.album(request)

    async def resume(self, request: Request) -> Response:
        with self._album(request) as album:
            if not (photo := album.photo(request.path_params["id"])).is_busy:
                photo.resume()
        return await self.album(request)

    def view(self, request: Request) -> Response:
        view = View.model_validate(dict(request.query_params))
        album, photo = self._snapshot(request)
        if view.kind == "before":
            return _jpeg(views.before(photo.picture, view))
        version = _version(photo)
        if view.kind == "mask":
            return Response(views.mask(version, view), media_type="image/png")
        return _jpeg(album.views.after(version, view, version.strengths(photo.edit)))

    def face(self, request: Request) -> Response:
        version, key = _version(self._snapshot(request)[1]), request.path_params["key"]
        if key not in version.keys:
            raise NoSuchPhotoError("This face is no longer in the photo.")
        return _jpeg(views.face(version, key))

    def file(self, request: Request) -> Response:
        _, photo = self._snapshot(request)
        return self._download(lambda file: exports.write_photo(photo, file, self._folder))

    def archive(self, request: Request) -> Response:
        with self._album(request) as album:
            photos = [copy(photo) for photo in album.photos.values()]
        return self._download(lambda file: exports.write_archive(photos, file, self._folder))

    @contextmanager
    def _album(self, request: Request) -> Iterator[Album]:
        """The only way to a photo, so nobody gets to another visitor's."""
        with self._albums.changed:
            yield self._albums.of(_token(request))
            self._albums.changed.notify_all()

    def _snapshot(self, request: Request) -> tuple[Album, Photo]:
        """For slow work, during which the photo may be edited."""
        with self._album(request) as album:
            return album, copy(album.photo(request.path_params["id"]))

    def _download(self, write: Callable[[IO[bytes]], list[str]]) -> Response:
        """Written in full first, so that a failure is a message and not a broken file."""
        file = TemporaryFile(dir=self._folder)  # noqa: SIM115 (it goes when the response does)
        notices = list_some(write(file), "\n", most=5)
        headers = {"content-length": str(file.tell()), "notices": quote(notices)}
        file.seek(0)
        chunks = iter(lambda: file.read(2**20), b"")
        return StreamingResponse(chunks, headers=headers, media_type="application/octet-stream")


def refusal(request: Request, error: Exception) -> Response:
    """A sentence for the page to show."""
    if isinstance(error, ValidationError):
        fault = error.errors()[0]
        error = UsageError(f"{' '.join(map(str, fault['loc'])) or 'The request'}: {fault['msg']}.")
    elif isinstance(error, OSError):
        error = UsageError(f"The server could not write a temporary file ({error.strerror}).")
    return PlainTextResponse(str(error), _STATUS.get(type(error), 422))


REFUSED = BfrffusionError, ValidationError, OSError, ClientDisconnect


def _token(request: Request) -> str:
    """A secret that the browser made up. Unlike a cookie, no other port or site is sent it."""
    if not (
        match := re.fullmatch("Bearer ([0-9a-f]{32})", request.headers.get("authorization", ""))
    ):
        raise HTTPException(401)
    return match[1]


def _version(photo: Photo) -> Version:
    if not photo.version:
        raise UsageError("This photo is not restored yet.")
    return photo.version


def _jpeg(data: bytes) -> Response:
    return Response(data, media_type="image/jpeg")
