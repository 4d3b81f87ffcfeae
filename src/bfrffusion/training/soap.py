"""SOAP (Vyas et al., 2024): Adam, in the axes along which a layer's gradients are uncorrelated.

PyTorch has none. pytorch-optimizer's takes twice as long, which is a tenth of a step on a CPU.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

_MOMENTUM, _MEMORY = 0.95, 0.99
_EPSILON = 1e-9
_MEASURE_EVERY = 4  # steps
# Until the first such turn, they come more often. On a GPU, a turn costs as much as many steps.
_TURN_EVERY, _TURN_EVERY_ON_A_GPU = 32, 256


def _rotated(x: Tensor, bases: Iterable[Tensor]) -> Tensor:
    shape = x.shape
    for basis in bases:  # each product moves a layer's first dimension last, so nothing is copied
        x = x.reshape(*basis.shape[:2], -1).mT @ basis
    return x.view(shape)


def _principal_axes(covariance: Tensor) -> Tensor:
    # Apple's GPUs have neither eigh nor float64.
    precise = (covariance.cpu() if covariance.is_mps else covariance).double()
    axes: Tensor = torch.linalg.eigh(precise).eigenvectors
    return axes.to(covariance)


def _turn(state: dict[str, Any], bases: Sequence[Tensor]) -> None:
    """Carry both of Adam's averages over to new axes."""
    turns = [old.mT @ new for old, new in zip(state["bases"], bases, strict=True)]
    state["mean"] = _rotated(state["mean"], turns)
    state["square"] = _rotated(state["square"], [turn.square() for turn in turns])
    state["bases"] = bases


def _direction(gradients: Tensor, state: dict[str, Any]) -> Tensor:
    """For a stack of layers."""
    if not state:
        layers, *sizes = gradients.shape
        state["step"] = 0
        state["mean"], state["square"] = torch.zeros_like(gradients), torch.zeros_like(gradients)
        state["covariances"] = [gradients.new_zeros(layers, size, size) for size in sizes]
        state["bases"] = [torch.eye(size).to(gradients).repeat(layers, 1, 1) for size in sizes]
    state["step"] = step = state["step"] + 1
    if step < _TURN_EVERY or step % _MEASURE_EVERY == 0:
        for dimension, covariance in enumerate(state["covariances"], 1):
            rows = gradients.movedim(dimension, 1).flatten(2)
            covariance.baddbmm_(rows, rows.mT, beta=_MEMORY)
    interval = _TURN_EVERY if gradients.is_cpu else _TURN_EVERY_ON_A_GPU
    if step % interval == 0 or step.bit_count() == 1:
        _turn(state, [_principal_axes(covariance) for covariance in state["covariances"]])

    rotated = _rotated(gradients, state["bases"])
    mean = state["mean"].lerp_(rotated, 1 - _MOMENTUM)
    square = state["square"].mul_(_MEMORY).addcmul_(rotated, rotated, value=1 - _MEMORY)
    direction = _rotated(mean / square.sqrt().add_(_EPSILON), (b.mT for b in state["bases"]))
    return direction.mul_((1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step))


class Soap(torch.optim.Optimizer):
    """For the weights of linear layers and convolutions."""

    def __init__(self, weights: ParamsT, lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)  # layers of one shape go together, in few kernels
            for weight in group["params"]:
                if weight.grad is not None:
                    alike[weight.shape].append(weight)
            for (outputs, inputs, *_), weights in alike.items():
                # Outputs, taps, inputs: the order in which channels-last weights lie.
                ordered = torch.stack([weight.grad.movedim(1, -1) for weight in weights])
                gradients = ordered.reshape(len(weights), outputs, -1, inputs).squeeze(2)
                direction = _direction(gradients.contiguous(), self.state[weights[0]])
                changes = direction.view(ordered.shape).movedim(-1, 2)
                changes = torch.stack(weights).mul_(group["weight_decay"]).add_(changes)
                for weight, change in zip(weights, changes, strict=True):
                    weight.sub_(change, alpha=group["lr"])


def optimizers_for(model: nn.Module, rate: float, decay: float) -> list[torch.optim.Optimizer]:
    """For a model that has only convolutions and linear layers. AdamW trains their biases."""
    weights, biases = ([p for p in model.parameters() if (p.ndim > 1) == w] for w in (True, False))
    return [
        Soap(weights, rate, decay),
        torch.optim.AdamW(biases, rate, (0.9, 0.99), weight_decay=0, fused=True),
    ]
