"""Fetching published weights, and checking them against their hashes."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bfrffusion.errors import ModelError
from bfrffusion.files import atomic, sha256_of

_FILE_ENDINGS = ".safetensors", ".ckpt", ".pt", ".pth", ".bin"
_TRIES = 3


def is_hub_id(name: str) -> bool:
    """Whether this reads as `owner/name`, and not as a file or as part of a local folder."""
    shaped = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII)
    return (
        bool(shaped) and not name.lower().endswith(_FILE_ENDINGS) and not Path(name).parent.is_dir()
    )


def folder_of(source: str | Path, files: Sequence[str], revision: str | None) -> Path:
    """A local folder, or the cached copy of those `files` of a hub repository that exist."""
    if Path(source).is_dir():
        return Path(source)
    if not isinstance(source, str) or not is_hub_id(source):
        raise ModelError(f"{source} is neither a folder nor a hub id such as owner/name.")
    return _download(source, files, revision, "Check the id, or give a path instead.")


def _download(
    repository: str, files: Sequence[str], revision: str | None, advice: str, again: bool = False
) -> Path:
    from huggingface_hub import snapshot_download  # slow to import, and seldom needed

    try:
        return Path(
            snapshot_download(
                repository, revision=revision, allow_patterns=list(files), force_download=again
            )
        )
    except Exception as error:  # the hub client passes on those of its HTTP library too
        raise ModelError(
            f"Could not download from huggingface.co/{repository}"
            f" ({type(error).__name__}). {advice}"
        ) from error


def download_folder() -> Path:
    """For files from the web: where PyTorch keeps its own, which TORCH_HOME moves."""
    from torch import hub

    return Path(hub.get_dir(), "checkpoints")


@dataclass(frozen=True)
class Provenance:
    """Which weights gave a figure."""

    file: str
    sha256: str
    published: bool
    """Whether they are known to be the ones that their makers published."""

    def __str__(self) -> str:
        standing = "as published" if self.published else "not known to be the published network"
        return f"{self.file} (SHA-256 {self.sha256[:12]}, {standing})"


@dataclass(frozen=True)
class PublishedFile(ABC):
    """A file that its makers publish, and that users can also supply themselves."""

    place: str
    filename: str
    sha256: str | None
    """None where no source that can be trusted gives it."""
    option: str = ""
    """How a user passes a copy."""

    @abstractmethod
    def on_disk(self) -> Path | None:
        """The file, if it needs no download."""

    def _fetch(self, advice: str) -> Path:
        raise ModelError(f"{self.filename} is missing; install bfrffusion again.")

    def locate(self) -> Path:
        """Downloaded if need be. A file with the right hash cannot be out of date."""
        if (path := self.on_disk()) and self._is_whole(path):
            return path
        advice = self._advice()
        if not self._is_whole(path := self._fetch(advice)):
            raise ModelError(f"{path} does not have the published SHA-256 hash. {advice}")
        return path

    def _advice(self) -> str:
        return f"Get {self.filename} another way and pass it with {self.option}."

    def _is_whole(self, path: Path) -> bool:
        return not self.sha256 or sha256_of(path) == self.sha256

    def provenance(self, path: Path, downloaded: bool) -> Provenance:
        """Of a file that `locate` gave."""
        digest = (downloaded and self.sha256) or sha256_of(path)
        name = f"{self.place}/{self.filename}" if downloaded else path.name
        return Provenance(name, digest, downloaded or digest == self.sha256)


class BundledFile(PublishedFile):
    """`place` is a folder of the package."""

    def on_disk(self) -> Path | None:
        return path if (path := Path(self.place, self.filename)).is_file() else None

    def locate(self) -> Path:
        return self.on_disk() or self._fetch("")  # hashing it would slow every start


@dataclass(frozen=True)
class HubFile(PublishedFile):
    """`place` is a repository on huggingface.co."""

    revision: str | None = None

    def on_disk(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.place, self.filename, revision=self.revision)
        return Path(cached) if isinstance(cached, str) else None

    def _fetch(self, advice: str) -> Path:
        again = bool(self.on_disk())
        path = _download(self.place, [self.filename], self.revision, advice, again) / self.filename
        if not path.is_file():
            raise ModelError(f"huggingface.co/{self.place} no longer has the file. {advice}")
        return path


@dataclass(frozen=True)
class WebFile(PublishedFile):
    """`place` is the address of a folder."""

    md5: str | None = None
    """For a file of which no SHA-256 is known."""

    def on_disk(self) -> Path | None:
        return path if (path := self._path()).is_file() else None

    def _path(self) -> Path:
        return download_folder() / self.filename

    def _advice(self) -> str:
        state = "in place of the damaged " if self.on_disk() else "at "
        return (
            f"Get the file another way, and put it {state}{self._path()}"
            f" or pass it with {self.option}."
        )

    def _is_whole(self, path: Path) -> bool:
        if not self.md5:
            return super()._is_whole(path)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        return digest.hexdigest() == self.md5

    def _fetch(self, advice: str) -> Path:
        from http.client import HTTPException, IncompleteRead  # --help imports this module
        from urllib.error import ContentTooShortError

        path, url = self._path(), f"{self.place}/{self.filename}"
        for _ in range(_TRIES):
            try:
                with atomic(path) as partial:
                    _retrieve(url, partial, self.filename)
                    if not self._is_whole(partial):
                        raise OSError(
                            f"it lacks the published {'MD5' if self.md5 else 'SHA-256'} hash"
                        )
                return path
            except (OSError, HTTPException) as error:
                fault = error
                if not isinstance(
                    error, ContentTooShortError | IncompleteRead | ConnectionResetError
                ):
                    break
        raise ModelError(f"Could not download {url} ({fault}). {advice}") from fault


def _retrieve(url: str, path: Path, title: str) -> None:
    """Unlike PyTorch's, this download fails if fewer bytes come than were announced."""
    from urllib.request import urlretrieve

    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task(title)
        urlretrieve(
            url, path, lambda n, size, total: bar.update(row, completed=n * size, total=total)
        )
