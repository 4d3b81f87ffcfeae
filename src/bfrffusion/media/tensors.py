"""Between pictures' arrays and networks' tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def to_batch(pictures: Sequence[np.ndarray]) -> Tensor:
    """RGB arrays, 8-bit or in [0, 1], as `(batch, 3, height, width)` in [0, 1]."""
    return from_pixels(stacked(pictures))


def stacked(pictures: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(pictures))


def from_pixels(pixels: Tensor) -> Tensor:
    """The second half of `to_batch`, for `stacked` pictures that first move to a device."""
    batch = pixels.permute(0, 3, 1, 2)
    return batch / 255 if batch.dtype == torch.uint8 else batch


def to_imagenet(batch: Tensor) -> Tensor:
    """RGB in [0, 1], standardised as networks trained on ImageNet expect."""
    mean, deviation = batch.new_tensor([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)])[
        ..., None, None
    ]
    return (batch - mean) / deviation


def to_arrays(batch: Tensor) -> np.ndarray:
    """`(batch, 3, height, width)` as `(batch, height, width, 3)` float32 clamped to [0, 1]."""
    return batch.detach().float().clamp(0, 1).permute(0, 2, 3, 1).contiguous().cpu().numpy()
