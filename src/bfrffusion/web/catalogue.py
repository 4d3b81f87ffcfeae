"""The face models that a visitor may choose from, always by name and never by path."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from threading import Thread
from typing import Any

from bfrffusion.devices import fast_dtype
from bfrffusion.errors import ModelError, UsageError
from bfrffusion.models.loading import load_model
from bfrffusion.models.registry import RESTORERS
from bfrffusion.pipeline.restorer import Restorer
from bfrffusion.web.edits import Settings

_OWN = "own"  # a model that the server was started with and that the registry lacks


class Catalogue:
    def __init__(self, restorer: Restorer, model: str) -> None:
        """`restorer` holds `model`, and lends its other settings to the rest."""
        self._restorer, self._title = restorer, Path(model).name
        self.default = model if model in RESTORERS else _OWN
        self.defaults = Settings(model=self.default, fidelity=restorer.sampling.fidelity)
        self._restorers: dict[str, Restorer | None] = {self.default: restorer}
        self._failures: dict[str, Exception] = {}
        # A restorer reuses only its own results, so equal settings must give the same one.
        self._with_fidelity = lru_cache(8)(self._new_restorer)

    def described(self) -> list[dict[str, Any]]:
        own = {"name": _OWN, "title": self._title, "terms": "those of its file", "ready": True}
        return [own] * (self.default == _OWN) + [
            {
                "name": name,
                "title": name,
                "terms": network.terms,
                "licence": network.licence,
                "ready": bool(network.source and network.source.on_disk()),
                "megabytes": network.megabytes,
            }
            for name, network in RESTORERS.items()
        ]

    def check(self, settings: Settings) -> None:
        if settings.model != self.default and settings.model not in RESTORERS:
            raise UsageError("There is no such model here.")

    def restorer(self, settings: Settings, on_loaded: Callable[[], None]) -> Restorer | None:
        """None while it loads in a thread, since a download must not hold up other photos."""
        if (name := settings.model) not in self._restorers:
            self._restorers[name] = None
            Thread(target=self._load, args=(name, on_loaded), daemon=True).start()
        return self._restorers[name] and self._with_fidelity(name, settings.fidelity)

    def take_failures(self) -> dict[str, Exception]:
        """The models that could not be loaded. Asking for one after this tries again."""
        failures = {name: self._failures.pop(name) for name in list(self._failures)}
        for name in failures:
            del self._restorers[name]
        return failures

    def _new_restorer(self, name: str, fidelity: float) -> Restorer:
        loaded = self._restorers[name]
        assert loaded
        return replace(loaded, sampling=replace(loaded.sampling, fidelity=fidelity))

    def _load(self, name: str, on_loaded: Callable[[], None]) -> None:
        device = self._restorer.model.device
        try:
            model = load_model(name).place(device, fast_dtype(device))
            self._restorers[name] = replace(self._restorer, model=model)
        except Exception as error:
            # The cause names the server's own folders, which are none of a visitor's business.
            logging.getLogger("bfrffusion").warning("%s cannot be loaded: %s", name, error)
            self._failures[name] = ModelError(
                f"The model {name} could not be downloaded or loaded; the server's log says why."
            )
        on_loaded()
