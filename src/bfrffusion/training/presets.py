"""From a preset's name or a TOML file, and `--set` changes, to a checked recipe."""

import difflib
import pkgutil
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bfrffusion.errors import UsageError
from bfrffusion.models.bfrffusion.settings import ABLATIONS
from bfrffusion.training import recipes
from bfrffusion.training.migration import with_adversarial_ratio
from bfrffusion.training.objective import Objective
from bfrffusion.training.recipes import Recipe

_TABLE_V: dict[str, dict[str, Any]] = {
    **{row: {"model": changes} for row, changes in ABLATIONS.items()},
    "g": {"random_unet": True, "unfreeze": "all", "unfreeze_from": 0},
    "h": {"unfreeze": "none"},
    "i": {"unfreeze": "all"},
    "j": {"unfreeze": "encoder"},
}
_ON_A_GPU: dict[str, Any] = {
    "start_from": "compact",
    "perceptual_from": 0,
    "minutes": 9,
    "steps": 1_000_000,
    "batch_size": 32,
    "learning_rate": 1e-3,
    "pixel_weight": 1.3,
    "compile": True,
    "warm_up_until": 0.02,
    "decay_from": 0.4,
    "ema": 0.998,
    "validate_every": 2000,
    "checkpoint_every": 1000,
    "log_every": 100,
}
_FOR_TEXTURE: dict[str, Any] = {
    "start_from": "compact",
    "finest_only": True,
    "perceptual_from": 0,
    "steps": 600,
    "learning_rate": 2e-4,
    "pixel_weight": 6.5,
    "caution": 0.5,
    "texture_weight": 1,
    "adversarial_ratio": 1.8,
    "lettered": 0.1,
    "warm_up_until": 0.01,
    "decay_from": 0.4,
}
_SMALL: dict[str, Any] = {
    "steps": 5000,
    "batch_size": 16,
    "micro_batch_size": 0,
    "learning_rate": 1e-3,
    "betas": (0.9, 0.99),
    "warm_up_until": 0.02,
    "decay_from": 0.5,
    "ema": 0.99,
    "validate_every": 500,
    "checkpoint_every": 250,
}
_SMALL_UNET = {"side": 64, "attention": (False, False, True), "layers": 1, "head_size": 32}
_SMALL_MAPS = _SMALL_UNET | {"stride": 2, "widths": (32, 64, 96)}
_SMALL_FACES = _SMALL_UNET | {"space": "pixels", "stride": 4, "widths": (64, 96, 128)}
# A face's layout is settled in the noisiest tenth of the steps, so that is where a map counts.
_SMALL_CONTROL = {"base": "", "steps": 4000, "noise_bias": 3}
PRESETS: dict[str, tuple[type[Recipe], dict[str, Any]]] = {
    "compact": (recipes.CompactRecipe, {}),
    "compact-gpu": (recipes.CompactRecipe, _ON_A_GPU),
    "compact-texture": (recipes.CompactRecipe, _FOR_TEXTURE),
    "detector": (recipes.DetectorRecipe, {}),
    "repair": (recipes.RepairRecipe, {}),
    "background": (recipes.BackgroundRecipe, {}),
    "paper": (recipes.PaperRecipe, {}),
    **{f"paper-{row}": (recipes.PaperRecipe, changes) for row, changes in _TABLE_V.items()},
    "paper-released": (recipes.PaperRecipe, {"mix": {"released": 1}}),
    "paper-finetune": (recipes.FineTuningRecipe, {}),
    "paper-small": (recipes.SmallPaperRecipe, {}),
    "paper-tiny": (recipes.TinyPaperRecipe, {}),
    "pfhq-maps": (recipes.GeneratorRecipe, {}),
    "pfhq-controlnet": (recipes.ControlNetRecipe, {}),
    "pfhq-maps-small": (recipes.GeneratorRecipe, _SMALL | {"model": _SMALL_MAPS, "steps": 4000}),
    "pfhq-faces-small": (recipes.GeneratorRecipe, _SMALL | {"model": _SMALL_FACES}),
    "pfhq-controlnet-small": (recipes.ControlNetRecipe, _SMALL | _SMALL_CONTROL),
}
"""A class of recipes, and what differs from its defaults."""
_OBJECTIVES: dict[type[Recipe], str] = {
    recipes.CompactRecipe: "compact:CompactObjective",
    recipes.DetectorRecipe: "detector:DetectorObjective",
    recipes.RepairRecipe: "repair:RepairObjective",
    recipes.BackgroundRecipe: "background:BackgroundObjective",
    recipes.GeneratorRecipe: "generator:GeneratorObjective",
    recipes.PaperRecipe: "paper:PaperObjective",
}


