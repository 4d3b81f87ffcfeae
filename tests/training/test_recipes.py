import pytest

from bfrffusion.errors import UsageError
from bfrffusion.training.presets import load_recipe


def test_changes_are_typed_and_leave_the_rest():
    changes = [
        "steps=7",
        "learning_rate = 2e-4",
        "model.widths=[8, 8, 8]",
        "mix.clean=0",
        "start_from=2024",
    ]
    recipe, preset = load_recipe("compact", changes), load_recipe("compact")
    assert (recipe.steps, recipe.learning_rate, recipe.start_from) == (7, 2e-4, "2024")
    assert (recipe.model.widths, recipe.model.side) == ((8, 8, 8), 512)
    assert recipe.mix == preset.mix | {"clean": 0}


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_changes_its_preset_and_set_changes_the_file(tmp_path, start, newline):
    text = start + 'preset = "compact"\nsteps = 9\nseed = 3\n[mix]\npaper = 1\n'
    (tmp_path / "recipe.toml").write_text(text, encoding="utf-8", newline=newline)
    recipe = load_recipe(str(tmp_path / "recipe.toml"), ["seed=4"])
    assert (recipe.steps, recipe.seed, recipe.mix, recipe.batch_size) == (9, 4, {"paper": 1}, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("stepz=5", "no key 'stepz'; the nearest is 'steps'"),
        ("model.sied=64", "the nearest is 'model.side'"),
        ("steps=0", "steps: .*greater than 0"),
        ("steps=many", "steps: .*integer.*'many'"),
        ("learning_rate=nan", "finite"),
        ("mix.heavy=1", "'heavy' is none of"),
        ("patch=600", "patch must be at most model.side"),
        ("model.side=100", "side must be a multiple"),
        ("steps", "key=value"),
    ],
)
def test_a_bad_change_is_explained(change, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("compact", [change])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"steps = 5", "needs a line such as preset"),
        (b"preset = 'small'", "no preset 'small'"),
        (b"steps = ", "not valid TOML"),
        (b"\xff\xfes\0", "UTF-8"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "recipe.toml").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        load_recipe(str(tmp_path / "recipe.toml"))


def test_the_rate_warms_up_holds_and_falls():
    recipe = load_recipe("compact", ["steps=100", "warm_up_until=0.1", "decay_from=0.5"])
    shares = [recipe.learning_rate_share(step) for step in (0, 9, 50, 75, 99)]
    assert shares == pytest.approx([0.1, 1, 1, 0.5, 0.02])


def test_the_papers_recipe_is_section_iv_a():
    recipe = load_recipe("paper")
    assert (recipe.batch_size, recipe.betas, recipe.weight_decay) == (64, (0.9, 0.999), 0.01)
    assert (recipe.steps, recipe.unfreeze) == (250_000, "decoder")
    assert 99_999 / recipe.steps < recipe.unfreeze_from <= 100_000 / recipe.steps
    steps = 0, 99_999, 100_000, 200_000, 212_500, 225_000, 249_999
    rates = [recipe.learning_rate * recipe.learning_rate_share(step) for step in steps]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-4, 1e-4, 0.853553e-4, 0.5e-4, 0], abs=1e-10)


def test_the_released_damage_replaces_eq_15():
    assert load_recipe("paper-released") == load_recipe("paper", ["mix=released"])


def test_a_file_keeps_the_rest_of_its_presets_model(tmp_path):
    (tmp_path / "recipe.toml").write_text('preset = "paper-b"\n[model]\nside = 256\n')
    model = load_recipe(str(tmp_path / "recipe.toml")).model
    assert (model.side, model.add_latent) == (256, False)


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("paper-finetune", [], "start_from=FILE"),
        ("paper-tiny", ["model.prompt=clip"], "needs the text encoder"),
        ("paper", ["unfreeze_at=0.5"], "the nearest is 'unfreeze"),
        ("paper", ["unfreeze_from=100000"], "less than or equal to 1"),
        ("paper-k", [], "neither a file nor a preset"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(preset, changes, message):
    with pytest.raises(UsageError, match=message):
        load_recipe(preset, changes)
