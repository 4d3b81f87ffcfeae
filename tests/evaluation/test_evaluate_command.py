import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import rows_of
from PIL import Image
from scipy.stats import bootstrap

from bfrffusion.evaluation import measuring
from bfrffusion.evaluation.groups import read_groups
from bfrffusion.evaluation.summary import estimate

NAMES = ["=1+1", "<img src=x onerror=alert(1)>", "sub/é", "v1.2"]
ERRORS = {"lq": [8, 8, 16, 16], "good": [1, 1, 2, 4], "[bold]$x^$": [4, 4, 4, 4], "hq": [0] * 4}


def decibels(error):
    return 20 * np.log10(255 / error)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, errors in ERRORS.items():
        (tmp_path / folder / "sub").mkdir(parents=True)
        for name, error in zip(NAMES, errors, strict=True):
            ending = "BMP" if folder == "good" else "png"
            Image.new("L", (32, 24), 100 + error).save(f"{folder}/{name}.{ending}")
    (tmp_path / "good/.DS_Store").touch()
    rows = [f"{name}.jpg;{tone}" for name, tone in zip(NAMES, ["a", "A", "@b", "@b"], strict=True)]
    (tmp_path / "groups.csv").write_text("\n".join(["File;Tone", *rows]), encoding="utf-8-sig")
    return tmp_path


@pytest.fixture
def evaluate(cli, folders):
    return lambda *more: cli("evaluate", "--reference", "hq", "--metrics", "PSNR, ssim", *more)


def test_methods_groups_and_every_output(evaluate, folders):
    outputs = "--json", "a.json", "--csv", "a.csv", "--summary-csv", "b.csv", "--html", "a.html"
    arguments = "good", "[bold]$x^$", "--input", "lq", "--groups", "groups.csv", *outputs
    call = evaluate(*arguments)
    assert call.status == 0
    assert call.out.index("Input") < call.out.index("good") < call.out.index("[bold]$x^$")

    result = json.loads((folders / "a.json").read_text())
    good = decibels(np.array(ERRORS["good"]))
    assert result["mean"]["psnr"] == pytest.approx(good.mean())
    scores = {image["name"]: image["psnr"] for image in result["images"]}
    assert scores == pytest.approx(dict(zip(NAMES, good, strict=True)))
    assert [method["name"] for method in result["methods"]] == ["Input", "good", "[bold]$x^$"]
    method = result["methods"][1]
    gains = good - decibels(np.array(ERRORS["lq"]))
    assert method["change"]["mean"]["psnr"] == pytest.approx(gains.mean())
    *_, last = result["differences"]
    assert (last["method"], last["minus"]) == ("[bold]$x^$", "good")
    assert last["mean"]["psnr"] == pytest.approx((decibels(4) - good).mean())
    assert last["interval"]["psnr"] == list(estimate(decibels(4) - good).interval)
    assert re.search(r"\$x\^\$ +good +worse -7.53", call.out)
    tone = method["by"]["tone"]
    assert tone["worst"] == {"psnr": "@b", "ssim": "@b"}
    assert [group["pictures"] for group in tone["groups"].values()] == [2, 2]
    assert tone["groups"]["@b"]["mean"]["psnr"] == pytest.approx(good[2:].mean())

    assert "'=1+1.BMP" in [row["file"] for row in rows_of(folders / "a.csv")]
    assert {row["group"] for row in rows_of(folders / "b.csv") if row["worst"]} >= {"'@b"}
    page = (folders / "a.html").read_text(encoding="utf-8")
    assert ("&lt;img src=x" in page, "<img src=x" in page) == (True, False)
    assert {source[:5] for source in re.findall(r'src="([^"]*)', page)} == {"data:"}
    assert evaluate(*arguments).status == 0  # its own reports are replaced


