import json
import os
import sys
import zipfile
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from helpers import CPU, awakened, largest_difference, psnr
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from bfrffusion.errors import ModelError
from bfrffusion.models.compact.network import Compact, CompactSettings
from bfrffusion.models.format import save_model
from bfrffusion.models.loading import load_model
from bfrffusion.models.registry import REGISTRY
from bfrffusion.options import Sampling

SMALL = CompactSettings(side=64, widths=(8, 8, 16), damage_width=4)

BUNDLED, FAIRFACE = REGISTRY["compact"].locate(), REGISTRY["fairface"].source


@pytest.fixture
def small_file(tmp_path):
    save_model(awakened(Compact(SMALL)), tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.fixture(scope="module")
def released(released_weights):
    return released_weights("tiny")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Stands in for the hub client: every repository is this folder. Lists what was asked for."""
    asked = []

    def download(repository, revision, allow_patterns, force_download):
        asked.append((repository, *allow_patterns))
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    return asked


def with_header(path, **changes):
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["bfrffusion"]) | changes
    changed = path.with_name("changed.safetensors")
    save_file(load_file(path), changed, {"bfrffusion": json.dumps(header)})
    return changed


def test_a_file_of_the_first_release_opens_as_the_network_that_it_was(tmp_path):
    model, faces = awakened(Compact(SMALL)), torch.rand(1, 3, 64, 64)
    settings = {"side": 64, "widths": [8, 8, 16], "damage_width": 4}
    header = json.dumps({"format": 1, "kind": "compact", "settings": settings})
    save_file(model.state_dict(), path := tmp_path / "old.safetensors", {"bfrffusion": header})
    noise = torch.randn(1, *model.noise_shape)
    mirrored = model.estimate(faces.flip(3), noise.flip(3)).flip(3)
    both = (model.estimate(faces, noise) + mirrored) / 2
    torch.testing.assert_close(load_model(path)(faces, noise), both)


def test_a_file_carries_its_settings_and_version(tmp_path):
    model, faces = awakened(Compact(SMALL)), torch.rand(2, 3, 64, 64)
    save_model(model, path := tmp_path / "model.safetensors")
    with safe_open(path, "pt") as file:
        assert json.loads(file.metadata()["bfrffusion"]) == {
            "format": 1,
            "kind": "compact",
            "settings": {"side": 64, "widths": [8, 8, 16], "damage_width": 4, "both_views": True},
        }
    loaded = load_model(path).place(CPU, torch.float32)
    assert loaded.settings == SMALL
    torch.testing.assert_close(loaded.restore(faces, Sampling()), model.restore(faces, Sampling()))


def test_the_bundled_weights_are_float16_within_40_mib():
    files = list(BUNDLED.parent.glob("*.safetensors"))
    assert sum(file.stat().st_size for file in files) <= 40 * 2**20
    assert {weight.dtype for file in files for weight in load_file(file).values()} == {
        torch.float16
    }


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "needs a newer bfrffusion"),
        ({"kind": "other"}, "'other' model"),
        ({"settings": {"side": 65}}, "header is damaged"),
        ({"settings": {"side": 64, "widths": [8, 8, 8], "damage_width": 4}}, "wrong shape"),
    ],
)
def test_a_header_that_does_not_fit_is_explained(small_file, changes, cause):
    with pytest.raises(ModelError, match=cause):
        load_model(with_header(small_file, **changes))


def test_weights_that_overflow_float16_are_not_written(tmp_path):
    model = Compact(SMALL).requires_grad_(False)
    model.stem.bias[0] = 1e6
    with pytest.raises(ModelError, match=r"stem\.bias"):
        save_model(model, tmp_path / "model.safetensors", torch.float16)
    assert not list(tmp_path.iterdir())


def test_every_form_of_the_released_checkpoint_gives_one_model(released, tiny_checkpoint, tmp_path):
    torch.save(released, tmp_path / "bare.ckpt")
    torch.save({"state_dict": released, "epoch": 3, "callbacks": {}}, tmp_path / "lightning.ckpt")
    save_file(released, tmp_path / "safe.safetensors")
    save_file(released, tmp_path / "misnamed.ckpt")
    expected = load_model(tiny_checkpoint).state_dict()
    for path in tmp_path.iterdir():
        torch.testing.assert_close(load_model(path).state_dict(), expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    "name",
    [
        "betas",
        "control_model.mid2.attn.temperature",
        "cond_stage_model.transform_out.2.bias",
        "model.diffusion_model.input_blocks.3.0.op.bias",
        "model.diffusion_model.output_blocks.7.1.proj_in.weight",
        "first_stage_model.decoder.mid.attn_1.q.weight",
    ],
)
def test_a_released_checkpoint_must_be_whole(released, tmp_path, name):
    save_file({key: tensor for key, tensor in released.items() if key != name}, tmp_path / "file")
    with pytest.raises(ModelError, match="lacks"):
        load_model(tmp_path / "file")


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("model.diffusion_model.label_emb.weight", (2,), "no place for its model.diffusion_model"),
        ("first_stage_model.extra", (2,), "no place for its first_stage_model.extra"),
        ("control_model.down1.op.extra", (2,), "no place"),
        ("control_model.down1.op.bias", (2,), "wrong shape"),
        ("betas", (1000,), "another noise schedule"),
    ],
)
def test_a_released_checkpoint_must_hold_nothing_else(released, tmp_path, name, shape, cause):
    save_file(released | {name: torch.ones(shape)}, tmp_path / "file")
    with pytest.raises(ModelError, match=cause):
        load_model(tmp_path / "file")


def test_plain_stable_diffusion_is_named(released, tmp_path):
    plain = {k: v for k, v in released.items() if not k.startswith(("control_", "cond_stage_"))}
    torch.save({"state_dict": plain}, tmp_path / "sd.ckpt")
    with pytest.raises(ModelError, match=r"sd\.ckpt: this is plain Stable Diffusion"):
        load_model(tmp_path / "sd.ckpt")


def test_wrong_files_are_named_for_what_they_are(small_file, tmp_path):
    torch.save({"params_ema": {"conv.weight": torch.ones(999)}}, other := tmp_path / "other.pth")
    save_file({"conv.weight": torch.ones(1)}, foreign := tmp_path / "foreign")
    with zipfile.ZipFile(archive := tmp_path / "photos.zip", "w") as file:
        file.writestr("note.txt", "hello")
    for content, cause in {
        b"": "empty",
        b"<!DOCTYPE html><html>": "web page",
        b"version https://git-lfs.github.com/spec/v1": "Git LFS pointer",
        b"\x89PNG\r\n\x1a\n\0\0": "neither a safetensors file nor a PyTorch checkpoint",
        small_file.read_bytes()[:-10]: "cut short",
        other.read_bytes()[:2000]: "cut short",
        other.read_bytes().replace(b"\x80\x3f", b"\0\0", 9): "damaged",
        other.read_bytes(): "some other network",
        foreign.read_bytes(): "some other network",
        archive.read_bytes(): "no PyTorch checkpoint",
    }.items():
        (tmp_path / "wrong.ckpt").write_bytes(content)
        with pytest.raises(ModelError, match=rf"wrong\.ckpt: .*{cause}"):
            load_model(tmp_path / "wrong.ckpt")


def test_pickled_code_is_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": {}, "callbacks": Trap()}, tmp_path / "trap.ckpt")
    with pytest.raises(ModelError, match="could run code"):
        load_model(tmp_path / "trap.ckpt")
    assert not (tmp_path / "ran").exists()


def test_a_hub_id_or_a_folder_finds_its_file(small_file, hub):
    assert load_model(small_file.parent).settings == SMALL
    assert load_model("owner/name").settings == SMALL
    small_file.rename(small_file.with_name("best.safetensors"))
    assert load_model("owner/name:best.safetensors").settings == SMALL
    assert hub == [("owner/name", "model.safetensors"), ("owner/name", "best.safetensors")]
    with pytest.raises(ModelError, match="owner/name:file"):
        load_model("owner/name")


@pytest.mark.parametrize("typo", ["compcat", "runs/model.safetensors", "a/b/c", "./a/b", "/a/b"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, typo):
    with pytest.raises(ModelError, match="no such model file"):
        load_model(typo)
    assert hub == []


def test_a_download_with_another_hash_is_refused(hub, tmp_path):
    (tmp_path / FAIRFACE.filename).write_bytes(b"something else")
    with pytest.raises(ModelError, match=r"SHA-256.*--fairface"):
        FAIRFACE.locate()


def test_a_failed_download_says_how_to_pass_the_file(hub, monkeypatch):
    def fail(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fail)
    with pytest.raises(ModelError, match=r"Could not download.*--fairface"):
        FAIRFACE.locate()


def test_a_missing_extra_is_named(cli, tiny_checkpoint, monkeypatch, tmp_path):
    monkeypatch.delitem(sys.modules, "bfrffusion.models.bfrffusion.released", raising=False)
    monkeypatch.setitem(sys.modules, "diffusers.loaders.single_file_utils", None)
    call = cli("convert", tiny_checkpoint, "-o", tmp_path / "model.safetensors")
    assert call.status == 1
    assert f'pip install --editable "{Path(__file__).parents[2]}[paper]"' in call.err


@pytest.mark.slow
def test_convert_keeps_the_results(cli, tiny_checkpoint, portrait, tmp_path):
    single, half = tmp_path / "single.safetensors", tmp_path / "half.safetensors"
    assert cli("convert", tiny_checkpoint, "-o", single).status == 0
    assert cli("convert", tiny_checkpoint, "-o", half, "--half").status == 0
    assert half.stat().st_size < 0.51 * single.stat().st_size
    Image.fromarray(portrait).save(face := tmp_path / "face.png")
    results = []
    for number, model in enumerate([tiny_checkpoint, single, half]):
        folder = tmp_path / str(number)
        call = cli(
            "restore", face, "-o", folder, "--aligned", "--exact", "--steps", 2, "--model", model
        )
        assert call.status == 0
        results.append(np.asarray(Image.open(folder / "face.png")))
    assert results[0].shape == (512, 512, 3)
    assert largest_difference(results[0], results[1]) <= 1
    assert 40 < psnr(results[0], results[2]) < 100


def test_convert_never_replaces_its_input(cli, small_file):
    call = cli("convert", small_file, "-o", small_file, "--half", "--overwrite")
    assert (call.status, "never overwritten" in call.err) == (2, True)
