"""Recognising other people's networks from their weights, through spandrel."""

from collections.abc import Mapping
from functools import cache
from typing import Any
from unittest.mock import patch

import spandrel
import torch

from bfrffusion.errors import ModelError, needs_extra


@cache
def extra_architectures() -> spandrel.ArchRegistry:
    """Those with restrictive licences, such as CodeFormer, which have a package of their own."""
    # CodeFormer has a function decorated with `torch.jit.script`, which torch has dropped.
    with needs_extra("rivals"), patch.object(torch.jit, "script", lambda f: f, create=True):
        from spandrel_extra_arches import EXTRA_REGISTRY
    return EXTRA_REGISTRY


def recognise(weights: Mapping[str, Any]) -> spandrel.ModelDescriptor | None:
    """The network with these weights in it, or None if spandrel knows no such architecture."""
    state = spandrel.canonicalize_state_dict(dict(weights))
    for registry in (lambda: spandrel.MAIN_REGISTRY, extra_architectures):
        for support in registry().architectures(order="detection"):
            if support.detect(state):
                try:
                    return support.architecture.load(state)
                except Exception as error:  # each architecture has errors of its own
                    raise ModelError(
                        f"this is a kind of {support.architecture.name} that spandrel cannot load."
                    ) from error
    return None


def bearable(descriptor: spandrel.ModelDescriptor, dtype: torch.dtype) -> torch.dtype:
    """`dtype` if the architecture works in it, and otherwise float32."""
    bears = {torch.float16: descriptor.supports_half, torch.bfloat16: descriptor.supports_bfloat16}
    return dtype if bears.get(dtype) else torch.float32