def make_objective(recipe: Recipe) -> Objective[Any]:
    """Each objective is imported on its own, since each needs large libraries of its own."""
    name = next(name for kind, name in _OBJECTIVES.items() if isinstance(recipe, kind))
    objective: Objective[Any] = pkgutil.resolve_name(f"bfrffusion.training.{name}")(recipe)
    return objective


def load_recipe(
    name: str, changes: Sequence[str] = (), defaults: Mapping[str, Any] | None = None
) -> Recipe:
    """A file names its `preset` and holds the keys that differ from it, or from `defaults`."""
    written = {"preset": name} if name in PRESETS else _read_file(Path(name))
    preset = written.pop("preset", None)
    if preset is None:
        raise UsageError(f'{name} needs a line such as preset = "paper", above any [table].')
    if str(preset) not in PRESETS:
        raise UsageError(
            f"{name}: there is no preset {preset!r}; choose from {', '.join(PRESETS)}."
        )
    kind, differences = PRESETS[preset]
    values = kind.model_construct().model_dump()
    known = [*values, *(f"model.{key}" for key in values["model"])]
    if defaults and defaults["objective"] == values["objective"]:
        differences = dict(defaults)
    for key, value in [*differences.items(), *written.items()]:
        partial_table = key == "model" and isinstance(value, dict)
        values[key] = values[key] | value if partial_table else value
    for change in changes:
        _apply(change, values)
    if kind is recipes.CompactRecipe:
        values = with_adversarial_ratio(values)
    try:
        recipe = kind.model_validate(values)
    except ValidationError as error:
        raise UsageError(" ".join(_explain(fault, known) for fault in error.errors())) from None
    if isinstance(recipe, recipes.FineTuningRecipe) and not recipe.start_from:
        raise UsageError("Fine-tuning needs a trained model: add --set start_from=FILE.")
    if isinstance(recipe, recipes.ControlNetRecipe) and not (recipe.base or recipe.start_from):
        raise UsageError("This needs a model from pfhq-faces-small: add --set base=FILE.")
    return recipe


def _read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"{path} is neither a file nor a preset ({', '.join(PRESETS)}).")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(
            f"{path} is not UTF-8 text, which TOML must be; save it as UTF-8."
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def _apply(change: str, values: dict[str, Any]) -> None:
    """Set `key=value`, or `table.key=value`, which leaves the rest of the table as it is."""
    key, equals, text = (part.strip() for part in change.partition("="))
    if not equals:
        raise UsageError(f"--set takes key=value, not '{change}'.")
    # Numbers and words stay text, which the recipe's own types then read.
    value: Any = text
    if text.startswith(("[", "{", '"')):
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            raise UsageError(f"--set {key}: {text} is not a TOML list, table or string.") from None
    table, _, entry = key.partition(".")
    current = values.get(table)
    if entry and isinstance(current, dict):
        values[table] = current | {entry: value}
    else:
        values[key] = value


def _explain(fault: Any, known: Iterable[str]) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
        return f"The recipe has no key '{key}'; the nearest is '{nearest}'."
    if fault["type"] == "value_error":
        return f"{key or 'recipe'}: {fault['ctx']['error']}."
    return f"{key}: {fault['msg'].lower()}, not {fault['input']!r}."
