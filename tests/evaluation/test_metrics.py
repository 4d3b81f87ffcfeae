"""Each metric against an independent calculation.

metric_networks.json holds what the authors' own ArcFace and landmark code (in
github.com/chenxx89/BFRffusion, under metrics/) gives for the astronaut with `weights_by_name`.
"""

import hashlib
import json
import types
from pathlib import Path

import cv2
import numpy as np
import pytest
import scipy.linalg
import torch
from helpers import packaged_lpips, psnr, weights_by_name
from PIL import Image
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

from bfrffusion.errors import UsageError
from bfrffusion.evaluation import frechet
from bfrffusion.evaluation.inception import load_inception
from bfrffusion.evaluation.landmarks import Landmarks, load_landmarks, peaks
from bfrffusion.evaluation.metrics import Psnr, Ssim
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.outside.arcface import load_arcface
from bfrffusion.models.outside.perceptual import Perceptual

AUTHORS = json.loads((Path(__file__).parent / "metric_networks.json").read_text())


def layout(network):
    shapes = sorted((name, list(tensor.shape)) for name, tensor in network.state_dict().items())
    return hashlib.sha256(json.dumps(shapes).encode()).hexdigest()


@pytest.fixture(scope="module")
def pair(astronaut):
    clean = astronaut[40:168, 160:288]
    return cv2.GaussianBlur(clean, (0, 0), 2), clean


@pytest.fixture(scope="module")
def landmarks(tmp_path_factory):
    path = tmp_path_factory.mktemp("landmarks") / "alignment_WFLW_4HG.pth"
    content = {"state_dict": weights_by_name(Landmarks())}
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


@pytest.fixture(scope="module")
def inception(tmp_path_factory):
    """The layout comes from torch-fidelity, which reads the same published file."""
    path = tmp_path_factory.mktemp("inception") / "random-inception.pth"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "load", lambda *_, **__: {})
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        blank = FeatureExtractorInceptionV3("inception", ["2048"], str(path))
    weights = weights_by_name(blank)
    torch.save({name: w * 2**0.5 if w.ndim > 1 else w for name, w in weights.items()}, path)
    return path


def test_psnr_is_over_all_of_rgb(pair):
    assert Psnr().compare(*pair) == pytest.approx(psnr(*pair))
    assert Psnr().compare(pair[0], pair[0]) == 100


def test_ssim_has_an_11_px_gaussian_window_on_each_channel(pair):
    line = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    window = np.outer(line, line) / line.sum() ** 2

    def mean(x):
        return np.tensordot(np.lib.stride_tricks.sliding_window_view(x, (11, 11), (0, 1)), window)

    a, b = (picture.astype(float) for picture in pair)
    brightness = (2 * mean(a) * mean(b) + 2.55**2) / (mean(a) ** 2 + mean(b) ** 2 + 2.55**2)
    variances = mean(a * a + b * b) - mean(a) ** 2 - mean(b) ** 2
    structure = (2 * (mean(a * b) - mean(a) * mean(b)) + 7.65**2) / (variances + 7.65**2)
    assert Ssim().compare(*pair) == pytest.approx((brightness * structure).mean(), abs=1e-9)


def test_arcface_is_the_authors(arcface, astronaut):
    network = load_arcface(arcface)
    assert layout(network) == AUTHORS["arcface"]["layout"]
    embedding = network.embed([astronaut])[0]
    np.testing.assert_allclose(embedding[:32], AUTHORS["arcface"]["embedding"], atol=1e-5)


def test_the_landmark_network_is_the_authors(landmarks, astronaut):
    network, expected, maps = load_landmarks(landmarks), AUTHORS["landmarks"], []
    assert layout(network) == expected["layout"]
    # Random weights peak on the edges, which their code cannot take, so points come from these.
    inner = np.pad(np.random.default_rng(0).random((98, 60, 60), np.float32), ((0,), (2,), (2,)))
    network.register_forward_hook(
        lambda *given: maps.extend(given[-1]) or torch.tensor(inner)[None]
    )
    points = network.locate(astronaut)
    heat = maps[0][::14, 5::20, 7::20].flatten()
    np.testing.assert_allclose(heat, expected["heat"], atol=1e-4 * float(heat.abs().max()))
    assert points.T.tolist() == [expected["x"], expected["y"]]


def test_a_point_leans_towards_the_higher_neighbour():
    maps = np.zeros((2, 64, 64))
    maps[0, 10, 20], maps[0, 10, 21], maps[0, 9, 20], maps[1, 63, 0] = 1, 0.5, 0.2, 1
    assert peaks(maps).tolist() == [[20.75, 10.25], [0.25, 63.75]]


def test_inception_agrees_with_torch_fidelity_after_the_papers_resizing(inception, astronaut):
    theirs = FeatureExtractorInceptionV3("inception", ["2048"], str(inception))
    small = to_batch([cv2.resize(astronaut.astype(np.float32) / 255, (299, 299))])
    theirs.Conv2d_1a_3x3.register_forward_pre_hook(lambda *_: 2 * small - 1)
    (expected,) = theirs(torch.zeros(1, 3, 299, 299, dtype=torch.uint8))
    ours = load_inception(inception)(to_batch([astronaut]))[0].flatten(1)
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-3 * float(expected.std()))


