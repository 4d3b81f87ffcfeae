import json
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, UNet2DConditionModel
from helpers import CPU, awakened, psnr, tiny_paper_settings
from PIL import Image

from bfrffusion import Restorer
from bfrffusion.devices import fast_dtype, without_tf32
from bfrffusion.errors import ModelError
from bfrffusion.jobs.settings import fingerprint
from bfrffusion.models.bfrffusion.fast_layers import replacements
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.pdum import unet_config
from bfrffusion.models.bfrffusion.sampling import denoise, make_scheduler, time_steps
from bfrffusion.models.bfrffusion.settings import ABLATIONS, PaperSettings
from bfrffusion.models.format import save_model
from bfrffusion.models.loading import load_model
from bfrffusion.models.outside.fast_layers import use_fast_layers
from bfrffusion.options import Options, Sampling

FEW = Sampling(steps=3)


def tiny(**changes):
    torch.manual_seed(0)
    model = awakened(BFRffusion(tiny_paper_settings(**changes))).place(CPU, torch.float32)
    for weight in model.sdrm.image.parameters():
        weight *= 4 if weight.ndim > 1 else 0  # eight untrained layers would mute the image
    return model


@pytest.fixture(scope="module")
def model():
    return tiny()


@pytest.fixture(scope="module")
def faces():
    return torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(1))


def features_at(model, faces, step=500, seed=0):
    latent = model.noise(len(faces), seed)
    return model.features(latent, model.image_terms(faces), model.terms_at(step))


def test_default_sizes_are_the_released_ones():
    with torch.device("meta"):
        full = BFRffusion(PaperSettings())

    def millions(*modules):
        return round(sum(p.numel() for m in modules for p in m.parameters()) / 1e6, 1)

    assert millions(full.pdum) == 865.9
    assert millions(full.sdrm, full.mfem) == 331.5
    assert millions(full.autoencoder) == 83.7


def test_without_features_pdum_is_diffusers_unet(model, faces):
    plain = UNet2DConditionModel(**unet_config(model.settings))
    plain.load_state_dict(model.pdum.unet.state_dict())
    latent, steps = torch.randn(2, 4, 8, 8), torch.tensor([10, 900])
    time = model.time_terms(steps)
    zeros = [torch.zeros_like(feature) for feature in features_at(model, faces[:2])]
    expected = plain(latent, steps, model.ttpm(model.sinusoids(steps))).sample
    torch.testing.assert_close(model.pdum(latent, time.unet, time.prompt, zeros), expected)


@pytest.mark.parametrize("layers_for", [("cpu", torch.float32), ("cuda", torch.bfloat16)])
@torch.no_grad()
def test_fast_layers_compute_what_the_plain_ones_do(layers_for):
    torch.manual_seed(0)
    plain = awakened(BFRffusion(tiny_paper_settings())).requires_grad_(False)
    for layer in plain.modules():
        if isinstance(layer, torch.nn.GroupNorm):
            layer.weight.uniform_(0.5, 1.5)
    fast = deepcopy(plain)
    use_fast_layers(fast, replacements(torch.device(layers_for[0]), layers_for[1]))
    assert fast.state_dict().keys() == plain.state_dict().keys()
    faces, latent = torch.rand(2, 3, 64, 128), torch.randn(2, 4, 8, 16)
    results = [
        (m(latent, m.image_terms(faces), m.terms_at(500)), m.autoencoder.decode(latent[:1]))
        for m in (fast, plain)
    ]
    torch.testing.assert_close(*results, atol=5e-5, rtol=0)


def test_fast_is_a_setting_of_its_own_and_shows_in_the_report(cli, model, portrait, tmp_path):
    save_model(model, file := tmp_path / "model.safetensors")
    Image.fromarray(portrait).save(face := tmp_path / "face.png")
    report = tmp_path / "report.json"
    command = "restore", face, "--aligned", "--model", file, "-o", tmp_path / "out"
    assert "its own steps" in cli(*command, "--fast", "--steps", 3).err
    assert cli(*command, "--fast", "--report", report).status == 0
    assert json.loads(report.read_text())[0]["fast"] is True
    expected = Restorer.load(file, fast=True).restore(face, aligned=True)
    np.testing.assert_array_equal(Image.open(tmp_path / "out/face.png"), expected.image)
    assert "already done" in cli(*command, "--fast", "--plan", report).out
    assert "with other settings" in cli(*command).err


