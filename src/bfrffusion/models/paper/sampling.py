"""From noise to a latent, with diffusers' schedulers."""

from collections.abc import Callable, Iterator
from typing import Any

from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler
from torch import Tensor

from bfrffusion.options import Sampling

TRAINING_STEPS = 1000


def make_scheduler(order: int = 1) -> Any:
    """Stable Diffusion's noise schedule, solved by DPM-Solver++, whose first order is DDIM.

    diffusers' DDIMScheduler gives the same steps, but only for counts that divide 1,000.
    """
    return DPMSolverMultistepScheduler(
        num_train_timesteps=TRAINING_STEPS,
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        solver_order=order,
        final_sigmas_type="sigma_min",
        euler_at_final=True,
    )


def time_steps(sampling: Sampling) -> list[int]:
    """Evenly spaced time steps, noisiest first."""
    offsets = [index * TRAINING_STEPS // sampling.steps for index in range(sampling.steps)]
    # The authors' spacing counts up from 1, which leaves no room for a lone step or for all 1,000.
    if sampling.sampler == "ddim" and 1 < sampling.steps < TRAINING_STEPS:
        return [offset + 1 for offset in reversed(offsets)]
    return [TRAINING_STEPS - 1 - offset for offset in offsets]


def denoise(
    predict_noise: Callable[[Tensor, int], Tensor], latent: Tensor, sampling: Sampling
) -> Iterator[Tensor]:
    """The latent after each of `time_steps`, starting from unit noise."""
    scheduler = make_scheduler(order=1 if sampling.sampler == "ddim" else 2)
    scheduler.set_timesteps(timesteps=time_steps(sampling))
    for step in scheduler.timesteps:
        latent = scheduler.step(predict_noise(latent, int(step)), step, latent).prev_sample
        yield latent
