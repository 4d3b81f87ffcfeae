import itertools
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from filelock import FileLock
from helpers import awakened, launch, log_of, losses_of, packaged_lpips, psnr, settings_options
from PIL import Image
from safetensors.torch import load_file

from bfrffusion.data.pairs import FacePairs
from bfrffusion.data.split import Example, repeated, split_folder
from bfrffusion.errors import UsageError
from bfrffusion.models.compact.network import Compact, CompactSettings
from bfrffusion.models.format import save_model
from bfrffusion.models.loading import load_model
from bfrffusion.models.outside.perceptual import Perceptual
from bfrffusion.models.outside.winograd import FrozenConvolution
from bfrffusion.training import clock
from bfrffusion.training.compact import CompactObjective
from bfrffusion.training.discriminators import Balance
from bfrffusion.training.distributed import make_accelerator
from bfrffusion.training.presets import load_recipe
from bfrffusion.training.texture import texture_distance
from bfrffusion.training.trainer import Trainer


@pytest.fixture(scope="module")
def small(vgg):
    model = ["model.side=64", "model.widths=[8, 8, 8]", "patch=32", f"vgg={vgg}"]
    run = ["steps=8", "batch_size=2", "checkpoint_every=2", "log_every=1", "validation_faces=2"]
    return [*model, *run, "model_dtype=float32", "mixed_precision=false"]


@pytest.fixture
def train(cli, faces, small):
    def call(run, *changes, data=faces):
        options = settings_options(*small, *changes)
        return cli("train", "compact", "--data", data, "-o", run, *options)

    return call


def batch_of(faces, kind, side=64):
    return FacePairs(split_folder(faces, 0).training, side, {kind: 1})[[0, 1]].on("cpu")


def spoil_step(monkeypatch, progress, spoil):
    forward = CompactObjective.forward

    def spoiled(self, batch, now):
        terms = forward(self, batch, now)
        return spoil(terms) if now == progress else terms

    monkeypatch.setattr(CompactObjective, "forward", spoiled)


@pytest.mark.slow
def test_a_run_learns_and_leaves_a_model_that_restores(cli, train, faces, tmp_path):
    changes = "steps=80", "checkpoint_every=30", "perceptual_from=1"
    run = tmp_path / "run"
    assert train(run, *changes, "learning_rate=3e-3", "mix={paper = 1}").status == 0
    held_out = FacePairs(split_folder(faces, 2).held_out, 64, {"paper": 1})[[0, 1]]
    before = sum(map(psnr, held_out.input, held_out.target, strict=True)) / 2
    assert log_of(run)[-1]["validation_psnr"] > before + 0.3
    first, *_, last = log_of(run)
    assert (first["step"], (run / "samples/step-0.jpg").exists()) == (0, True)
    assert first["validation_psnr"] == pytest.approx(before, abs=0.05)  # a new model does nothing
    assert last["validation_psnr_change"] == last["validation_psnr"] - first["validation_psnr"]
    assert {path.name for path in (run / "checkpoints").iterdir()} == {"step-60", "step-80"}
    assert Image.open(run / "samples/step-80.jpg").size == (2 * 64, 3 * 64)
    call = cli(
        "restore",
        faces / "0.png",
        "-o",
        tmp_path / "out",
        "--aligned",
        "--model",
        run / "model.safetensors",
    )
    assert call.status == 0


def test_every_weight_is_trained_by_one_optimiser(small):
    objective = CompactObjective(load_recipe("compact", small))
    groups = (group for each in objective.optimizers() for group in each.param_groups)
    trained = Counter(id(weight) for group in groups for weight in group["params"])
    parts = objective.model, objective.discriminators
    assert trained == {id(weight): 1 for part in parts for weight in part.parameters()}


def test_gradients_in_bfloat16_agree_with_those_in_float32(faces, small):
    objective = CompactObjective(load_recipe("compact", [*small, "pixel_weight=0"]))
    weights = list(awakened(objective.model).parameters())
    batch = FacePairs(split_folder(faces, 0).training, 64, {"paper": 1})[[0, 1]].on("cpu")
    gradients = []
    for rounded in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=rounded):
            loss = objective(batch, 1)["loss"]
        gradients.append(torch.cat([g.flatten() for g in torch.autograd.grad(loss, weights)]))
    assert not torch.equal(*gradients)
    assert torch.cosine_similarity(*gradients, dim=0) > 0.9


