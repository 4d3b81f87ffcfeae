import json

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy.spatial.distance import cdist, pdist
from transformers import AutoModel

from bfrffusion.errors import ModelError
from bfrffusion.evaluation.dino import Dino
from bfrffusion.evaluation.summary import estimate
from bfrffusion.evaluation.unreality import pseudo_values, unreality
from bfrffusion.media.picture import resize
from bfrffusion.media.tensors import to_batch, to_imagenet


def by_definition(faces, real):
    figures = []
    for part in np.s_[:, :2], np.s_[:, 2:3], np.s_[:, 3:]:
        x, y = (each[part].reshape(-1, each.shape[2]) for each in (faces, real))
        x, y = x / y.std(0, ddof=1), y / y.std(0, ddof=1)
        squares = [pdist(x) ** 2, pdist(y) ** 2, cdist(x, y) ** 2]
        width = np.percentile(squares[1], 50, method="lower")
        own, reals, between = (np.exp(-each / width).mean() for each in squares)
        figures.append(own + reals - 2 * between)
    return 100 * np.mean(figures)


def test_unreality_is_the_unbiased_mmd_and_its_interval_is_as_wide_as_new_samples_vary():
    rng = np.random.default_rng(0)
    real = rng.normal(size=(30, 6, 4))
    samples = rng.normal(0.7, size=(150, 40, 1, 4)) + rng.normal(0, 0.5, size=(150, 40, 6, 4))
    assert unreality(samples[0], real) == pytest.approx(by_definition(samples[0], real), rel=1e-4)
    widths = [np.ptp(estimate(pseudo_values(each, real)).interval) for each in samples[:10]]
    spread = np.std([unreality(each, real) for each in samples])
    assert np.mean(widths) == pytest.approx(2 * 1.96 * spread, rel=0.2)


@pytest.mark.slow
def test_the_real_networks_through_the_command(cli, tmp_path, monkeypatch, astronaut):
    monkeypatch.chdir(tmp_path)
    sharp = [resize(astronaut[10:220, 120:330], (512, 512))]
    sharp.append(sharp[0][:, ::-1].copy())
    blurred = [cv2.GaussianBlur(face, (0, 0), 6) for face in sharp]
    for folder, faces in {"sharp": sharp, "blurred": blurred}.items():
        (tmp_path / folder).mkdir()
        for number, face in enumerate(faces):
            Image.fromarray(face).save(f"{folder}/{number}.png")

    assert cli("evaluate", "sharp", "--input", "blurred", "--json", "a.json").status == 0
    result = json.loads((tmp_path / "a.json").read_text())
    assert result["networks"].keys() == {"unreality"}
    assert result["differences"][0]["mean"]["unreality"] < -5

    cli("evaluate", "blurred", "--reference", "sharp", "--metrics", "dino", "--json", "a.json")
    network = AutoModel.from_pretrained("facebook/dinov2-small").requires_grad_(False)
    pair = to_imagenet(to_batch([resize(each[0], (448, 448)) for each in (sharp, blurred)]))
    expected = 1 - torch.cosine_similarity(*network(pair).last_hidden_state[:, 1:]).mean()
    first, _ = json.loads((tmp_path / "a.json").read_text())["images"]
    assert first["dino"] == pytest.approx(float(expected), abs=1e-4)

    Image.new("RGB", (64, 48)).save("sharp/1.png")
    assert "aligned faces, which are square" in cli("evaluate", "sharp").err


def test_other_weights_are_not_taken_for_dino(tmp_path):
    save_file({"conv.weight": torch.ones(1)}, file := tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="dinov2-small"):
        Dino(file)
