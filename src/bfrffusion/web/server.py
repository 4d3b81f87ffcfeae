"""Serving the page, to this machine alone unless told otherwise."""

import mimetypes
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from bfrffusion.errors import BfrffusionError
from bfrffusion.web.albums import Albums, Limits
from bfrffusion.web.api import REFUSED, Api, refusal
from bfrffusion.web.catalogue import Catalogue
from bfrffusion.web.worker import Worker

_PORTS = range(7860, 7960)
_HEADERS = [
    (
        "content-security-policy",
        "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),  # or photos would outlive their deletion, in the browser
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
]

# Windows may call a script plain text, which browsers then refuse to run.
mimetypes.add_type("text/javascript", ".js")


@contextmanager
def serving(catalogue: Catalogue, limits: Limits, host: str, port: int | None) -> Iterator[str]:
    """Gives the page's address. Afterwards, no photo is left in memory or on the disk."""
    albums = Albums(limits, catalogue.defaults)
    with (
        _listening(host, port) as listener,
        TemporaryDirectory(prefix="bfrffusion-") as folder,
        Worker(albums, catalogue).running(),
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or answers wait 40 ms
        bound, port = listener.getsockname()[:2]
        address = ip_address(bound)
        name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        # Or a web site could reach the page by pointing a name of its own at this machine.
        names = ["127.0.0.1", "localhost", name] if address.is_loopback else ["*"]
        app = Starlette(
            routes=[
                Mount("/api", routes=Api(albums, catalogue, Path(folder)).routes()),
                Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
            ],
            middleware=[Middleware(TrustedHostMiddleware, names)],
            exception_handlers=dict.fromkeys(REFUSED, refusal),
        )
        with _running(app, listener):
            yield f"http://{name}:{port}"


def _listening(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in _PORTS if port is None else [port]:
        try:
            return socket.create_server((host, each), family=family)
        except OSError as error:
            cause = error
    place = f"{host}:{port}" if port else host
    raise BfrffusionError(f"Cannot listen on {place}; try another --port or --host.") from cause


@contextmanager
def _running(app: Starlette, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        headers=_HEADERS,
        log_level="error",
        access_log=False,  # it would hold the photos' names
        ws="none",
        workers=1,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    (thread := Thread(target=server.run, args=([listener],))).start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
