"""Fingerprints of the settings that decide a result."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bfrffusion.files import sha256_of
from bfrffusion.models.loading import locate_model
from bfrffusion.models.registry import BUNDLED
from bfrffusion.options import BICUBIC, Options, Sampling
from bfrffusion.pipeline.restorer import Restorer

# Ledgers of format 1 hashed the version and the bundled model along with the settings.
_FIRST_VERSION = "0.1.0"
_FIRST_COMPACT = "89783895b0797a473df4c009cedff47bf56630af24f5e5bd1f4cdb1e11255333"


class Fingerprint(NamedTuple):
    settings: str
    """Of what the user chose, which no upgrade changes."""
    in_first_format: str
    bundled: str
    """Of the package's own networks that are in use."""


def fingerprint(
    restorer: Restorer,
    options: Options,
    format: str | None,
    model: Path,
    upscaler: Path | None,
    mask: np.ndarray | None = None,
) -> Fingerprint:
    """Users' networks count by their contents. The device does not: it changes only rounding.

    An option that has no effect counts as its default. One that earlier ledgers lack is left out
    where it has its default.
    """
    files = [file and sha256_of(Path(file)) for file in (model, restorer.detector_file, upscaler)]
    bundled = [] if options.aligned else [BUNDLED["detector"].sha256]
    if files[0] == BUNDLED["compact"].sha256:
        files[0], bundled = _FIRST_COMPACT, [files[0], *bundled]
    if files[2] == BUNDLED["background"].sha256:
        files[2] = "compact"
    may_enlarge = not options.aligned and options.scale != 1
    if (may_enlarge and restorer.default_upscaler) or (
        files[2] == "compact" and not options.aligned
    ):
        bundled.append(BUNDLED["background"].sha256)
    repairs: list[str | None] = [*options.repair]
    if mask is not None:
        repairs.append(hashlib.sha256(np.packbits(mask)).hexdigest())
    if repairs and restorer.repair_model == "repair":
        bundled.append(BUNDLED["repair"].sha256)
    elif repairs:
        repairs.append(sha256_of(locate_model(restorer.repair_model)))

    def digest(options: Options, sampling: Sampling) -> str:
        numbers = {k: v and float(v) for k, v in asdict(options).items() if k != "repair"}
        drawn = asdict(sampling) | {"fidelity": float(sampling.fidelity)}
        if sampling.fidelity == Sampling.fidelity:
            del drawn["fidelity"]
        if not sampling.fast:
            del drawn["fast"]
        return digest_of([_FIRST_VERSION, numbers, drawn, restorer.exact, format, files, *repairs])

    first = digest(options, restorer.sampling)
    if may_enlarge and not (restorer.upscaler or restorer.default_upscaler):
        files[2] = BICUBIC  # which was the default in the first format
    if options.aligned:
        options, files[1:] = Options(aligned=True, strength=options.strength), [None, None]
    used = {name: getattr(restorer.sampling, name) for name in restorer.model.sampling_options}
    return Fingerprint(digest(options, Sampling(**used)), first, digest_of(bundled) * bool(bundled))


def digest_of(settings: object) -> str:
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()
