"""The paper's recipe and its ablations, at the size of paper-tiny."""

import resource
import shutil
import subprocess
import sys
from dataclasses import asdict

import pytest
import torch
from helpers import log_of, settings_options, tiny_paper_settings
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from bfrffusion.data.split import split_folder
from bfrffusion.models.loading import load_model
from bfrffusion.training.diffusion import add_noise
from bfrffusion.training.paper import PaperObjective
from bfrffusion.training.presets import load_recipe

ADDED = {"sdrm", "mfem", "ttpm"}
ENCODER, DECODER = {"conv_in", "down_blocks"}, {"up_blocks", "conv_norm_out", "conv_out"}
UNET = ENCODER | DECODER | {"time_embedding", "mid_block"}
SIZES = [f"model.{k}={v}" for k, v in asdict(tiny_paper_settings()).items() if type(v) is int]
SHORT = "steps=2", "batch_size=1", "validation_faces=0", "mixed_precision=false", "log_every=1"


@pytest.fixture
def train(cli, faces):
    def call(run, *changes, preset="paper-tiny", data=faces):
        return cli("train", preset, "--data", data, "-o", run, *settings_options(*SHORT, *changes))

    return call


def changed_parts(before, after):
    names = (name for name in before if not torch.equal(before[name], after[name]))
    return {name.removeprefix("pdum.unet.").partition(".")[0] for name in names}


def weights_at(run, step):
    weights = load_file(run / f"checkpoints/step-{step}/model.safetensors")
    return {name.removeprefix("model."): weight for name, weight in weights.items()}


@pytest.mark.parametrize(
    ("preset", "first", "second", "setting"),
    [
        ("paper", ADDED, ADDED | DECODER, {}),
        ("paper-a", ADDED, ADDED | DECODER, {"image_encoder": "unshuffle"}),
        ("paper-b", ADDED, ADDED | DECODER, {"add_latent": False}),
        ("paper-c", ADDED, ADDED | DECODER, {"mfem_block": "residual"}),
        ("paper-d", ADDED, ADDED | DECODER, {"mfem_block": "unmodulated"}),
        ("paper-e", ADDED, ADDED | DECODER, {"prompt": "timeless"}),
        ("paper-f", ADDED - {"ttpm"}, ADDED - {"ttpm"} | DECODER, {"prompt": "clip"}),
        ("paper-g", ADDED | UNET, ADDED | UNET, {}),
        ("paper-h", ADDED, ADDED, {}),
        ("paper-i", ADDED, ADDED | UNET, {}),
        ("paper-j", ADDED, ADDED | ENCODER, {}),
    ],
)
@pytest.mark.slow
def test_which_weights_each_phase_changes(
    train, stable_diffusion, tmp_path, preset, first, second, setting
):
    changes = [*SIZES, f"stable_diffusion={stable_diffusion}", "checkpoint_every=1"]
    torch.manual_seed(0)
    start = PaperObjective(load_recipe(preset, changes)).model.state_dict()
    pretrained = load_file(stable_diffusion / "unet/diffusion_pytorch_model.safetensors")
    kept = torch.equal(start["pdum.unet.conv_in.weight"], pretrained["conv_in.weight"])
    assert kept == (preset != "paper-g")

    assert train(tmp_path, *changes, preset=preset).status == 0
    result = load_model(tmp_path)
    assert changed_parts(start, weights_at(tmp_path, 1)) == first
    assert changed_parts(weights_at(tmp_path, 1), result.state_dict()) == second
    assert result.settings == tiny_paper_settings(**setting)


def test_the_loss_is_the_error_of_the_noise_in_eq_13(faces):
    objective = PaperObjective(load_recipe("paper-tiny"))
    batch = objective.stream(split_folder(faces, 0).training, held_out=False)[range(3)].on("cpu")
    seen = {}
    objective.model.register_forward_hook(lambda _, given, out: seen.update(z=given[0], out=out))
    loss = objective(batch, 0)["loss"]

    posterior = objective.model.autoencoder.vae.encode(2 * batch.target - 1).latent_dist
    generators = batch.generators()
    clean = 0.18215 * posterior.sample(generators)
    steps = add_noise(clean, objective.scheduler, generators).steps
    betas = torch.linspace(0.00085**0.5, 0.012**0.5, 1000) ** 2
    kept = (1 - betas).cumprod(0)[steps].view(3, 1, 1, 1)
    noise = (seen["z"] - kept.sqrt() * clean) / (1 - kept).sqrt()
    assert len(set(steps.tolist())) == 3
    assert float(noise.std()) == pytest.approx(1, abs=0.1)
    torch.testing.assert_close(loss, (seen["out"] - noise).square().mean(), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_optimiser_follows_the_schedule_and_tensorboard_shows_it(cli, train, faces, tmp_path):
    call = train(run := tmp_path / "run", "steps=4", "decay_from=0.25", "validation_faces=1")
    rates = [entry["learning_rate"] for entry in log_of(run) if "loss" in entry]
    assert rates == pytest.approx([1e-3, 1e-3, 0.75e-3, 0.25e-3])
    (group,) = torch.load(run / "checkpoints/step-4/optimizer.bin")["param_groups"]
    assert (group["lr"], group["betas"], group["weight_decay"]) == (rates[-1], (0.9, 0.999), 0.01)
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.value for event in board.Scalars("learning_rate")] == pytest.approx(rates)
    assert (board.Images("samples")[0].height, "faces/s" in call.out) == (3 * 64, True)
    model = "--model", run / "model.safetensors", "--steps", 2
    assert cli("restore", faces / "0.png", "-o", tmp_path / "out", "--aligned", *model).status == 0


