"""Real processes: killed, resumed and working together."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from helpers import launch, log_of, losses_of, settings_options
from safetensors.torch import load_file

from bfrffusion.cli import main
from bfrffusion.training.distributed import share_out

pytestmark = pytest.mark.slow

CONFIGS = Path(__file__).parents[2] / "configs"
# The decoder joins after step 2. Three faces fall unevenly to two processes.
RECIPE = "steps=5", "batch_size=3", "checkpoint_every=1", "keep_checkpoints=5", "log_every=1"


def arguments(faces, run, *changes):
    options = settings_options(*RECIPE, "validation_faces=0", "mixed_precision=false", *changes)
    return ["train", "paper-tiny", "--data", str(faces), "-o", str(run), *options]


@pytest.fixture(scope="module")
def unbroken(faces, tmp_path_factory):
    with pytest.raises(SystemExit, match="0"):
        main(arguments(faces, run := tmp_path_factory.mktemp("unbroken")))
    return run


def stopped_after(step, run, copy):
    shutil.copytree(run, copy, copy_function=shutil.copyfile)
    (copy / "model.safetensors").unlink()
    for later in range(step + 1, 6):
        shutil.rmtree(copy / f"checkpoints/step-{later}")
    return copy


def same_model(first, second):
    return (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()


def assert_close_runs(run, unbroken):
    """Sums taken in another order differ by rounding, far less than any one sample's effect."""
    assert losses_of(run) == pytest.approx(losses_of(unbroken), rel=1e-4)
    ours, theirs = (load_file(r / "model.safetensors") for r in (run, unbroken))
    first = load_file(unbroken / "checkpoints/step-1/model.safetensors")
    for name in ("pdum.unet.conv_out.weight", "mfem.down.0.weight"):
        moved = (theirs[name] - first[f"model.{name}"]).norm()
        assert (ours[name] - theirs[name]).norm() < 0.01 * moved
    frozen = "pdum.unet.conv_in.weight"
    assert torch.equal(ours[frozen], first[f"model.{frozen}"])


@pytest.mark.parametrize("step", [1, 2, 3, 5])
def test_a_resume_on_either_side_of_the_boundary_gives_the_same_bits(
    cli, faces, unbroken, tmp_path, step
):
    run = stopped_after(step, unbroken, tmp_path / "run")
    assert f"resuming from step {step}" in cli(*arguments(faces, run)).out
    assert same_model(run, unbroken)
    assert log_of(run) == log_of(unbroken)


def test_a_kill_while_a_checkpoint_is_written_loses_nothing(cli, faces, unbroken, tmp_path):
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    command = [sys.executable, "-m", "bfrffusion", *arguments(faces, tmp_path)]
    with subprocess.Popen(command, env=environment) as process:
        for awaited in ("checkpoints/step-1", "checkpoints/.partial/model.safetensors"):
            while not (tmp_path / awaited).exists():
                assert process.poll() is None
                time.sleep(0.001)
        process.kill()
    assert "resuming from step" in cli(*arguments(faces, tmp_path)).out
    assert same_model(tmp_path, unbroken)


def test_accumulation_gives_the_whole_batchs_step(cli, faces, unbroken, tmp_path):
    assert cli(*arguments(faces, tmp_path, "micro_batch_size=2")).status == 0
    assert_close_runs(tmp_path, unbroken)


def test_two_processes_match_one_and_resume_to_the_same_bits(cli, faces, unbroken, tmp_path):
    output = launch(*arguments(faces, whole := tmp_path / "whole", "micro_batch_size=1"))
    assert output.count("the trained model is") == 1
    assert (whole / "checkpoints/step-5/random_states_1.pkl").exists()
    assert_close_runs(whole, unbroken)
    resumed = stopped_after(1, whole, tmp_path / "resumed")
    launch(*arguments(faces, resumed, "micro_batch_size=1"))
    assert same_model(resumed, whole)
    alone = stopped_after(3, whole, tmp_path / "alone")
    assert cli(*arguments(faces, alone)).status == 0
    assert_close_runs(alone, unbroken)


@pytest.mark.full
def test_fsdp_matches_one_process_and_resumes(faces, unbroken, tmp_path):
    def train(run, *changes):
        script = [Path(__file__).with_name("fsdp_on_cpu.py")]
        options = ["--config_file", CONFIGS / "fsdp.yaml"]
        changes = "gradient_checkpointing=true", *changes
        launch(*arguments(faces, run, *changes), script=script, options=options)

    train(whole := tmp_path / "whole")
    assert len(list(whole.glob("checkpoints/step-5/optimizer_0/*.distcp"))) == 2
    assert_close_runs(whole, unbroken)
    train(resumed := stopped_after(2, whole, tmp_path / "resumed"))
    assert same_model(resumed, whole)
    half = "mixed_precision=true", "model.mfem_block=residual", "remember_latents=true"
    train(tmp_path / "half", *half, "steps=2", "validate_every=1", "validation_faces=1")
    assert (tmp_path / "half/samples/step-2.jpg").exists()


@pytest.mark.parametrize("processes", [1, 3, 4, 6, 128])
@pytest.mark.parametrize("most", [1, 4, 64])
def test_the_batch_is_64_whatever_the_number_of_processes(processes, most):
    shares = share_out(64, processes, most)
    parts = [part for share in shares for part in share]
    assert sorted(position for part in parts for position in part) == list(range(64))
    assert (len(shares), len(set(map(len, shares)))) == (processes, 1)
    assert max(map(len, parts)) <= most


@pytest.mark.parametrize("name", ["one-gpu", "ddp", "ddp-machines", "fsdp"])
def test_accelerate_reads_the_ready_configurations(name):
    assert load_config_from_file(str(CONFIGS / f"{name}.yaml")).mixed_precision == "bf16"
