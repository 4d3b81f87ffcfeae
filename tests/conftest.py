import runpy
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import torch

from bfrffusion import Restorer
from bfrffusion.cli import main

SHARED = Path(__file__).parents[2] / "shared"


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that need gigabytes")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("full") and not config.getoption("--full"):
            item.add_marker(pytest.mark.skip(reason="runs on request: pass --full"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def released_weights(shared):
    """Makes the oracle's random weights in the released layout, "tiny" or "full"."""
    return runpy.run_path(str(shared / "oracle/make_checkpoint.py"))["state_dict"]


@pytest.fixture(scope="session")
def tiny_checkpoint(released_weights, tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "checkpoint_BFRffusion_FFHQ.ckpt"
    torch.save({"state_dict": released_weights("tiny")}, path)
    return path


@pytest.fixture(scope="session")
def restorer():
    return Restorer.load(device="cpu")


@pytest.fixture(scope="session")
def astronaut():
    return skimage.data.astronaut()


@pytest.fixture(scope="session")
def portrait(astronaut):
    """A blurred head and shoulders, 256 px square, with the face's centre near (127, 118)."""
    return cv2.GaussianBlur(np.ascontiguousarray(astronaut[:256, 96:352]), (0, 0), 1.5)


@dataclass
class Call:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Call(stop.value.code, *capsys.readouterr())

    return call
