"""Our model files: safetensors whose header says which network they hold."""

import json
from annotationlib import get_annotations
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from bfrffusion.errors import ModelError
from bfrffusion.files import atomic
from bfrffusion.models.assembly import assemble, name_some
from bfrffusion.models.base import StoredModel
from bfrffusion.models.registry import REGISTRY
from bfrffusion.models.weight_files import is_safetensors, read_texts

FORMAT_VERSION = 1
HEADER_KEY = "bfrffusion"
CHECKPOINT_HEADER = "header.json"
"""Stands beside a training checkpoint's weights, whose file accelerate writes."""


def is_own_file(path: Path) -> bool:
    return is_safetensors(path) and HEADER_KEY in read_texts(path)


def header_of(model: StoredModel) -> str:
    return json.dumps(
        {"format": FORMAT_VERSION, "kind": model.kind, "settings": asdict(model.settings)}
    )


def part_of(objective: Mapping[str, Tensor], part: str = "model") -> dict[str, Tensor]:
    """One network's among the weights of everything that was trained together."""
    own = (name for name in objective if name.startswith(f"{part}."))
    return {name.removeprefix(f"{part}."): objective[name] for name in own}


def save_model(
    model: StoredModel,
    path: Path,
    dtype: torch.dtype = torch.float32,
    weights: Mapping[str, Tensor] | None = None,
) -> None:
    """`weights`, if given, stand in for the model's own."""
    chosen = weights or model.state_dict()
    weights = {name: weight.to("cpu", dtype).contiguous() for name, weight in chosen.items()}
    if broken := [name for name, weight in weights.items() if not weight.isfinite().all()]:
        raise ModelError(
            f"{path} was not written: {name_some(broken)} would not be finite in {dtype}."
        )
    try:
        with atomic(path) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode  # safetensors would leave it readable by its owner alone
            save_file(weights, scratch, {HEADER_KEY: header_of(model)})
            scratch.chmod(mode)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"{path}: cannot be written ({error}).") from error


def from_header(header: str, weights: Mapping[str, Tensor]) -> StoredModel:
    """Build the network that a file's header describes."""
    try:
        fields = json.loads(header)
        if fields["format"] > FORMAT_VERSION:
            raise ModelError(f"it has format {fields['format']}, which needs a newer bfrffusion.")
        return assemble(_builder(fields["kind"], fields["settings"]), weights)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelError(f"its header is damaged ({error}).") from error


def _builder(kind: str, settings: dict[str, Any]) -> Callable[[], StoredModel]:
    network = REGISTRY.get(kind)
    model = network.resolve() if network and network.builder else None
    if getattr(model, "kind", None) != kind:
        raise ModelError(f"it holds a '{kind}' model, which this version does not know.")
    assert model
    return partial(model, get_annotations(model)["settings"](**settings))