@pytest.mark.slow
def test_a_resumed_run_ends_as_an_unbroken_one(train, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert train(whole).status == 0
    with monkeypatch.context() as patch:
        spoil_step(patch, 5 / 8, interrupt)
        assert train(broken).status == 130
    assert "resuming from step 4" in train(broken, "workers=1").out
    assert (broken / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    assert log_of(broken) == log_of(whole)
    assert ["lpips" in entry for entry in log_of(whole)[1:5]] == [False, False, True, True]


@pytest.mark.slow
def test_two_processes_learn_what_one_does(train, faces, small, tmp_path):
    one, two = tmp_path / "one", tmp_path / "two"
    assert train(one, "steps=4").status == 0
    options = settings_options(*small, "steps=4")
    launch("train", "compact", "--data", faces, "-o", two, *options)
    assert losses_of(one) == pytest.approx(losses_of(two), rel=1e-3)
    heads = (load_model(run).head.weight.flatten() for run in (one, two))
    assert torch.cosine_similarity(*heads, dim=0) > 0.9


def test_the_result_is_the_moving_average(train, tmp_path):
    train(tmp_path / "averaged", "steps=2", "checkpoint_every=1", "ema=0.1")
    first, second = (
        load_file(tmp_path / f"averaged/checkpoints/step-{step}/model.safetensors")[
            "model.head.weight"
        ]
        for step in (1, 2)
    )
    result = load_model(tmp_path / "averaged").head.weight  # it started at zero
    torch.testing.assert_close(result, 0.1 * 0.9 * first + 0.9 * second, atol=1e-9, rtol=1e-4)


def test_a_run_can_start_from_a_model(train, tmp_path):
    train(tmp_path / "first", "steps=2")
    start = f"start_from={tmp_path / 'first/model.safetensors'}"
    assert train(tmp_path / "next", start, "steps=1", "seed=5", "learning_rate=1e-9").status == 0
    torch.testing.assert_close(*(load_model(tmp_path / n).head.weight for n in ("first", "next")))
    assert train(tmp_path / "other", start, "model.damage_width=5").status == 2


def test_a_run_folder_refuses_anything_but_its_own_run(train, faces, tmp_path):
    train(run := tmp_path / "run", "steps=1")
    assert "other values of: steps" in train(run, "steps=2").err
    shutil.copytree(faces, moved := tmp_path / "moved")
    assert train(run, "steps=1", data=moved).status == 0
    (moved / "0.png").unlink()
    assert "other values of: data" in train(run, "steps=1", data=moved).err
    assert "holds other things" in train(moved).err


def test_a_run_inside_its_data_folder_resumes(train, faces, tmp_path):
    shutil.copytree(faces, data := tmp_path / "data")
    train(data / "run", "steps=1", data=data)
    assert "resuming from step 1" in train(data / "run", "steps=1", data=data).out


def test_a_finished_run_stays_finished_without_its_checkpoints(train, tmp_path):
    train(tmp_path, "steps=1")
    shutil.rmtree(tmp_path / "checkpoints")
    assert "resuming from step 1" in train(tmp_path, "steps=1").out
    assert not (tmp_path / "checkpoints").exists()


def test_our_own_products_are_not_taken_for_clean_faces(cli, train, faces, tmp_path):
    shutil.copytree(faces, data := tmp_path / "data")
    train(data / "run", "steps=1", data=data)
    for preset in ("mild", "severe"):
        assert "Wrote 6 faces" in cli("degrade", data, "-o", data / preset, "--preset", preset).out
    assert len(split_folder(data, 0).training) == 6
    shutil.copytree(faces, tmp_path / "pairs/GT")
    shutil.copytree(faces, tmp_path / "pairs/LQ")
    (example, *rest) = split_folder(tmp_path / "pairs", 0).training
    assert (example.target.parent.name, example.input.parent.name, len(rest)) == ("GT", "LQ", 5)


def test_a_damaged_checkpoint_is_named(train, tmp_path):
    train(tmp_path, "steps=1")
    (tmp_path / "model.safetensors").unlink()
    (tmp_path / "checkpoints/step-1/optimizer.bin").write_bytes(b"")
    assert "step-1 cannot be loaded" in train(tmp_path, "steps=1").err


@pytest.mark.slow
def test_a_non_finite_loss_stops_the_run(train, tmp_path, monkeypatch):
    spoil_step(monkeypatch, 3 / 8, lambda terms: {"loss": terms["loss"] * torch.nan})
    call = train(tmp_path)
    assert (call.status, "not finite at step 4" in call.err) == (1, True)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step-2"]
    assert not (tmp_path / "model.safetensors").exists()
    monkeypatch.undo()
    start = f"start_from={tmp_path / 'checkpoints/step-2'}"
    assert train(tmp_path / "next", start, "steps=1", "learning_rate=1e-9").status == 0
    saved = load_file(tmp_path / "checkpoints/step-2/model.safetensors")["model.head.weight"]
    torch.testing.assert_close(
        load_model(tmp_path / "next").head.weight, saved, rtol=1e-3, atol=1e-7
    )


def test_unreadable_faces_are_reported_before_the_first_step(train, faces, tmp_path):
    shutil.copytree(faces, data := tmp_path / "data")
    (data / "empty.png").touch()
    call = train(tmp_path / "run", data=data)
    assert (call.status, "empty.png" in call.err, (tmp_path / "run").exists()) == (1, True, False)


def test_validation_faces_are_never_trained_on(faces):
    split = split_folder(faces, 2)
    assert sorted(example.target for example in split.training + split.held_out) == sorted(
        faces.iterdir()
    )
    assert len(split.held_out) == 2


def test_each_player_learns_from_its_own_loss_alone(faces, small, monkeypatch):
    monkeypatch.setattr(Balance, "apply", lambda x, ratio: (x, x))  # it would scale to no LPIPS
    objective = CompactObjective(load_recipe("compact", small))
    terms = objective(batch_of(faces, "severe"), 0.9)
    weights = objective.model.head.weight, objective.discriminators["eyes"][1].first.weight
    for name, learns in {"adversarial": [True, False], "discriminator": [False, True]}.items():
        gradients = torch.autograd.grad(terms[name], weights, retain_graph=True, allow_unused=True)
        assert [each is not None and bool(each.any()) for each in gradients] == learns


@pytest.mark.filterwarnings("ignore::UserWarning:torchvision")
def test_the_perceptual_distance_and_its_gradient_are_those_of_lpips(vgg):
    ours, theirs = Perceptual(str(vgg)), packaged_lpips()
    theirs.net.load_state_dict(ours.vgg.state_dict())
    first, second = torch.rand(2, 3, 3, 32, 32)
    first.requires_grad_()
    distances = ours(first, second), theirs(first, second, normalize=True).flatten()
    torch.testing.assert_close(*distances)
    found, wanted = (torch.autograd.grad(each.sum(), first)[0] for each in distances)
    assert (found - wanted).norm() < 0.01 * wanted.norm()


def test_the_mirrored_view_joins_when_the_recipe_says(faces, small):
    both = "model.both_views=true", "both_views_from=0.5"
    objective = CompactObjective(load_recipe("compact", [*small, *both]))
    passes = []
    objective.model.stem.register_forward_hook(lambda *_: passes.append(progress))
    batch = FacePairs(split_folder(faces, 0).training, 64, {"paper": 1})[[0]].on("cpu")
    for progress in (0.4, 0.5):
        objective(batch, progress)
    assert passes == [0.4, 0.5, 0.5]


@pytest.mark.parametrize(("error", "weight"), [(0.002, 2.8), (0.02, 1.7), (0.1, 1)])
def test_a_nearly_clean_face_counts_for_more(faces, small, error, weight):
    objective = CompactObjective(load_recipe("compact", [*small, "patch=64"]))
    objective.shares = {"patches": 1}
    clean = FacePairs(split_folder(faces, 0).training, 64, {"clean": 1})[[0]].on("cpu")
    damaged = clean.input + error
    terms = objective(clean._replace(input=damaged), 1)  # a new model returns its input
    plain = objective.perceptual(damaged, clean.target).item()
    assert terms["lpips"].item() == pytest.approx(weight * plain, rel=0.03)
    assert terms["pixel"].item() == pytest.approx(weight * (error**2 + 1e-6) ** 0.5, rel=0.03)


@pytest.mark.parametrize(
    ("x", "y", "counts_more"), [(193, 240, True), (257, 371, True), (256, 100, False)]
)
def test_a_flaw_counts_more_in_an_eye_or_the_mouth(faces, small, x, y, counts_more):
    clean = batch_of(faces, "clean", 256)
    flawed = clean.input.clone()
    flawed[..., y // 2 - 4 : y // 2 + 4, x // 2 - 4 : x // 2 + 4] += 0.5
    plain, emphasised = (
        CompactObjective(
            load_recipe("compact", [*small, "model.side=256", "patch=256", f"eyes_and_mouth={n}"])
        )(clean._replace(input=flawed), 1)["lpips"]
        for n in (0, 4)
    )
    assert (emphasised > 1.7 * plain) == counts_more


@pytest.mark.parametrize(("error", "pushed"), [(0.005, False), (0.05, True)])
def test_discriminators_push_only_on_a_damaged_face(faces, small, error, pushed):
    clean = batch_of(faces, "clean")
    batch = clean._replace(input=clean.input + error * torch.randn_like(clean.input))
    gradients = []
    for ratio in (0, 2):
        torch.manual_seed(0)
        objective = CompactObjective(load_recipe("compact", [*small, f"adversarial_ratio={ratio}"]))
        gradients += torch.autograd.grad(objective(batch, 1)["loss"], objective.model.head.weight)
    assert torch.equal(*gradients) != pushed


def test_each_player_is_clipped_on_its_own(faces, small):
    recipe = load_recipe("compact", [*small, "clip_norm=1e-6", "perceptual_from=0"])
    objective = CompactObjective(recipe)
    trainer, norms = Trainer(objective, recipe, make_accelerator(recipe)), []

    def measure(*_):
        for player in objective.model, objective.discriminators:
            gradients = [weight.grad for weight in player.parameters()]
            norms.append(float(torch.nn.utils.get_total_norm(gradients)))

    trainer.optimizers[0].optimizer.register_step_pre_hook(measure)
    trainer.step([(batch_of(faces, "severe"), 1)], 1, 0)
    assert norms == pytest.approx([1e-6, 1e-6], rel=0.01)


def test_the_next_run_takes_over_the_discriminators(train, small, tmp_path):
    train(run := tmp_path / "first", "steps=2", "perceptual_from=0", "seed=3")
    saved = load_file(run / "checkpoints/step-2/model.safetensors")
    shutil.copy(run / "model.safetensors", tmp_path / "alone.safetensors")
    sources = {run: True, run / "checkpoints/step-2": True, tmp_path / "alone.safetensors": False}
    for source, carried in sources.items():
        objective = CompactObjective(load_recipe("compact", [*small, f"start_from={source}"]))
        name = "discriminators.eyes.1.first.weight"
        assert torch.equal(objective.get_parameter(name), saved[name]) == carried


def test_a_trained_model_may_change_its_views_but_not_its_sizes(small, tmp_path):
    old = awakened(Compact(CompactSettings(side=64, widths=(8, 8, 8), both_views=True)))
    save_model(old, file := tmp_path / "old.safetensors")
    model = CompactObjective(load_recipe("compact", [*small, f"start_from={file}"])).model
    face, noise = torch.rand(1, 3, 64, 64), torch.randn(1, *old.noise_shape)
    torch.testing.assert_close(model(face, noise), old.estimate(face, noise))
    with pytest.raises(UsageError, match="damage_width=64"):
        CompactObjective(
            load_recipe("compact", [*small, f"start_from={file}", "model.damage_width=8"])
        )


def test_finest_only_leaves_the_encoder_as_it_is(faces, small):
    recipe = load_recipe("compact", [*small, "finest_only=true", "perceptual_from=0"])
    objective = CompactObjective(recipe)
    model = awakened(objective.model)
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    Trainer(objective, recipe, make_accelerator(recipe)).step([(batch_of(faces, "paper"), 1)], 1, 0)
    moved = {n.split(".")[0] for n, w in model.named_parameters() if not torch.equal(w, before[n])}
    assert moved == {"decoder", "up", "noise", "gain", "head", "octaves", "derivatives"}


@pytest.mark.parametrize(("error", "factor"), [(0.025, 0.25), (0.1, 4)])
def test_caution_holds_a_badly_damaged_face_more_firmly(faces, small, error, factor):
    clean = batch_of(faces, "clean")
    plain, cautious = (
        CompactObjective(load_recipe("compact", [*small, f"caution={power}"]))(
            clean._replace(input=clean.input + error), 0
        )["pixel"].item()
        for power in (0, 2)
    )
    assert cautious == pytest.approx(factor * plain, rel=0.01)


def test_texture_distance_minds_faint_detail_more_than_shifted_detail(vgg):
    perceptual, detail = Perceptual(vgg), torch.rand(1, 3, 64, 64) - 0.5
    clean, shifted, faint = (
        perceptual.activations(0.5 + each) for each in (detail, detail.roll(5, 3), detail / 2)
    )
    assert texture_distance(clean, clean) == 0
    assert texture_distance(faint, clean) > 2 * texture_distance(shifted, clean)


def test_repeats_show_matching_faces_more_often(faces, small):
    recipe = load_recipe("compact", [*small, "balance_skin_tones=false", "repeats.[01].png=3"])
    examples = split_folder(faces, 0).training
    objective = CompactObjective(recipe)
    shown = Counter(each.target.name for each in objective.stream(examples, False).examples)
    assert shown - Counter(each.target.name for each in examples) == {"0.png": 2, "1.png": 2}
    assert objective.stream(examples, held_out=True).examples == examples


def test_a_star_in_a_pattern_stays_within_one_name(tmp_path):
    real, drawn = (Example(tmp_path / "real_data" / name) for name in ("real_1.png", "drawn_1.png"))
    assert Counter(repeated([real, drawn], {"real_*": 2})) == {real: 2, drawn: 1}
    assert Counter(repeated([real, drawn], {"real_data/*": 2})) == {real: 2, drawn: 2}


@pytest.mark.parametrize("pattern", ["*.gif", "", "."])
@pytest.mark.slow
def test_a_pattern_that_matches_no_face_is_refused(train, tmp_path, pattern):
    call = train(tmp_path / "run", f'repeats={{"{pattern}" = 2}}')
    assert f"no training file matches '{pattern}'" in call.err
    assert not (tmp_path / "run").exists()


def test_a_non_finite_gradient_never_reaches_a_checkpoint(train, tmp_path, monkeypatch):
    spoil_step(monkeypatch, 3 / 8, lambda terms: {"loss": (0 * terms["loss"]).sqrt()})
    assert "not finite at step 4" in train(tmp_path).err
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step-2"]


def test_two_commands_cannot_train_in_one_folder(train, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert "Another command is training" in train(tmp_path, "steps=1").err


@pytest.mark.slow
def test_minutes_end_a_run_with_its_schedule_complete(train, tmp_path, monkeypatch):
    def keep_time(*pauses):
        ticks = itertools.accumulate(itertools.chain(pauses, itertools.repeat(10)))
        monkeypatch.setattr(clock, "time", SimpleNamespace(monotonic=lambda: next(ticks)))

    def rates(run):
        return [entry["learning_rate"] for entry in log_of(tmp_path / run) if "loss" in entry]

    changes = "steps=1200", "minutes=1", "learning_rate=1e-3", "warm_up_until=0", "decay_from=0"
    keep_time()
    assert train(tmp_path / "whole", *changes).status == 0
    assert rates("whole")[1:] == pytest.approx([n / 6000 for n in (6, 5, 4, 3, 2, 1)], abs=2e-6)

    (tmp_path / "whole/model.safetensors").unlink()
    shutil.rmtree(tmp_path / "whole/checkpoints/step-7")
    assert "resuming from step 6" in train(tmp_path / "whole", *changes).out
    assert len(rates("whole")) == 8  # its first step is not timed

    keep_time(0, 0.1, 86400)
    train(tmp_path / "suspended", *changes)
    assert len(rates("suspended")) == 8


def test_winograd_convolution_equals_the_direct_one_and_so_does_its_gradient():
    torch.manual_seed(0)
    direct = torch.nn.Conv2d(24, 128, 3, padding=1).requires_grad_(False)
    x, weights = torch.randn(3, 24, 48, 160, requires_grad=True), torch.randn(3, 128, 48, 160)
    expected, made = direct(x), FrozenConvolution(direct)(x)
    assert not torch.equal(made, expected)  # or it took the direct way too
    torch.testing.assert_close(made, expected, atol=1e-4, rtol=0)
    gradients = (torch.autograd.grad(y, x, weights)[0] for y in (made, expected))
    torch.testing.assert_close(*gradients, atol=3e-4, rtol=0)
