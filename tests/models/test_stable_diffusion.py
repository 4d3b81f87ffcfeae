"""Starting from Stable Diffusion, shown on a small model in its layout, and the real VAE."""

import json

import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from helpers import psnr, tiny_paper_settings
from transformers import CLIPTextModel

from bfrffusion.errors import ModelError
from bfrffusion.media.reading import read_face
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.bfrffusion.autoencoder import Autoencoder
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.models.bfrffusion.stable_diffusion import load_vae, start_from_stable_diffusion


def test_a_new_model_has_stable_diffusions_weights_and_can_learn(stable_diffusion):
    model = start_from_stable_diffusion(tiny_paper_settings(), stable_diffusion)
    for ours, network, part in (
        (model.pdum.unet, UNet2DConditionModel, "unet"),
        (model.autoencoder.vae, AutoencoderKL, "vae"),
    ):
        torch.testing.assert_close(
            ours.state_dict(), network.from_pretrained(stable_diffusion / part).state_dict()
        )
    image, time = (
        model.image_terms(torch.rand(2, 3, 64, 64)),
        model.time_terms(torch.tensor([5, 700])),
    )
    model(torch.randn(2, 4, 8, 8), image, time).square().mean().backward()
    assert not model.sdrm.image[-1].weight.any()
    assert model.sdrm.image[-1].weight.grad.any()
    assert model.ttpm.prompt.grad.any()


def test_ablation_f_stores_clips_embedding_of_the_empty_prompt(stable_diffusion):
    model = start_from_stable_diffusion(tiny_paper_settings(prompt="clip"), stable_diffusion)
    start_end_and_padding = torch.tensor([[1, 2, 0, 0, 0, 0, 0]])
    expected = CLIPTextModel.from_pretrained(stable_diffusion / "text_encoder")(
        start_end_and_padding
    )[0]
    torch.testing.assert_close(model.state_dict()["ttpm.embedding"], expected[0])


def test_another_network_than_the_settings_describe_is_refused(stable_diffusion):
    with pytest.raises(ModelError, match="attention_head_dim"):
        start_from_stable_diffusion(tiny_paper_settings(head_size=8), stable_diffusion)


def test_the_768_px_model_is_refused(tmp_path):
    (tmp_path / "scheduler").mkdir()
    (tmp_path / "scheduler/scheduler_config.json").write_text(
        json.dumps({"prediction_type": "v_prediction"})
    )
    with pytest.raises(ModelError, match="v_prediction"):
        start_from_stable_diffusion(tiny_paper_settings(), tmp_path)


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(ModelError, match="not Stable Diffusion"):
        start_from_stable_diffusion(tiny_paper_settings(), tmp_path)


@pytest.mark.full
@torch.inference_mode()
def test_the_real_vae_round_trips_faces(shared):
    autoencoder = Autoencoder(load_vae("stabilityai/sd-vae-ft-mse", PaperSettings()))
    faces = to_batch(
        [read_face(path, 512) for path in sorted((shared / "faces/val/hq").iterdir())[:4]]
    )
    latents = autoencoder.encode(faces)
    decoded = autoencoder.decode(latents).clamp(0, 1)
    scores = [psnr(255 * ours, 255 * face) for ours, face in zip(decoded, faces, strict=True)]
    print(f"PSNR {scores}, latents' deviation {latents.std():.2f}")
    assert sum(scores) / len(scores) > 29
    assert 0.7 < latents.std() < 1.3
