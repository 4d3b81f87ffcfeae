import cv2
import numpy as np
import pytest
import skimage.data
from helpers import log_of, settings_options
from PIL import Image

from bfrffusion.data.photos import HalvedPhotos
from bfrffusion.data.prints import PrintSamples
from bfrffusion.data.split import split_folder
from bfrffusion.models.background.network import Background, BackgroundSettings
from bfrffusion.models.loading import load_any_model

SMALL = "model.side=64", "batch_size=4", "validation_faces=2", "ema=0"


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number in range(8):
        Image.fromarray(skimage.data.coffee()[30 * number :, 50 * number :][:150, :180]).save(
            folder / f"{number}.png"
        )
    return folder


def test_holes_cover_the_marks_and_overlays_are_used(photos, tmp_path):
    Image.new("LA", (128, 128), (0, 255)).save(veil := tmp_path / "veil.png")
    examples = split_folder(photos, 0).training
    plain, veiled = (PrintSamples(examples, 64, 0, each)[range(30)] for each in ([], [veil]))
    assert (plain.holes[plain.change >= 10] == 255).all()
    assert 0.01 < (plain.change >= 10).float().mean() < 0.2
    assert (veiled.change >= 10).float().mean() > 0.2
    whole = PrintSamples(examples, 64, 1)[range(8)]
    assert whole.worn.equal(whole.whole)


@pytest.mark.slow
def test_repair_learns_and_its_model_repairs(cli, photos, tmp_path):
    sizes = "model.finder=[8,8]", "model.filler=[8,8]", "steps=60", "log_every=30"
    call = cli(
        "train",
        "repair",
        "--data",
        photos,
        "-o",
        tmp_path / "run",
        *settings_options(*SMALL, *sizes),
    )
    assert call.status == 0, call.err
    first, last = (line for line in log_of(tmp_path / "run") if "loss" in line)
    assert last["finding"] < first["finding"]
    assert last["fading"] < first["fading"]
    options = "--repair", "all", "--repair-model", tmp_path / "run/model.safetensors"
    assert cli("restore", photos / "0.png", "-o", tmp_path / "out", *options).status == 0


@pytest.mark.slow
def test_background_learns_and_its_model_enlarges(cli, photos, vgg, tmp_path):
    sizes = (
        "model.widths=[16,16]",
        "steps=200",
        "perceptual_from=0.98",
        f"vgg={vgg}",
    )
    options = settings_options(*SMALL, *sizes)
    assert (
        cli("train", "background", "--data", photos, "-o", tmp_path / "run", *options).status == 0
    )
    upscaler = tmp_path / "run/model.safetensors"
    batch = HalvedPhotos(split_folder(photos, 0).training, 64, seed=5)[range(64)].on("cpu")
    networks = load_any_model(upscaler).float(), Background(BackgroundSettings())
    trained, untrained = ((net(batch.input) - batch.target).square().mean() for net in networks)
    assert trained < 0.98 * untrained
    assert (
        cli("restore", photos / "0.png", "-o", tmp_path / "out", "--upscaler", upscaler).status == 0
    )
    plain = cv2.resize(cv2.imread(photos / "0.png"), (360, 300), interpolation=cv2.INTER_CUBIC)
    assert 0.2 < np.abs(cv2.imread(tmp_path / "out/0.png") - plain.astype(int)).mean() < 5


def test_a_photograph_smaller_than_a_crop_is_named(cli, photos, tmp_path):
    Image.new("RGB", (100, 300)).save(photos / "narrow.png")
    call = cli(
        "train", "repair", "--data", photos, "-o", tmp_path / "run", "--set", "validation_faces=1"
    )
    assert "narrow.png: it is smaller than a crop" in call.err
