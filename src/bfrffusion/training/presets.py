"""From a preset's name or a TOML file, and `--set` changes, to a checked recipe."""

import difflib
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bfrffusion.errors import UsageError
from bfrffusion.training.recipes import CompactRecipe

PRESETS = {"compact": CompactRecipe}


def load_recipe(name: str, changes: Sequence[str] = ()) -> CompactRecipe:
    """A file names its `preset` and holds the keys that differ from it."""
    values = {"preset": name} if name in PRESETS else _read_file(Path(name))
    preset = values.pop("preset", None)
    if preset is None:
        raise UsageError(f'{name} needs a line such as preset = "compact".')
    if str(preset) not in PRESETS:
        raise UsageError(
            f"{name}: there is no preset {preset!r}; choose from {', '.join(PRESETS)}."
        )
    recipe = PRESETS[preset]
    defaults = recipe().model_dump()
    for change in changes:
        _apply(change, values, defaults)
    try:
        return recipe.model_validate(values)
    except ValidationError as error:
        known = [*defaults, *(f"model.{field.name}" for field in fields(recipe().model))]
        raise UsageError(" ".join(_explain(fault, known) for fault in error.errors())) from None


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


def _apply(change: str, values: dict[str, Any], defaults: dict[str, Any]) -> None:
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
    current = values.get(table, defaults.get(table))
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
