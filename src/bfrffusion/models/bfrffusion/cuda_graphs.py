"""Replaying a sampling step as one CUDA graph.

Python takes longer to launch a step's two thousand kernels than a GPU takes to run them.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

_ONE_AT_A_TIME = Lock()  # a graph has one set of inputs, and a process can record only one at once


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class CudaGraphs:
    """A recording of one function for each size of its arguments, which are nested tensors."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        # They can share their working memory, since each result is copied out at once.
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def run(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        tensors = tree_leaves(arguments)
        shapes = tuple(tensor.shape for tensor in tensors)
        # Inputs that were made in inference mode could not be filled again outside it.
        with (
            _ONE_AT_A_TIME,
            torch.cuda.device(self._stream.device),
            torch.inference_mode(False),
            torch.no_grad(),
        ):
            if shapes not in self._recordings:
                self._recordings[shapes] = self._record(function, tree_map(torch.clone, arguments))
            graph, inputs, output = self._recordings[shapes]
            for place, tensor in zip(inputs, tensors, strict=True):
                place.copy_(tensor)
            graph.replay()
            return output.clone()

    def _record(self, function: Callable[..., Tensor], arguments: Any) -> _Recording:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            function(*arguments)  # libraries set themselves up, which cannot be recorded
        graph = torch.cuda.CUDAGraph()
        # Other threads may go on using the card meanwhile.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            output = function(*arguments)
        return _Recording(graph, tree_leaves(arguments), output)
