"""Where each pretrained file comes from, and the hash that it must have."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from bfrffusion.errors import ModelError


def download(repository: str, filename: str, advice: str) -> Path:
    """A file of a Hugging Face repository, through the hub's cache; `advice` ends any error."""
    from huggingface_hub import hf_hub_download  # slow to import, and seldom needed

    try:
        return Path(hf_hub_download(repository, filename))
    except Exception as error:  # the hub client passes on those of its HTTP library too
        raise ModelError(
            f"Could not download {filename} from huggingface.co/{repository}"
            f" ({type(error).__name__}). {advice}"
        ) from error


@dataclass(frozen=True)
class HubFile:
    """A published file that users can also supply themselves."""

    repository: str
    filename: str
    sha256: str
    option: str
    """How a user passes a copy."""

    def locate(self, own_copy: str | Path | None = None) -> Path:
        """The user's copy if there is one, or else the download, with its hash checked."""
        if own_copy is not None:
            if not Path(own_copy).is_file():
                raise ModelError(f"{own_copy}: no such file.")
            return Path(own_copy)
        advice = f"Get the file another way and pass it with {self.option}."
        path = download(self.repository, self.filename, advice)
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise ModelError(f"{path} does not have the published SHA-256 hash. {advice}")
        return path


YUNET = HubFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    "--detector FILE",
)
VGG16 = HubFile(
    "timm/vgg16.tv_in1k",
    "model.safetensors",
    "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    "--set vgg=FILE",
)
