"""The DINO distance: how two faces differ in shape and content. No loss uses its network."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import Dinov2Config, Dinov2Model
from transformers.utils import logging

from bfrffusion.errors import ModelError
from bfrffusion.media.picture import resize
from bfrffusion.media.tensors import to_batch, to_imagenet
from bfrffusion.models.registry import REGISTRY

_SIDE = 448


class Dino(nn.Module):
    """facebook/dinov2-small."""

    def __init__(self, weights: Path | None = None) -> None:
        super().__init__()
        path = REGISTRY["dinov2"].locate(weights)
        config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        try:
            logging.disable_progress_bar()
            # It translates the file's names into those of this release of transformers.
            loaded: Any = Dinov2Model.from_pretrained(
                None, config=config, state_dict=load_file(path), output_loading_info=True
            )
        except (SafetensorError, RuntimeError) as error:
            raise ModelError(f"{path} is not dinov2-small in safetensors.") from error
        self.network, report = loaded
        if report["missing_keys"]:
            raise ModelError(f"{path} does not hold the weights of dinov2-small.")
        self.eval().requires_grad_(False)

    def patches(self, face: np.ndarray) -> Tensor:
        """`(patches, features)` of an 8-bit RGB picture."""
        batch = to_imagenet(to_batch([resize(face, (_SIDE, _SIDE))])).to(self.network.device)
        return self.network(batch).last_hidden_state[0, 1:]

    @staticmethod
    def distance(first: Tensor, second: Tensor) -> float:
        """The mean cosine distance between two results of `patches`."""
        return max(0, float(1 - torch.cosine_similarity(first, second).mean()))
