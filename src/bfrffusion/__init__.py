"""Blind face restoration."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from bfrffusion.errors import BfrffusionError

if TYPE_CHECKING:
    from bfrffusion.pipeline.plan import Plan, PlannedFace
    from bfrffusion.pipeline.restorer import Restorer
    from bfrffusion.pipeline.restoring import RestoredFace
    from bfrffusion.pipeline.result import Result

# These libraries report their use to their makers, unless told otherwise before they are imported.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")

__all__ = ["BfrffusionError", "Plan", "PlannedFace", "RestoredFace", "Restorer", "Result"]

_HOMES = {
    "Plan": "plan",
    "PlannedFace": "plan",
    "RestoredFace": "restoring",
    "Restorer": "restorer",
    "Result": "result",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line can show its help without loading torch.
    if name in _HOMES:
        return getattr(import_module(f"bfrffusion.pipeline.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bfrffusion' has no attribute '{name}'")
