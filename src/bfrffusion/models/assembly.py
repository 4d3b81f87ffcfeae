"""Strict loading of weights into a network."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from bfrffusion.errors import ModelError, list_some
from bfrffusion.models.base import StoredModel


class _SkipInit(TorchFunctionMode):
    """Leaves first weights undrawn, since on the meta device that imports sympy, for 0.4 s."""

    _KEEP_THE_SHAPE = "uniform_", "normal_", "kaiming_uniform_", "mul"

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.__name__ in self._KEEP_THE_SHAPE:
            first, *rest = list[Any](args) + list(kwargs.values())
            if getattr(first, "is_meta", False) and not any(
                isinstance(each, Tensor) for each in rest
            ):
                return first
        return torch.empty(*args) if func is torch.randn and not kwargs else func(*args, **kwargs)


def assemble[Model: StoredModel](
    build: Callable[[], Model], weights: Mapping[str, Tensor]
) -> Model:
    """Build on the meta device, then adopt `weights`, which must fit exactly."""
    with torch.device("meta"), _SkipInit():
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
