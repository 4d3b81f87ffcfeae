"""`bfrffusion serve`."""

import signal
import time
from contextlib import suppress
from typing import Annotated

from typer import Option

from bfrffusion.cli.console import say
from bfrffusion.cli.options import Detector, Device, Fast, Fidelity, Model, Sampler, Seed, Steps
from bfrffusion.errors import needs_extra
from bfrffusion.options import Sampling


def serve(
    host: Annotated[
        str, Option(help="Address to listen on. The page has no password.")
    ] = "127.0.0.1",
    port: Annotated[
        int | None, Option(min=1, max=65535, help="Default: the first free one from 7860.")
    ] = None,
    max_upload: Annotated[int, Option(min=1, help="Largest file, in megabytes.")] = 100,
    idle_minutes: Annotated[
        int, Option(min=1, help="Delete a visitor's photos after this long with the page closed.")
    ] = 60,
    model: Model = "compact",
    fidelity: Fidelity = Sampling.fidelity,
    device: Device = "auto",
    seed: Seed = Sampling.seed,
    steps: Steps = Sampling.steps,
    sampler: Sampler = Sampling.sampler,
    fast: Fast = False,
    detector: Detector = None,
    upscaler: Annotated[str | None, Option(help="For the background, as in restore.")] = None,
) -> None:
    """Restore photos on a web page, which only this machine can open."""
    with needs_extra("web"):
        from bfrffusion.web.server import serving
    from bfrffusion.pipeline.restorer import Restorer
    from bfrffusion.web.albums import Limits
    from bfrffusion.web.catalogue import Catalogue

    restorer = Restorer.load(
        model,
        device,
        seed=seed,
        steps=steps,
        sampler=sampler,
        fast=fast,
        fidelity=fidelity,
        detector=detector,
        upscaler=upscaler,
    )
    _ = restorer.detector  # fail now, not at the first photo
    for name in {"SIGTERM", "SIGHUP"} & set(dir(signal)):  # these too must remove the photos
        signal.signal(getattr(signal, name), signal.default_int_handler)
    catalogue, limits = Catalogue(restorer, model), Limits(max_upload, idle_minutes)
    with suppress(KeyboardInterrupt), serving(catalogue, limits, host, port) as address:
        say(f"Open {address} in a browser. Ctrl-C stops.")
        while True:
            time.sleep(3600)
