"""Options that several commands have."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from bfrffusion.models.registry import RESTORERS


def network_file(help: str) -> Any:
    """An option for the user's own copy of a network that is otherwise downloaded."""
    return Option(exists=True, dir_okay=False, help=help, rich_help_panel="Networks of your own")


ArcFaceFile = Annotated[Path | None, network_file("The ResNet-18 ArcFace, for identity.")]
VggFile = Annotated[Path | None, network_file("VGG-16, for LPIPS.")]
InceptionFile = Annotated[Path | None, network_file("Inception, for FID.")]
LandmarksFile = Annotated[Path | None, network_file("alignment_WFLW_4HG.pth, for LMD.")]
DinoFile = Annotated[Path | None, network_file("dinov2-small, for the DINO distance.")]
ResNetFile = Annotated[Path | None, network_file("ResNet-50, for unreality.")]
Metrics = Annotated[
    str | None,
    Option(help="Some of psnr,ssim,lpips,fid,deg,lmd,dino,unreality. Default: all that apply."),
]
FidAgainst = Annotated[
    Path | None,
    Option(exists=True, help="Real faces, or their statistics. Default: the clean faces."),
]
RealFaces = Annotated[
    Path | None,
    Option(exists=True, file_okay=False, help="For unreality. Default: 100 faces of FFHQ."),
]
Detector = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="A detector that you trained, or a YuNet ONNX file."),
]
Model = Annotated[str, Option(help=f"{', '.join(RESTORERS)}, a model file or a hub id.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Seed = Annotated[int, Option(help="Seed of the noise that every face starts from.")]
Steps = Annotated[int, Option(help="Sampling steps of a diffusion model.")]
Sampler = Annotated[str, Option(help="ddim or dpm++, for a diffusion model.")]
Fast = Annotated[
    bool, Option("--fast", help="Sample a diffusion model in a few steps, in a tenth of the time.")
]
Fidelity = Annotated[
    float, Option(help="For codeformer: 0 looks best, 1 stays closest to the input.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]


def networks_by_metric(*files: Path | None) -> dict[str, Path | None]:
    """From the options --vgg, --inception, --arcface, --landmarks, --dino and --resnet."""
    return dict(zip(("lpips", "fid", "deg", "lmd", "dino", "unreality"), files, strict=True))
