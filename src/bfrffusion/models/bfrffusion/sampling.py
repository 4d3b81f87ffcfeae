"""From noise to a latent, with diffusers' schedulers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from diffusers.schedulers.scheduling_dpmsolver_multistep import DPMSolverMultistepScheduler
from torch import Tensor

from bfrffusion.options import Sampling

TRAINING_STEPS = 1000
# They start where the default does, and were chosen to end nearest to its 50 steps.
_FAST_STEPS = 981, 640, 360, 160, 40

Noise = Mapping[str, Any]
"""A noise schedule, and what the network predicts, in diffusers' words."""
STABLE_DIFFUSION_NOISE: Noise = {
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "beta_schedule": "scaled_linear",
}
# Stable Diffusion's last step would leave a picture's layout visible in its pixels.
COSINE: Noise = {"beta_schedule": "squaredcos_cap_v2", "prediction_type": "sample"}


def make_scheduler(noise: Noise = STABLE_DIFFUSION_NOISE, order: int = 1) -> Any:
    """DPM-Solver++, whose first order is DDIM.

    diffusers' DDIMScheduler gives the same steps, but only for counts that divide 1,000.
    """
    return DPMSolverMultistepScheduler(
        num_train_timesteps=TRAINING_STEPS,
        solver_order=order,
        final_sigmas_type="sigma_min",
        euler_at_final=True,
        **noise,
    )


def time_steps(sampling: Sampling) -> list[int]:
    """Noisiest first."""
    if sampling.fast:
        return list(_FAST_STEPS)
    offsets = [index * TRAINING_STEPS // sampling.steps for index in range(sampling.steps)]
    # The authors' spacing counts up from 1, which leaves no room for a lone step or for all 1,000.
    if sampling.sampler == "ddim" and 1 < sampling.steps < TRAINING_STEPS:
        return [offset + 1 for offset in reversed(offsets)]
    return [TRAINING_STEPS - 1 - offset for offset in offsets]


def denoise(
    predict: Callable[[Tensor, int], Tensor],
    latent: Tensor,
    sampling: Sampling,
    noise: Noise = STABLE_DIFFUSION_NOISE,
) -> Iterator[Tensor]:
    """The latent after each of `time_steps`, starting from unit noise."""
    scheduler = make_scheduler(
        noise, order=2 if sampling.fast or sampling.sampler == "dpm++" else 1
    )
    scheduler.set_timesteps(timesteps=time_steps(sampling))
    for step in scheduler.timesteps:
        latent = scheduler.step(predict(latent, int(step)), step, latent).prev_sample
        yield latent
