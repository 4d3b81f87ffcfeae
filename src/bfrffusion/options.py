"""The options of a restoration. Checking them loads no library."""

from collections.abc import Iterable
from dataclasses import dataclass

from bfrffusion.errors import UsageError

SAMPLERS = ("ddim", "dpm++")
MOST_STEPS = 1000
LARGEST_SCALE = 8
REPAIRS = ("scratches", "fading", "halftone")
BICUBIC = "bicubic"


@dataclass(frozen=True)
class Sampling:
    """How a model draws its result."""

    seed: int = 0
    steps: int = 50
    sampler: str = "ddim"
    fidelity: float = 0.5
    """CodeFormer's weight: 0 gives the best-looking face, and 1 the closest to the input."""
    fast: bool = False
    """A few well-placed steps in place of `steps` and `sampler`."""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**63:
            raise UsageError(f"The seed must be from 0 to 2**63 - 1, not {self.seed}.")
        if not 1 <= self.steps <= MOST_STEPS:
            raise UsageError(
                f"The number of steps must be from 1 to {MOST_STEPS}, not {self.steps}."
            )
        if self.sampler not in SAMPLERS:
            raise UsageError(f"The sampler must be {' or '.join(SAMPLERS)}, not '{self.sampler}'.")
        if self.fast and (self.steps, self.sampler) != (Sampling.steps, Sampling.sampler):
            raise UsageError("Fast sampling chooses its own steps and sampler; leave those out.")
        if not 0 <= self.fidelity <= 1:
            raise UsageError(f"The fidelity must be from 0 to 1, not {self.fidelity:g}.")


@dataclass(frozen=True)
class Options:
    """What is done with a picture; `Restorer.restore` explains each."""

    scale: float | None = None
    aligned: bool = False
    strength: float = 1
    only_center_face: bool = False
    repair: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.scale is not None and not 1 <= self.scale <= LARGEST_SCALE:
            raise UsageError(f"The scale must be from 1 to {LARGEST_SCALE}, not {self.scale:g}.")
        if self.aligned and self.scale not in (None, 1):
            raise UsageError("Aligned faces always come out at 512 px, so they take no scale.")
        check_strength(self.strength)


def repairs_in(kinds: str | Iterable[str] | None) -> tuple[str, ...]:
    """From a list, or from names separated by commas, where "all" stands for every one."""
    listed = kinds if isinstance(kinds, str) else ",".join(map(str, kinds or []))
    named = set(listed.lower().replace(",", " ").split())
    if unknown := named - {"all", *REPAIRS}:
        raise UsageError(
            f"There is no repair '{min(unknown)}'; choose from {', '.join(REPAIRS)} or all."
        )
    return tuple(kind for kind in REPAIRS if named & {kind, "all"})


def check_strength(strength: float) -> float:
    if not 0 <= strength <= 1:
        raise UsageError(f"The strength must be from 0 to 1, not {strength:g}.")
    return strength