@pytest.mark.parametrize("change", ["gradient_checkpointing=true", "remember_latents=true"])
@pytest.mark.slow
def test_saving_memory_or_time_changes_no_bit(train, faces, tmp_path, change):
    (data := tmp_path / "data").mkdir()
    shutil.copy(faces / "0.png", data)  # so that a latent comes again
    for name, changes in {"plain": [], "saving": [change]}.items():
        assert train(tmp_path / name, "batch_size=2", *changes, data=data).status == 0
    assert not changed_parts(*(weights_at(tmp_path / name, 2) for name in ("plain", "saving")))


@pytest.mark.slow
def test_bfloat16_rounds_the_loss_and_keeps_float32_weights(train, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    for mixed in ("true", "false"):
        assert train(tmp_path / mixed, f"mixed_precision={mixed}").status == 0
    half, full = (log_of(tmp_path / mixed)[1]["loss"] for mixed in ("true", "false"))
    assert 0 < abs(half - full) < 0.05 * full
    assert {w.dtype for w in weights_at(tmp_path / "true", 2).values()} == {torch.float32}


def test_gradient_checkpointing_keeps_fewer_activations(faces):
    def kept(change):
        objective, sizes = PaperObjective(load_recipe("paper-tiny", [change])), []
        batch = objective.stream(split_folder(faces, 0).training, held_out=False)[[0]].on("cpu")
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
            objective(batch, 1)
        return sum(sizes)

    assert kept("gradient_checkpointing=true") < kept("gradient_checkpointing=false") / 2


def test_fine_tuning_starts_from_a_released_checkpoint_and_then_from_ours(
    train, tiny_checkpoint, tmp_path
):
    source = tiny_checkpoint
    for run in (tmp_path / "first", tmp_path / "second"):
        changes = f"start_from={source}", "model.side=64", "steps=1"
        assert train(run, *changes, preset="paper-finetune").status == 0
        before, after = load_model(source).state_dict(), load_model(run).state_dict()
        assert changed_parts(before, after) == ADDED | DECODER
        torch.testing.assert_close(before, after, atol=3e-5, rtol=0)
        source = run / "model.safetensors"
    call = train(tmp_path / "other", f"start_from={source}", preset="paper-a")
    assert (call.status, "model.image_encoder" in call.err) == (2, True)
    assert "'compact' model" in train(tmp_path / "other", "start_from=compact").err


def test_ready_pairs_are_found_and_checked(train, faces, tmp_path):
    for half in ("hq", "lq"):
        shutil.copytree(faces, tmp_path / "set/train" / half)
    assert train(tmp_path / "run", "steps=1", data=tmp_path / "set/train").status == 0
    assert "sets of pairs inside" in train(tmp_path / "other", data=tmp_path / "set").err
    (tmp_path / "set/train/lq/2.png").write_bytes(b"")
    assert (
        "lq/2.png: the file is empty" in train(tmp_path / "other", data=tmp_path / "set/train").err
    )
    (tmp_path / "set/train/lq/2.png").unlink()
    assert "hq/2.png" in train(tmp_path / "other", data=tmp_path / "set/train").err


@pytest.mark.full
def test_the_full_size_model_takes_a_step_in_each_phase(faces, tmp_path):
    changes = "stable_diffusion=", "gradient_checkpointing=true", "checkpoint_every=1"
    options = "--data", faces, "-o", tmp_path, *settings_options(*SHORT, *changes)
    subprocess.run([sys.executable, "-m", "bfrffusion", "train", "paper", *options], check=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.1f} GB")
    first, second = (weights_at(tmp_path, step) for step in (1, 2))
    assert first["sdrm.image.14.weight"].any()  # it started at zero
    assert changed_parts(first, second) == ADDED | DECODER
    state = torch.load(tmp_path / "checkpoints/step-1/optimizer.bin", mmap=True)["state"]
    assert sum(each["exp_avg"].numel() for each in state.values()) == pytest.approx(334e6, rel=0.01)
    shutil.rmtree(tmp_path)  # 25 GB
