"""Against outputs of the authors' implementation, on random weights in the released layout."""

import pytest
import torch
from helpers import CPU
from safetensors.torch import load_file

from bfrffusion.models.bfrffusion.sampling import time_steps
from bfrffusion.models.loading import load_model
from bfrffusion.options import Sampling


@torch.inference_mode()
def compute(model, golden):
    lq, z, t = golden["lq"], golden["z"], golden["t"]
    image, time = model.image_terms(lq), model.time_terms(t)
    sampling = Sampling(steps=len(golden["ddim_timesteps"]))
    *_, latent = model.latents(image, z, sampling)
    return {
        "prompt": model.ttpm(model.sinusoids(t)),
        **{f"feature_{n}": feature for n, feature in enumerate(model.features(z, image, time))},
        "eps": model(z, image, time),
        "ddim_timesteps": torch.tensor(time_steps(sampling)),
        "ddim_latent": latent,
        "ddim_image": 2 * model.autoencoder.decode(latent) - 1,
        "encoded_mean": model.autoencoder.encode(lq),
    }


def assert_parity(checkpoint, golden):
    results = compute(load_model(checkpoint).place(CPU, torch.float32), golden)
    assert results.keys() == golden.keys() - {"lq", "z", "t"}
    for name, result in results.items():
        assert result.shape == golden[name].shape, name
        error = (result - golden[name]).abs().max() / golden[name].abs().max()
        print(f"{name}: {error:.1e}")
        assert error < 1e-4, name


@pytest.mark.slow
def test_tiny_matches_the_authors(shared, tiny_checkpoint):
    assert_parity(tiny_checkpoint, load_file(shared / "oracle/tiny.golden.safetensors"))


@pytest.mark.full
def test_full_matches_the_authors(shared, released_weights, tmp_path):
    checkpoint = tmp_path / "full.ckpt"
    torch.save({"state_dict": released_weights("full")}, checkpoint)
    try:
        assert_parity(checkpoint, load_file(shared / "oracle/full.golden.safetensors"))
    finally:
        checkpoint.unlink()  # pytest would keep its 5 GB
