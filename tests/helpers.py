"""Small models and measures that several test files use."""

import csv
import json
import os
import socket
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from bfrffusion.jobs.ledger import LEDGER_FOLDER
from bfrffusion.models.base import FaceModel
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.models.compact.network import CompactSettings

CPU = torch.device("cpu")


class Filter(FaceModel):
    """A model whose effect is known exactly, to test the pipeline around it."""

    kind = "filter"

    def __init__(self, function, side=512):
        super().__init__()
        self.function, self.settings = function, CompactSettings(side=side)
        self.anchor = torch.nn.Parameter(torch.zeros(1))

    def place(self, device, dtype):
        return self

    def _restore(self, faces, sampling, progress):
        return self.function(faces)


def tiny_paper_settings(**changes):
    sizes = {"side": 64, "width": 32, "head_size": 16, "vae_width": 32}
    sizes |= {"prompt_tokens": 7, "prompt_width": 48, "ttpm_width": 32}
    return PaperSettings(**sizes | changes)


def awakened(model):
    """Layers that start at zero would hide whatever lies before them."""
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                parameter.normal_(std=0.03)
    return model


def files_in(folder):
    paths = (
        path
        for path in Path(folder).rglob("*")
        if path.is_file() and path.parent.name != LEDGER_FOLDER
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def manifest(folder):
    return rows_of(folder / "manifest.csv")


def log_of(run):
    """Without the one figure that depends on the machine's pace."""
    entries = map(json.loads, (run / "log.jsonl").read_text().splitlines())
    return [{key: value for key, value in e.items() if key != "waiting"} for e in entries]


def losses_of(run):
    return [entry["loss"] for entry in log_of(run) if "loss" in entry]


def settings_options(*changes):
    return [word for change in changes for word in ("--set", change)]


def launch(*arguments, script=("-m", "bfrffusion"), options=()):
    """Run under `accelerate launch`, in two processes on the CPU."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # --multi_gpu is how accelerate starts several processes; with no GPU they use gloo.
    options = options or ["--multi_gpu", "--mixed_precision", "no"]
    launcher = [sys.executable, "-m", "accelerate.commands.launch", *options]
    command = [*launcher, "--num_processes", 2, "--main_process_port", port, *script, *arguments]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def packaged_lpips():
    """The package's own network, loaded its own way but for trusting its old-format file."""
    import lpips

    with patch.object(torch, "load", partial(torch.load, weights_only=False)):
        return lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)


def psnr(first, second):
    error = np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-10))


def largest_difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).max()


def weights_by_name(network):
    """Random weights that depend on each tensor's name and shape alone."""
    weights = {}
    for name, tensor in network.state_dict().items():
        draw = np.random.default_rng(zlib.crc32(name.encode())).random(tensor.shape, np.float32)
        if tensor.ndim > 1:
            values = (2 * draw - 1) * (3 / tensor[0].numel()) ** 0.5
        else:
            values = 0.5 + draw if name.endswith(("weight", "running_var")) else 0.2 * draw - 0.1
        weights[name] = torch.as_tensor(values).to(tensor.dtype)
    return weights
