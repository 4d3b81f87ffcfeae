"""Every stage, with tiny networks of the real kinds."""

import shutil

import numpy as np
import pytest
import torch
from helpers import launch, rows_of, settings_options, weights_by_name
from onnx import TensorProto, helper, numpy_helper, save_model
from PIL import Image
from safetensors.torch import load_file
from torchvision.models import resnet34
from transformers import CLIPTextModel, SegformerConfig, SegformerForSemanticSegmentation

from bfrffusion.cli import main
from bfrffusion.faces.geometry import TEMPLATE
from bfrffusion.faces.maps import CLASSES, read_map
from bfrffusion.pfhq import classify, groups
from bfrffusion.pfhq.fairface import FairFace

pytestmark = pytest.mark.slow

RUN = "steps = 2\nbatch_size = 2\nvalidation_faces = 0\nmixed_precision = false\n"
SMALL_UNET = "side = 32\nwidths = [32, 32]\nattention = [false, true]\n"
TINY_STABLE_DIFFUSION = (
    "side = 64\nwidths = [32, 64, 128, 128]\nhead_size = 16\n"
    "prompt_tokens = 7\nprompt_width = 48\nvae_width = 32\n"
)
FEW = "--train-per-group", 2, "--test-per-group", 1, "--min-sharpness", 0


