"""SOAP (Vyas et al., 2024): Adam, in the axes along which a layer's gradients are uncorrelated.

PyTorch has none. pytorch-optimizer's takes twice as long, which is a tenth of a step on a CPU.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

_MOMENTUM, _MEMORY = 0.95, 0.99
_EPSILON = 1e-9
_MEASURE_EVERY, _TURN_EVERY = 4, 32  # steps; until the first such turn, they come more often


def _rotated(x: Tensor, bases: Iterable[Tensor]) -> Tensor:
    shape = x.shape
    for basis in bases:  # each product moves the first dimension last, so nothing is copied
        x = x.reshape(len(basis), -1).T @ basis
    return x.view(shape)


def _principal_axes(covariance: Tensor) -> Tensor:
    # On the CPU, since Apple's GPUs have neither eigh nor float64.
    axes: Tensor = torch.linalg.eigh(covariance.cpu().double()).eigenvectors
    return axes.to(covariance)


def _turn(state: dict[str, Any], bases: Sequence[Tensor]) -> None:
    """Carry both of Adam's averages over to new axes."""
    turns = [old.T @ new for old, new in zip(state["bases"], bases, strict=True)]
    state["mean"] = _rotated(state["mean"], turns)
    state["square"] = _rotated(state["square"], [turn.square() for turn in turns])
    state["bases"] = bases


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state["step"] = 0
        state["mean"], state["square"] = torch.zeros_like(gradient), torch.zeros_like(gradient)
        state["covariances"] = [gradient.new_zeros(size, size) for size in gradient.shape]
        state["bases"] = [torch.eye(size).to(gradient) for size in gradient.shape]
    state["step"] = step = state["step"] + 1
    if step < _TURN_EVERY or step % _MEASURE_EVERY == 0:
        for dimension, covariance in enumerate(state["covariances"]):
            rows = gradient.movedim(dimension, 0).flatten(1)
            covariance.addmm_(rows, rows.T, beta=_MEMORY)
    if step % _TURN_EVERY == 0 or step.bit_count() == 1:
        _turn(state, [_principal_axes(covariance) for covariance in state["covariances"]])

    rotated = _rotated(gradient, state["bases"])
    mean = state["mean"].lerp_(rotated, 1 - _MOMENTUM)
    square = state["square"].mul_(_MEMORY).addcmul_(rotated, rotated, value=1 - _MEMORY)
    direction = _rotated(mean / square.sqrt().add_(_EPSILON), (b.T for b in state["bases"]))
    return direction.mul_((1 - _MEMORY**step) ** 0.5 / (1 - _MOMENTUM**step))


class Soap(torch.optim.Optimizer):
    """For the weights of linear layers and convolutions."""

    def __init__(self, weights: ParamsT, lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                # Outputs, taps, inputs: the order in which channels-last weights lie.
                ordered, gradient = weight.movedim(1, -1), weight.grad.movedim(1, -1)
                gradient = gradient.reshape(len(weight), -1, weight.shape[1]).squeeze(1)
                direction = _direction(gradient.contiguous(), self.state[weight])
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                ordered.sub_(direction.view(ordered.shape), alpha=group["lr"])
