"""Serving the page, to this machine alone unless told otherwise."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gradio as gr
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from bfrffusion.errors import BfrffusionError
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.web.page import Page

_LOOPBACK = ["127.0.0.1", "localhost"]


@contextmanager
def serving(restorer: Restorer, host: str, port: int | None, megabytes: int) -> Iterator[str]:
    """Gives the page's address. Afterwards, no upload and no result is left on the disk."""
    with tempfile.TemporaryDirectory(prefix="bfrffusion-") as folder:
        os.environ["GRADIO_TEMP_DIR"] = folder
        blocks = Page(restorer, Path(folder)).blocks
        # Or a web site could reach the page by pointing a name of its own at this machine.
        names = Middleware(TrustedHostMiddleware, _LOOPBACK if host in _LOOPBACK else ["*"])
        try:
            _, address, _ = blocks.launch(
                server_name=host,
                server_port=port,
                max_file_size=megabytes * 10**6,
                app_kwargs={"middleware": [names]},
                theme=gr.themes.Default(font=["system-ui"], font_mono=["monospace"]),
                css="#faces .thumbnail-item { aspect-ratio: 2 }",
                footer_links=[],
                # Each of these would otherwise follow an environment variable.
                share=False,
                ssr_mode=False,
                mcp_server=False,
                enable_monitoring=False,
                run_history=False,
                prevent_thread_lock=True,
                quiet=True,
            )
        except OSError as error:
            place = f"{host}:{port}" if port else host
            raise BfrffusionError(f"Cannot listen on {place}; try another --port.") from error
        try:
            yield address
        finally:
            blocks.close(verbose=False)