def test_each_picture_is_decoded_once(evaluate, monkeypatch):
    reads, read = Counter(), measuring.read_picture
    monkeypatch.setattr(measuring, "read_picture", lambda file: reads.update([file]) or read(file))
    evaluate("good", "--input", "lq")
    assert list(reads.values()) == [1] * 12


def test_unmatched_names_and_sizes_are_listed(evaluate, folders):
    (folders / "good/v1.2.BMP").rename("good/v1.3.BMP")
    call = evaluate("good")
    assert (call.status, "good/v1.3.BMP" in call.err, "hq/v1.2.png" in call.err) == (1, True, True)
    for name in NAMES[:2]:
        Image.new("L", (64, 48)).save(f"lq/{name}.png")
    assert evaluate("lq").err.count("is 64 x 48 but hq/") == 2
    shutil.copytree("hq", "turned")
    Image.new("L", (24, 32)).save("turned/v1.2.png")
    assert "turned/v1.2.png is 24 x 32 but" in evaluate("turned").err
    Image.new("L", (32, 24)).save("turned/v1.2.jpg")
    assert "share one: turned/v1.2.jpg, turned/v1.2.png" in evaluate("turned").err


@pytest.mark.slow
def test_a_network_that_cannot_be_had(cli, folders, vgg, arcface, monkeypatch, no_hub):
    common = "evaluate", "good", "--reference", "hq", "--json", "a.json"
    call = cli(*common, "--vgg", vgg)
    result = json.loads((folders / "a.json").read_text())
    assert (call.status, list(result["mean"])) == (0, ["psnr", "ssim", "lpips"])
    assert list(result["missing"]) == ["fid", "deg", "lmd", "dino", "unreality"]
    options = "--inception", "--arcface", "--landmarks", "--dino", "--resnet"
    assert all(option in call.out for option in options)
    call = cli(*common, "--metrics", "psnr,deg")
    assert (call.status, "--arcface FILE" in call.out) == (1, True)
    assert list(json.loads((folders / "a.json").read_text())["mean"]) == ["psnr"]

    monkeypatch.setattr(measuring, "read_picture", None)  # no work may begin
    assert "--arcface FILE" in cli(*common, "--metrics", "deg").err
    assert "does not hold the weights" in cli(*common, "--vgg", vgg, "--inception", arcface).err
    assert "--inception FILE" in cli("evaluate", "good", "--fid-against", "hq").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--metrics", "niqe"], "no metric 'niqe'"),
        (["--by", "race"], "add --groups"),
        (["--groups", "groups.csv", "--by", "race"], "it lacks race"),
        (["--groups", "groups.csv", "--csv", "groups.csv", "--overwrite"], "is an input"),
        (["--csv", "groups.csv"], "already exists"),
        (["--csv", "a", "--json", "a"], "a file of its own"),
        (["--fid-against", "hq"], "need fid among"),
    ],
)
def test_wrong_calls(evaluate, arguments, message):
    call = evaluate("good", *arguments)
    assert (call.status, message in call.err) == (2, True)


def test_every_picture_needs_a_group(evaluate, folders):
    (folders / "groups.csv").write_text("file,tone\nv1.2,a\n")
    assert "has no row for" in evaluate("good", "--groups", "groups.csv").err


def test_a_column_of_numbers_is_cut_into_quarters(tmp_path):
    rows = "".join(f"{n}.png;{n},5;paper\n" for n in range(16))
    (path := tmp_path / "manifest.csv").write_text(f"file;sigma;preset\n{rows}16;n/a;paper")
    (column, groups), *others = read_groups(path, [], [str(n) for n in range(17)]).items()
    assert (column, others, groups["4.5 to 7.5"]) == ("sigma", [], [4, 5, 6, 7])
    assert list(groups)[-2:] == ["12.5 to 15.5", "n/a"]


def test_the_interval_agrees_with_scipys_bootstrap():
    values = np.random.default_rng(1).exponential(size=200)
    expected = bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    assert estimate(values).interval == pytest.approx(expected, abs=0.015)
