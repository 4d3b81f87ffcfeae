"""Our model files: safetensors whose header says which network they hold."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from bfrffusion.errors import ModelError
from bfrffusion.files import atomic
from bfrffusion.models.base import FaceModel
from bfrffusion.models.compact import Compact, CompactSettings

FORMAT_VERSION = 1
HEADER_KEY = "bfrffusion"


def save_model(model: FaceModel, path: Path, dtype: torch.dtype = torch.float32) -> None:
    header = {"format": FORMAT_VERSION, "kind": model.kind, "settings": asdict(model.settings)}
    weights = {name: w.to("cpu", dtype).contiguous() for name, w in model.state_dict().items()}
    if broken := [name for name, weight in weights.items() if not weight.isfinite().all()]:
        raise ModelError(
            f"{path} was not written: {name_some(broken)} would not be finite in {dtype}."
        )
    try:
        with atomic(path) as partial:
            partial.touch()
            mode = partial.stat().st_mode  # safetensors would leave it readable by its owner alone
            save_file(weights, partial, {HEADER_KEY: json.dumps(header)})
            partial.chmod(mode)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"{path}: cannot be written ({error}).") from error


def from_header(header: str, weights: Mapping[str, Tensor]) -> FaceModel:
    """Build the network that a file's header describes."""
    try:
        fields = json.loads(header)
        if fields["format"] > FORMAT_VERSION:
            raise ModelError(f"it has format {fields['format']}, which needs a newer bfrffusion.")
        return assemble(lambda: _build(fields["kind"], fields["settings"]), weights)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"its header is damaged ({error}).") from error


def _build(kind: str, settings: dict[str, Any]) -> FaceModel:
    if kind == Compact.kind:
        return Compact(CompactSettings(**settings))
    raise ModelError(f"it holds a '{kind}' model, which this version does not know.")


def assemble(build: Callable[[], FaceModel], weights: Mapping[str, Tensor]) -> FaceModel:
    """Build on the meta device, then adopt `weights`, which must fit exactly."""
    with torch.device("meta"):
        model = build()
    wanted = model.state_dict()
    faults = {
        "lacks": [name for name in wanted if name not in weights],
        "has no use for": [name for name in weights if name not in wanted],
        "has the wrong shape or type for": [
            name
            for name in wanted
            if name in weights
            and (weights[name].shape != wanted[name].shape or not weights[name].is_floating_point())
        ],
    }
    for fault, names in faults.items():
        if names:
            raise ModelError(f"it {fault} {name_some(names)}.")
    model.load_state_dict(weights, assign=True)
    return model.eval()


def name_some(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more tensors"