def test_the_frechet_distance_from_running_sums(monkeypatch):
    monkeypatch.setattr(frechet, "FEATURES", 12)
    rng = np.random.default_rng(0)
    sets = [rng.normal(mean, 1, (150, 12)) @ rng.random((12, 12)) for mean in (0, 1)]
    statistics = []
    for rows in sets:
        moments = frechet.Moments()
        for row in rows:
            moments.add(row)
        statistics.append(moments.statistics(""))
    first, second = (np.cov(rows.T) for rows in sets)
    spread = np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second).real)
    expected = np.square(sets[0].mean(0) - sets[1].mean(0)).sum() + spread
    assert statistics[0].distance_to(statistics[1]) == pytest.approx(expected)


def test_the_papers_statistics_load_and_code_in_a_file_does_not_run(tmp_path):
    mean, cov = np.arange(2048, dtype=np.float32), np.eye(2048)
    content = {"name": "FFHQ", "size": 512, "mean": mean, "cov": cov}
    torch.save(content, path := tmp_path / "stats.pth", _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.", b"numpy.core."))  # as NumPy 1 did
    assert np.array_equal(frechet.load_statistics(path).mean, mean)
    trapped = content | {"object": types.SimpleNamespace()}
    torch.save(trapped, path, _use_new_zipfile_serialization=False)
    with pytest.raises(UsageError, match="holds no FID statistics"):
        frechet.load_statistics(path)


@pytest.mark.filterwarnings("ignore::UserWarning:torchvision")
@pytest.mark.slow
def test_all_six_through_the_command(
    cli, pair, vgg, inception, arcface, landmarks, tmp_path, no_hub
):
    folders = {"restored": [pair[0], pair[1][::-1]], "clean": [pair[1], pair[1][::-1]]}
    for folder, pictures in folders.items():
        (tmp_path / folder).mkdir()
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(tmp_path / folder / f"{number}.png")
    restored, output, saved = tmp_path / "restored", tmp_path / "a.json", tmp_path / "clean.npz"
    networks = "--vgg", vgg, "--arcface", arcface, "--landmarks", landmarks
    common = restored, "--inception", inception, "--json", output
    call = cli(
        "evaluate",
        *common,
        *networks,
        "--reference",
        tmp_path / "clean",
        "--save-statistics",
        saved,
    )
    result = json.loads(output.read_text())
    first, same = result["images"]

    theirs = packaged_lpips()
    theirs.net.load_state_dict(Perceptual(vgg).vgg.state_dict())
    distance = theirs(*(to_batch([picture]) for picture in pair), normalize=True).item()
    a, b = load_arcface(arcface).embed(pair).astype(float)
    moves = np.subtract(*map(load_landmarks(landmarks).locate, pair))
    assert first["lpips"] == pytest.approx(distance, rel=1e-4)
    assert first["deg"] == pytest.approx(np.degrees(np.arccos(a @ b)), abs=0.01)
    assert first["lmd"] == pytest.approx(np.hypot(*moves.T).mean())
    assert (same["lpips"], same["deg"], same["lmd"]) == (0, 0, 0)
    assert result["mean"]["deg"] == first["deg"] / 2  # pairs under one degree count too

    # Two pictures' covariance is half their difference, squared, which gives FID a closed form.
    network = load_inception(inception)
    x, y = (network(to_batch(p))[0].flatten(1).double().numpy() for p in folders.values())
    u, v = x[0] - x[1], y[0] - y[1]
    fid = np.square(x.mean(0) - y.mean(0)).sum() + (u @ u + v @ v) / 2 - abs(u @ v)
    assert result["mean"]["fid"] == pytest.approx(fid, rel=0.01)
    assert ("FID on a small set" in call.err, "FID*" in call.out) == (True, True)
    assert result["networks"]["fid"] == {
        "file": "random-inception.pth",
        "sha256": hashlib.sha256(inception.read_bytes()).hexdigest(),
        "published": False,
    }

    assert cli("evaluate", *common, "--fid-against", saved).status == 0
    assert json.loads(output.read_text())["mean"] == pytest.approx({"fid": fid}, rel=0.01)
    np.savez(saved, **dict(np.load(saved)) | {"network": "another"})
    assert "made with other weights" in cli("evaluate", *common, "--fid-against", saved).err


@pytest.mark.full
def test_the_validation_inputs_score_as_stated(cli, shared, tmp_path):
    val, output = shared / "faces/val", tmp_path / "scores.json"
    options = "--reference", val / "hq", "--metrics", "psnr,lpips", "--json", output
    cli("evaluate", val / "lq", *options)
    mean = json.loads(output.read_text())["mean"]
    assert (round(mean["psnr"], 2), round(mean["lpips"], 3)) == (24.73, 0.540)
