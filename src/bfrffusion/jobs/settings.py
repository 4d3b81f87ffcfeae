"""A fingerprint of the settings that decide a result."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bfrffusion.files import sha256_of
from bfrffusion.options import Choices
from bfrffusion.restorer import Restorer


def fingerprint(
    restorer: Restorer, choices: Choices, format: str | None, networks: list[Path | None]
) -> str:
    """Networks count by their contents. The device does not, since it changes only rounding."""
    settings = [
        version("bfrffusion"),
        {name: value and float(value) for name, value in asdict(choices).items()},
        asdict(restorer.sampling),
        restorer.exact,
        format,
        [file and sha256_of(file) for file in networks],
    ]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()
