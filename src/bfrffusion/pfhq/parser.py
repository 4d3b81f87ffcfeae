"""A SegFormer that divides a face into CelebAMask-HQ's 19 classes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from transformers import SegformerForSemanticSegmentation

from bfrffusion.errors import ModelError
from bfrffusion.media.tensors import to_batch, to_imagenet
from bfrffusion.models.registry import folder_of

SIDE = 512


class Parser:
    def __init__(self, source: str, classes: list[str], device: torch.device) -> None:
        """`source` is a hub id or a folder; results are positions in `classes`."""
        folder = folder_of(source, ["config.json", "model.safetensors"])
        self.weights = Path(folder, "model.safetensors")
        network: Any = SegformerForSemanticSegmentation
        try:
            loaded, notes = network.from_pretrained(
                folder, use_safetensors=True, output_loading_info=True
            )
        except (OSError, RuntimeError, ValueError, SafetensorError) as error:
            raise ModelError(
                f"{source} is no SegFormer in transformers' layout: {error}"
            ) from error
        names = [name for _, name in sorted(loaded.config.id2label.items())]
        if notes["missing_keys"] or len(names) != len(classes):
            raise ModelError(f"{source} is no face parser of {len(classes)} classes.")
        # Parsers number the same classes in two orders.
        known = set(names) == set(classes)
        self._order = [names.index(name) if known else n for n, name in enumerate(classes)]
        self._network, self._device = loaded.to(device), device

    @torch.no_grad()
    def __call__(self, face: np.ndarray) -> np.ndarray:
        """The classes of an aligned 8-bit RGB face of `SIDE` pixels."""
        logits = self._network(to_imagenet(to_batch([face])).to(self._device)).logits
        enlarged = F.interpolate(logits[:, self._order], face.shape[:2], mode="bilinear")
        return enlarged[0].max(0).indices.byte().cpu().numpy()
