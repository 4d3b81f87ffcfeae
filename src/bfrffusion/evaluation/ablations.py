"""Telling which row of the paper's Table V a training run is, from its recipe."""

import json
from pathlib import Path
from typing import Any

from bfrffusion.data.generated_folders import RUN_DESCRIPTION
from bfrffusion.models.bfrffusion.settings import ABLATIONS

ROWS = {
    "a": ("SDRM", "replace with PixelUnshuffle"),
    "b": ("SDRM", "without adding the noisy latent"),
    "c": ("MFEM", "replace with ResBlock"),
    "d": ("MFEM", "without time embedding"),
    "e": ("TTPM", "without time embedding"),
    "f": ("TTPM", "replace with CLIP"),
    "g": ("PDUM", "without the weights of SD"),
    "h": ("PDUM", "freeze the U-Net"),
    "i": ("PDUM", "unfreeze the U-Net"),
    "j": ("PDUM", "unfreeze the encoder"),
    "k": ("Overall", "full method"),
}
_BY_UNFROZEN_PART = {"none": "h", "all": "i", "encoder": "j"}


def ablation_of(source: str) -> str | None:
    """The row's letter, for a run of the paper's model that departs from it in one way at most."""
    run = Path(source).parent if Path(source).is_file() else Path(source)
    try:
        recipe: dict[str, Any] = json.loads((run / RUN_DESCRIPTION).read_bytes())["recipe"]
        rows = [row for row, own in ABLATIONS.items() if own.items() <= recipe["model"].items()]
        training = "g" if recipe["random_unet"] else _BY_UNFROZEN_PART.get(recipe["unfreeze"])
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return None
    rows += filter(None, [training])
    return None if len(rows) > 1 else next(iter(rows), "k")
