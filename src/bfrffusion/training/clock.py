"""How far a run has come: by its steps or by its minutes, whichever run out first."""

import math
import time

from accelerate import Accelerator
from accelerate.utils import gather_object

from bfrffusion.errors import UsageError
from bfrffusion.training.recipes import Recipe

_LONGEST_STEP = 100  # times the one before


class Clock:
    """`position` runs from 0 to `recipe.steps`. Without `minutes` it is the step itself."""

    def __init__(self, recipe: Recipe, accelerator: Accelerator, start: int) -> None:
        self.recipe = recipe
        self.position: float = start
        self._last_tick: float | None = None
        self._seconds = math.inf
        if recipe.minutes:
            if accelerator.is_fsdp2:  # it must know the phase before it can load the position
                raise UsageError("FSDP needs a recipe with minutes = 0.")
            accelerator.register_for_checkpointing(self)

    @property
    def over(self) -> bool:
        return self.position >= self.recipe.steps

    def tick(self) -> None:
        """Count a finished step. A command's first is not timed, since it includes starting up."""
        advance, now = 1.0, time.monotonic()
        if self.recipe.minutes and self._last_tick is not None:
            # A process that was suspended has not trained meanwhile.
            self._seconds = min(now - self._last_tick, _LONGEST_STEP * self._seconds)
            share = self._seconds / (60 * self.recipe.minutes)
            # The main process's watch, so that all stop at the same step.
            share = gather_object([share])[0]
            advance = max(advance, share * self.recipe.steps)
        self.position, self._last_tick = min(self.position + advance, self.recipe.steps), now

    def state_dict(self) -> dict[str, float]:
        return {"position": self.position}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.position = state["position"]
