"""Telling which row of the paper's Table V a training run is, from its recipe."""

import json
from collections.abc import Mapping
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


def ablations_among(sources: Mapping[str, str]) -> dict[str, str]:
    """The row of each run, by its label, if the runs of the paper's model form an ablation study.

    What all of them do alike, as the small presets all train the whole U-Net, is no ablation.
    """
    runs = {label: rows for label, x in sources.items() if (rows := _departures(x)) is not None}
    common = set(ROWS).intersection(*runs.values())
    own = {label: rows - common for label, rows in runs.items()}
    letters = {label: min(rows, default="k") for label, rows in own.items() if len(rows) < 2}
    return letters if 1 < len(letters) == len(set(letters.values())) else {}


def _departures(source: str) -> set[str] | None:
    """From the full method. None if this is no run of the paper's model."""
    run = Path(source).parent if Path(source).is_file() else Path(source)
    try:
        recipe: dict[str, Any] = json.loads((run / RUN_DESCRIPTION).read_bytes())["recipe"]
        rows = {row for row, own in ABLATIONS.items() if own.items() <= recipe["model"].items()}
        training = "g" if recipe["random_unet"] else _BY_UNFROZEN_PART.get(recipe["unfreeze"])
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return None
    return rows | {training} if training else rows
