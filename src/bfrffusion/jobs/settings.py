"""A fingerprint of the settings that decide a result."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bfrffusion.files import sha256_of
from bfrffusion.options import Options, Sampling
from bfrffusion.pipeline.restorer import Restorer


def fingerprint(
    restorer: Restorer, options: Options, format: str | None, model: Path, upscaler: Path | None
) -> str:
    """Networks count by their contents. The device does not, since it changes only rounding.

    An option that has no effect counts as its default.
    """
    used = {name: getattr(restorer.sampling, name) for name in restorer.model.sampling_options}
    detector = restorer.detector_file
    if options.aligned:
        options, detector, upscaler = Options(aligned=True, strength=options.strength), None, None
    settings = [
        version("bfrffusion"),
        {name: value and float(value) for name, value in asdict(options).items()},
        asdict(Sampling(**used)),
        restorer.exact,
        format,
        [file and sha256_of(Path(file)) for file in (model, detector, upscaler)],
    ]
    return digest_of(settings)


def digest_of(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()
