"""Strict loading of weights into a network."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from bfrffusion.errors import ModelError, list_some
from bfrffusion.models.base import StoredModel


def assemble[Model: StoredModel](
    build: Callable[[], Model], weights: Mapping[str, Tensor]
) -> Model:
    """Build on the meta device, then adopt `weights`, which must fit exactly."""
    with torch.device("meta"):
        model = build()
    wanted = model.state_dict()
    if missing := [name for name in wanted if name not in weights]:
        raise ModelError(f"it lacks {name_some(missing)}.")
    if unused := [name for name in weights if name not in wanted]:
        raise ModelError(f"the model has no place for its {name_some(unused)}.")
    if misfits := [
        name
        for name, tensor in weights.items()
        if tensor.shape != wanted[name].shape or not tensor.is_floating_point()
    ]:
        raise ModelError(f"it has the wrong shape or type for {name_some(misfits)}.")
    model.load_state_dict(weights, assign=True)
    return model.eval()


def name_some(names: list[str]) -> str:
    return list_some(names, most=1)