def test_without_fast_the_settings_have_the_hash_that_ledgers_hold(model, tmp_path):
    (file := tmp_path / "model").write_bytes(b"weights")
    found = fingerprint(Restorer(model), Options(aligned=True), None, file, None)
    assert found.settings.startswith("35bb66428ccd051f")


def test_a_face_does_not_depend_on_its_batch(model, faces):
    together = model.restore(faces, FEW)
    torch.testing.assert_close(together[2:3], model.restore(faces[2:3], FEW), atol=1e-4, rtol=0)
    assert (together[0] - together[1]).abs().max() > 1e-3
    assert (together - model.restore(faces, Sampling(seed=1, steps=3))).abs().max() > 1e-2


def test_concurrent_calls_keep_their_own_features(model, faces):
    alone = [model.restore(face, FEW) for face in faces.split(1)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda face: model.restore(face, FEW), faces.split(1)))
    torch.testing.assert_close(together, alone)


def test_time_and_image_terms_are_computed_once(faces):
    model, calls = tiny(), []
    keys = model.pdum.unet.mid_block.attentions[0].transformer_blocks[0].attn2.to_k
    watched = {"image": model.sdrm.image, "prompt": model.ttpm, "keys": keys}
    watched["modulation"] = model.mfem.blocks[0].modulation
    for name, module in watched.items():
        module.register_forward_hook(lambda *_, name=name: calls.append(name))
    model.restore(faces[:2], FEW)
    model.restore(faces[2:], FEW)
    assert {name: calls.count(name) for name in watched} == dict.fromkeys(watched, 3) | {"image": 2}


def test_a_model_in_training_remembers_no_time_terms(faces):
    model = awakened(BFRffusion(tiny_paper_settings()))
    before = model.restore(faces[:1], FEW)
    with torch.no_grad():
        model.mfem.blocks[0].modulation.bias += 1
    assert not torch.allclose(before, model.restore(faces[:1], FEW), atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "vae_dtype"), [(torch.bfloat16, torch.bfloat16), (torch.float16, torch.float32)]
)
def test_half_precision_is_close_and_spares_the_vae_float16(model, faces, dtype, vae_dtype):
    half = tiny().place(CPU, dtype)
    assert (half.dtype, half.autoencoder.vae.dtype) == (dtype, vae_dtype)
    result = half.restore(faces[:1], FEW)
    assert result.dtype == torch.float32
    assert psnr(255 * result, 255 * model.restore(faces[:1], FEW)) > 35


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
def test_a_non_finite_result_is_an_error(faces, poison):
    broken = tiny()
    broken.autoencoder.vae.decoder.conv_out.bias[0] = poison
    with pytest.raises(ModelError, match="not finite"):
        broken.restore(faces[:1], FEW)


@pytest.mark.parametrize("steps", [2, 10, 50])
def test_ddim_equals_diffusers_ddim_scheduler(steps):
    scheduler = DDIMScheduler.from_config(
        make_scheduler().config,
        steps_offset=1,
        set_alpha_to_one=False,
        clip_sample=False,
        timestep_spacing="leading",
    )
    scheduler.set_timesteps(steps)

    def predict(latent, step):
        return torch.tanh(latent + step / 1000)

    expected = noise = torch.randn(1, 4, 8, 8)
    for step in scheduler.timesteps:
        expected = scheduler.step(predict(expected, step), step, expected).prev_sample
    *_, latent = denoise(predict, noise, Sampling(steps=steps))
    torch.testing.assert_close(latent, expected, atol=1e-4, rtol=1e-4)


def gaussian_error(sampling, spread=0.5):
    """For Gaussian data the best denoiser and the path that it follows are known exactly."""
    signal = make_scheduler().alphas_cumprod.double()
    variance = signal * spread**2 + 1 - signal
    start = variance[time_steps(sampling)[0]].sqrt().float().view(1, 1, 1, 1)
    *_, end = denoise(lambda x, t: x * float((1 - signal[t]).sqrt() / variance[t]), start, sampling)
    return abs(float(end / variance[0].sqrt()) - 1)


@pytest.mark.parametrize("sampler", ["ddim", "dpm++"])
@pytest.mark.parametrize("steps", [1, 3, 30, 333, 600, 999, 1000])
def test_any_step_count_runs_that_many_steps_and_converges(sampler, steps):
    sampling = Sampling(steps=steps, sampler=sampler)
    schedule = time_steps(sampling)
    assert len(set(schedule)) == steps
    assert 1000 * (1 - 1 / steps) - 1 <= schedule[0] <= 999
    assert gaussian_error(sampling) < 5 / steps


