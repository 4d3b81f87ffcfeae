"""Recipes and runs of `compact` that release 0.1.0 stored."""

import json
import shutil

import pytest
import torch
from helpers import awakened, log_of, settings_options
from safetensors.torch import save_file

from bfrffusion.data.split import split_folder
from bfrffusion.models.compact.network import Compact, CompactSettings
from bfrffusion.models.loading import load_model
from bfrffusion.training.presets import load_recipe

RECIPE = json.loads("""{
"start_from": "compact", "seed": 0, "steps": 4, "minutes": 5.0, "batch_size": 1,
"micro_batch_size": 0, "learning_rate": 1e-9, "warm_up_until": 0.005, "decay_from": 0.5,
"decay": "linear", "clip_norm": 0.5, "ema": 0.995, "validation_faces": 1, "validate_every": 500,
"checkpoint_every": 100, "keep_checkpoints": 2, "log_every": 25, "workers": null,
"mixed_precision": true, "model_dtype": "float16",
"mix": {"clean": 0.03, "mild": 0.13, "paper": 0.38, "severe": 0.22, "small": 0.04, "scan": 0.12,
        "shaken": 0.03, "reposted": 0.05},
"monochrome": 0.12, "misaligned": 0.25, "cut_off": 0.05, "lettered": 0.06, "faded": 0.06,
"balance_skin_tones": true, "repeats": {}, "objective": "compact",
"model": {"side": 64, "widths": [8, 8, 8], "damage_width": 64}, "weight_decay": 0.1, "patch": 32,
"perceptual_from": 0.25, "both_views_from": 0.8, "pixel_weight": 1.6, "lpips_weight": 0.3,
"eyes_and_mouth": 4.0, "adversarial_weight": 0.012, "vgg": null}""")


@pytest.mark.slow
def test_a_stopped_run_goes_on_with_its_own_recipe_and_weights(cli, faces, vgg, tmp_path):
    description = {"format": 1, "faces": split_folder(faces, 1).fingerprint, "recipe": RECIPE}
    (tmp_path / "run.json").write_text(json.dumps(description))
    (checkpoint := tmp_path / "checkpoints/step-2").mkdir(parents=True)
    old = awakened(Compact(CompactSettings(**RECIPE["model"])))
    weights = old.state_dict(prefix="model.") | {"discriminator.heads.0.0.bias": torch.zeros(32)}
    save_file(weights, checkpoint / "model.safetensors")
    torch.save(old.state_dict(), checkpoint / "custom_checkpoint_0.pkl")
    torch.save({"position": 2.0}, checkpoint / "custom_checkpoint_1.pkl")

    def train(*changes):
        options = settings_options("steps=4", "adversarial_weight=0.012", f"vgg={vgg}", *changes)
        return cli("train", "compact", "--data", faces, "-o", tmp_path, *options)

    assert "other values of: seed" in train("seed=1").err
    for _ in range(2):  # the second time, the folder has today's format and the checkpoint has not
        assert "resuming from step 2" in train().out
        result = load_model(tmp_path).float()
        assert (result.settings, log_of(tmp_path)[-1]["step"]) == (old.settings, 4)
        torch.testing.assert_close(result.state_dict(), old.state_dict(), atol=1e-3, rtol=1e-3)
        (tmp_path / "model.safetensors").unlink()
        shutil.rmtree(tmp_path / "checkpoints/step-4")


@pytest.mark.parametrize("multiple", [0, 0.5, 2])
def test_an_adversarial_weight_keeps_its_share_of_the_default(tmp_path, multiple):
    (file := tmp_path / "old.toml").write_text(
        f'preset = "compact"\nadversarial_weight = {0.024 * multiple}'
    )
    wanted = multiple * load_recipe("compact").adversarial_ratio
    assert load_recipe(str(file)).adversarial_ratio == pytest.approx(wanted)