def succeed(*arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([str(argument) for argument in arguments])


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.png"))}


def save_parser(folder, names=CLASSES):
    torch.manual_seed(0)
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4}
    config = SegformerConfig(**sizes, decoder_hidden_size=8, id2label=dict(enumerate(names)))
    SegformerForSemanticSegmentation(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def fairface(tmp_path_factory):
    pytest.importorskip("onnxruntime")
    """A linear classifier with the published input and outputs."""
    nodes = [
        helper.make_node("ReduceMean", ["input"], ["colour"], axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["colour", "weights"], ["logits"]),
        helper.make_node("Split", ["logits", "sizes"], ["0", "1", "2"], axis=1),
        *(helper.make_node("ArgMax", [n], [f"id{n}"], axis=1, keepdims=0) for n in "012"),
    ]
    constants = {
        "weights": np.random.default_rng(0).standard_normal((3, 18), np.float32),
        "sizes": np.array([7, 2, 9]),
    }
    graph = helper.make_graph(
        nodes,
        "fairface",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info(f"id{n}", TensorProto.INT64, [1]) for n in "012"],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    save_model(model, path := tmp_path_factory.mktemp("fairface") / "fairface.onnx")
    return path


@pytest.fixture(scope="module")
def built(faces, stable_diffusion, fairface, arcface, tmp_path_factory):
    """The whole pipeline's command, once it has run."""
    root = tmp_path_factory.mktemp("pfhq")
    (root / "maps.toml").write_text(f'preset = "pfhq-maps-small"\n{RUN}[model]\n{SMALL_UNET}')
    (root / "faces.toml").write_text(
        f"preset = 'pfhq-controlnet'\nbase = '{stable_diffusion}'\n{RUN}"
        f"[model]\n{TINY_STABLE_DIFFUSION}"
    )
    command = [
        *("pfhq", "build", "--real-faces", faces, "--budget", 10, "--steps", 2, *FEW),
        *("--map-recipe", root / "maps.toml", "--face-recipe", root / "faces.toml"),
        *("--parser", save_parser(root / "parser"), "--fairface", fairface),
        *("--arcface", arcface, "--min-angle", 0, "-o", root / "set"),
    ]
    succeed(*command, "--allow-unbalanced")
    return root / "set", command


def test_every_stage_through_to_a_training_step(cli, built, tmp_path):
    folder, command = built
    rows = rows_of(folder / "manifest.csv")
    assert {row["split"] for row in rows} == {"train", "test"}
    assert all(float(row["nearest_real_angle"]) > 0 for row in rows)
    assert "FairFace's guesses" in (folder / "datasheet.md").read_text(encoding="utf-8")
    changes = settings_options("steps=1", "validation_faces=0")
    assert (
        cli("train", "paper-tiny", "--data", folder / "train", "-o", tmp_path, *changes).status == 0
    )
    options = "--metrics", "psnr", "--groups", folder / "manifest.csv", "--by", "race"
    call = cli("evaluate", folder / "test/lq", "--reference", folder / "test/hq", *options)
    assert (call.status, "By race" in call.out) == (0, True)

    made = {path: path.stat().st_mtime_ns for path in folder.rglob("*.png")}
    call = cli(*command)
    assert (call.status, "10 of at most 10" in call.out, "is short by" in call.err) == (
        1,
        True,
        True,
    )
    assert made == {path: path.stat().st_mtime_ns for path in folder.rglob("*.png")}


def test_generation_stops_once_every_group_is_full(cli, built, fairface, tmp_path, monkeypatch):
    coming = iter(groups.GROUPS[:1] * 20 + groups.GROUPS * 10)
    monkeypatch.setattr(classify, "group_of", lambda *_: next(coming))
    recipe = (built[0].parent / "maps.toml").read_text()
    (tmp_path / "base.toml").write_text(recipe.replace("maps-small", "faces-small"))
    real = built[1][3]
    succeed("train", tmp_path / "base.toml", "--data", real, "-o", tmp_path / "base")
    changes = "steps=1", "validation_faces=1", f"base={tmp_path / 'base/model.safetensors'}"
    data = "--data", real, "--inputs", built[0] / "work/real-maps", *settings_options(*changes)
    succeed("pfhq", "train", "controlnet-small", *data, "-o", tmp_path / "control")
    models = "--map-model", built[0] / "work/map-model", "--face-model", tmp_path / "control"
    sizes = "--train-per-group", 1, "--test-per-group", 0, "--budget", 10_000, "--steps", 1
    options = *models, *sizes, "--min-sharpness", 0, "--fairface", fairface
    call = cli("pfhq", "build", *options, "-o", tmp_path / "set")
    assert "64 of at most 10,000 faces made; 4 places" in call.out
    assert call.out.count("faces made") == 2
    assert len(list((tmp_path / "set/train/lq").rglob("*.png"))) == 48


def test_only_the_controlnet_trains_and_the_empty_prompt_is_stored(built, stable_diffusion):
    weights = load_file(built[0] / "work/face-model/model.safetensors")
    for part, prefix in {"unet": "unet.", "vae": "space.vae."}.items():
        pretrained = load_file(stable_diffusion / part / "diffusion_pytorch_model.safetensors")
        assert all(torch.equal(weights[prefix + name], w) for name, w in pretrained.items())
    assert weights["controlnet.controlnet_mid_block.weight"].any()
    encoder = CLIPTextModel.from_pretrained(stable_diffusion / "text_encoder")
    empty_prompt = encoder(torch.tensor([[1, 2, 0, 0, 0, 0, 0]])).last_hidden_state[0]
    torch.testing.assert_close(weights["prompt"], empty_prompt)


def test_an_image_comes_from_its_seed_and_work_resumes(cli, built, tmp_path):
    def maps(folder, *options):
        model = "--model", built[0] / "work/map-model", "--steps", 2
        return cli("pfhq", "maps", *model, "-o", tmp_path / folder, *options)

    def generate(folder, *options):
        model = "--model", built[0] / "work/face-model", "--steps", 2
        return cli(
            "pfhq", "generate", tmp_path / folder, *model, "-o", tmp_path / "faces", *options
        )

    maps("late", "--seed", 7, "--count", 2)
    generate("late")
    for ours, theirs in {"late": "maps", "faces": "faces"}.items():
        one, two = (
            np.asarray(Image.open(folder / "0000008.png"), int)
            for folder in (tmp_path / ours, built[0] / "work" / theirs / "0000000")
        )
        assert (abs(one - two) > 1).mean() < 0.01
    whole = contents(tmp_path / "faces")
    assert len(set(whole.values())) == 2
    (tmp_path / "faces/0000007.png").unlink()
    generate("late")
    assert contents(tmp_path / "faces") == whole

    shutil.rmtree(tmp_path / "faces/.bfrffusion")  # as 0.1.0 left its folders
    assert (generate("late").status, contents(tmp_path / "faces")) == (0, whole)

    assert "with other settings" in generate("late", "--seed", 1).err
    shutil.copy(tmp_path / "late/0000007.png", tmp_path / "late/0000008.png")
    assert (generate("late").status, generate("late", "--overwrite").status) == (2, 0)
    assert "a folder of their own" in generate("faces", "--overwrite").err
    assert (
        "not a restorer"
        in cli("convert", built[0] / "work/map-model", "-o", tmp_path / "x.safetensors").err
    )


def test_two_processes_build_the_same_set(built, tmp_path):
    folder, command = built
    models = "--map-model", folder / "work/map-model", "--face-model", folder / "work/face-model"
    output = launch(*command, *models, "--allow-unbalanced", "-o", tmp_path)
    assert output.count("a manifest and a datasheet") == 1
    ours, theirs = (rows_of(each / "work/labels/0000000.csv") for each in (tmp_path, folder))
    assert [(row["file"], row["age"]) for row in ours] == [(r["file"], r["age"]) for r in theirs]
    for each in ("0000000.png", "0000009.png"):
        one, two = (
            np.array(Image.open(x / "work/faces/0000000" / each), int) for x in (tmp_path, folder)
        )
        assert abs(one - two).mean() < 1


def test_a_parsers_classes_are_taken_by_name(cli, built, faces, tmp_path):
    (one := tmp_path / "one").mkdir()
    shutil.copy(faces / "0.png", one)
    (one / "empty.png").touch()
    parser = save_parser(tmp_path / "parser", CLASSES[::-1])
    call = cli("pfhq", "parse", one, "-o", tmp_path / "maps", "--parser", parser)
    assert (call.status, "empty.png" in call.err) == (1, True)
    usual = read_map(built[0] / "work/real-maps/0.png")
    assert len(np.unique(usual)) > 2
    assert (read_map(tmp_path / "maps/0.png") == 18 - usual).mean() > 0.999


def test_celebamask_hqs_masks_are_merged(cli, tmp_path):
    (tmp_path / "masks/0").mkdir(parents=True)
    for part, rows in {"skin": 400, "hair": 100, "l_eye": 200}.items():
        mask = np.zeros((512, 512, 3), np.uint8)
        mask[:rows] = 255
        Image.fromarray(mask).save(tmp_path / f"masks/0/00012_{part}.png")
    assert cli("pfhq", "merge", tmp_path / "masks", "-o", tmp_path / "maps").status == 0
    assert read_map(tmp_path / "maps/12.png")[[50, 150, 300, 500], 0].tolist() == [13, 4, 1, 0]


def test_describe_counts_fairfaces_guesses(cli, faces, fairface, tmp_path):
    assert cli("describe", f"Mine={faces}", "-o", tmp_path, "--fairface", fairface).status == 0
    races = [row["race"] for row in rows_of(tmp_path / "labels-mine.csv")]
    shares = {row["Group"]: float(row["Mine"]) for row in rows_of(tmp_path / "shares.csv")}
    assert shares[races[0]] == pytest.approx(100 * races.count(races[0]) / 6)


def test_the_makers_fairface_file_and_resuming(cli, faces, fairface, tmp_path):
    weights = weights_by_name(resnet34(num_classes=18))
    weights["fc.bias"][[4, 8, 15]] = 1e9  # Southeast Asian, female, 50-59
    torch.save(weights, official := tmp_path / "res34_fair_align_multi_7_20190809.pt")
    shutil.copytree(faces, folder := tmp_path / "faces", ignore=lambda *_: ["2.png", "3.png"])
    command = "pfhq", "classify", folder, "-o", (labels := tmp_path / "labels.csv"), "--fairface"
    assert cli(*command, official).status == 0
    corrected = labels.read_text().replace("Asian", "Other", 1).replace(",", ";")
    labels.write_text(corrected, encoding="utf-8-sig")
    shutil.copy(faces / "2.png", folder)
    cli(*command, official)
    groups = [(row["race"], row["gender"], row["age"]) for row in rows_of(labels)]
    assert groups == [("Other", "female", "50+")] + 4 * [("Asian", "female", "50+")]

    shutil.copy(faces / "3.png", folder / "0.png")
    assert "from another picture" in cli(*command, official).err

    face = np.zeros((512, 512, 3), np.uint8)
    x, y = TEMPLATE[0].round().astype(int)
    face[y - 3 : y + 4, x - 3 : x + 4] = 255
    for file, eye in {fairface: (76.6, 103.4), official: (71.3, 70.4)}.items():
        crop = classify.crop_for(FairFace(file, torch.device("cpu")), face)[..., 0]
        assert np.argwhere(crop > 0.5).mean(0)[::-1] == pytest.approx(eye, abs=3)  # a best fit