def test_fast_beats_as_many_even_steps_and_starts_where_the_default_does():
    fast = Sampling(fast=True)
    steps = time_steps(fast)
    assert (len(steps), steps[0]) == (5, time_steps(Sampling())[0])
    assert gaussian_error(fast) < gaussian_error(Sampling(steps=5, sampler="dpm++")) / 2


def test_dpm_solver_is_nearer_than_ddim_in_few_steps():
    assert gaussian_error(Sampling(steps=20, sampler="dpm++")) < gaussian_error(Sampling(steps=20))


@pytest.mark.parametrize("row", ABLATIONS)
@pytest.mark.slow
def test_each_ablation_restores_and_survives_its_file(row, model, faces, tmp_path):
    ablated = tiny(**ABLATIONS[row])
    assert ablated.state_dict().keys() != model.state_dict().keys()
    save_model(ablated, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors").place(CPU, torch.float32)
    assert loaded.settings == ablated.settings
    torch.testing.assert_close(loaded.restore(faces[:1], FEW), ablated.restore(faces[:1], FEW))


@pytest.mark.parametrize(
    ("row", "removed"),
    [
        (None, None),
        ("a", None),
        ("b", "latent"),
        ("c", None),
        ("d", "time in MFEM"),
        ("e", "time in the prompt"),
        ("f", "time in the prompt"),
    ],
)
def test_each_ablation_removes_its_own_input_alone(row, removed, faces):
    model = tiny(**ABLATIONS.get(row, {}))
    shallow, steps = torch.randn(1, 32, 8, 8), (100, 900)
    pairs = {
        "image": [features_at(model, face)[-1] for face in faces[:2].split(1)],
        "latent": [features_at(model, faces[:1], seed=seed)[-1] for seed in (0, 1)],
        "time in MFEM": [model.mfem(shallow, model.terms_at(step).mfem)[-1] for step in steps],
        "time in the prompt": [model.ttpm(model.sinusoids(torch.tensor([t]))) for t in steps],
    }
    assert {name for name, pair in pairs.items() if torch.equal(*pair)} == {removed} - {None}


@pytest.mark.parametrize(
    "change", [{"side": 100}, {"width": 48}, {"head_size": 0}, {"prompt": "x"}]
)
def test_impossible_settings_are_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        tiny_paper_settings(**change)


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_accelerators_agree_with_the_cpu(model, faces, device):
    if not getattr(torch, device).is_available():
        pytest.skip(f"needs {device}")
    place = torch.device(device)
    result = tiny().place(place, fast_dtype(place)).restore(faces.to(place), FEW).cpu()
    assert psnr(255 * result, 255 * model.restore(faces, FEW)) > 35


def test_features_command_draws_two_rows_of_maps(cli, model, portrait, tmp_path):
    save_model(model, tmp_path / "model.safetensors")
    Image.fromarray(portrait).save(face := tmp_path / "face.png")
    command = "features", face, "--steps", 10, "-o", tmp_path / "maps.png", "--model"
    assert "Only the paper's model" in cli(*command, "compact").err
    assert cli(*command, tmp_path / "model.safetensors").status == 0
    page = np.asarray(Image.open(tmp_path / "maps.png"))
    assert page.shape == (460, 2008, 3)
    tiles = [page[8:200, 8 + 200 * n : 200 + 200 * n].tobytes() for n in range(10)]
    assert len(set(tiles)) == 10
    assert "already exists" in cli(*command, tmp_path / "model.safetensors").err


@pytest.mark.slow
def test_one_compiled_graph_serves_every_step(model, faces, compiled_graphs):
    compiled = tiny()
    compiled.compile_pass()
    torch.testing.assert_close(compiled.restore(faces[:1], FEW), model.restore(faces[:1], FEW))
    assert len(compiled_graphs) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs cuda")
def test_cuda_graphs_serve_any_batch_mode_and_thread(model, faces):
    card = torch.device("cuda")
    placed, expected = tiny().place(card, torch.float32), model.restore(faces, FEW)

    def check(part):
        result = placed.restore(faces[part].to(card), FEW).cpu()
        torch.testing.assert_close(result, expected[part], atol=2e-3, rtol=0)

    with without_tf32():
        with torch.inference_mode():
            check(slice(0, 2))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check, [slice(0, 1), slice(1, 4), slice(2, 4), slice(3, 4)] * 2))
