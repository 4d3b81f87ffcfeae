import runpy
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import torch
import torchvision
from diffusers import AutoencoderKL, DDIMScheduler, UNet2DConditionModel
from helpers import tiny_paper_settings, weights_by_name
from PIL import Image
from safetensors.torch import save_file
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from bfrffusion import Restorer
from bfrffusion.cli import main
from bfrffusion.models.bfrffusion.autoencoder import vae_config
from bfrffusion.models.bfrffusion.pdum import unet_config
from bfrffusion.models.outside.arcface import ArcFace

SHARED = Path(__file__).parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that need gigabytes")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("full") and not config.getoption("--full"):
            item.add_marker(pytest.mark.skip(reason="runs on request: pass --full"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def released_weights(shared):
    """Makes the oracle's random weights in the released layout, "tiny" or "full"."""
    return runpy.run_path(str(shared / "oracle/make_checkpoint.py"))["state_dict"]


@pytest.fixture(scope="session")
def tiny_checkpoint(released_weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "checkpoint_BFRffusion_FFHQ.ckpt"
    torch.save({"state_dict": released_weights("tiny")}, path)
    return path


@pytest.fixture(scope="session")
def restorer():
    return Restorer.load(device="cpu")


@pytest.fixture(scope="session")
def astronaut():
    return skimage.data.astronaut()


@pytest.fixture(scope="session")
def portrait(astronaut):
    """A blurred head and shoulders, 256 px square, with the face's centre near (127, 118)."""
    return cv2.GaussianBlur(np.ascontiguousarray(astronaut[:256, 96:352]), (0, 0), 1.5)


@pytest.fixture(scope="session")
def vgg(tmp_path_factory):
    """Random weights in the published layout, so that these tests download nothing."""
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("vgg") / "model.safetensors"
    save_file(torchvision.models.vgg16().features.state_dict(prefix="features."), path)
    return path


@pytest.fixture(scope="session")
def faces(tmp_path_factory, astronaut):
    folder = tmp_path_factory.mktemp("faces")
    for number in range(6):
        crop = astronaut[8 * number :, 100 + 8 * number :][:192, :192]
        Image.fromarray(cv2.resize(crop, (64, 64))).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="session")
def stable_diffusion(tmp_path_factory):
    """Random weights at `tiny_paper_settings`, in the published layout."""
    path, settings = tmp_path_factory.mktemp("stable-diffusion"), tiny_paper_settings()
    UNet2DConditionModel(**unet_config(settings)).save_pretrained(path / "unet")
    AutoencoderKL(**vae_config(settings.vae_width)).save_pretrained(path / "vae")
    DDIMScheduler().save_pretrained(path / "scheduler")
    sizes = {
        "hidden_size": 48,
        "intermediate_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
    }
    config = CLIPTextConfig(vocab_size=3, bos_token_id=1, eos_token_id=2, pad_token_id=0, **sizes)
    CLIPTextModel(config).save_pretrained(path / "text_encoder")
    vocabulary = {"!": 0, "<|startoftext|>": 1, "<|endoftext|>": 2}
    CLIPTokenizer(vocabulary, [], pad_token="!").save_pretrained(path / "tokenizer")
    return path


@pytest.fixture(autouse=True)
def no_downloads_from_the_web(monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError("no network in tests")

    monkeypatch.setattr(urllib.request, "urlretrieve", refuse)
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path / ".torch"))


@pytest.fixture
def no_hub(monkeypatch):
    """As on a machine that has neither a network nor any cached file."""

    def refuse(*_, **__):
        raise OSError("no network in this test")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)


@pytest.fixture(scope="session")
def arcface(tmp_path_factory):
    """Random weights as the published file holds them: DataParallel's, in the old format."""
    path = tmp_path_factory.mktemp("arcface") / "resnet18_110.pth"
    weights = {f"module.{name}": weight for name, weight in weights_by_name(ArcFace()).items()}
    torch.save(weights, path, _use_new_zipfile_serialization=False)
    return path


@pytest.fixture
def album(tmp_path, portrait, monkeypatch):
    """A working folder that holds `album`, with two faces and one picture without."""
    monkeypatch.chdir(tmp_path)
    Path("album/1961").mkdir(parents=True)
    Image.fromarray(portrait).save("album/face.png")
    Image.fromarray(portrait).save("album/1961/Großmutter [b].JPG", dpi=(150, 150))
    Image.fromarray(portrait[200:]).save("album/collar.jpg")
    for junk in (".DS_Store", "._face.png", "Thumbs.db", "other.xmp", "notes.txt"):
        Path("album", junk).write_text("junk")
    return Path("album")


@pytest.fixture
def compiled_graphs(monkeypatch):
    """What `torch.compile` traces. The graphs run as they are, since making kernels is slow."""
    graphs, compile = [], torch.compile

    def record(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(
        torch, "compile", lambda f, options, **rest: compile(f, backend=record, **rest)
    )
    return graphs


@dataclass
class Call:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Call(stop.value.code, *capsys.readouterr())

    return call
