"""PyTorch's file format from before 1.6, which torch itself reads only by trusting the file."""

import os
import pickle

import pytest
import torch

from bfrffusion.errors import ModelError
from bfrffusion.models.pickles import read_pickled
from bfrffusion.models.weight_files import read_weights

READERS = [read_pickled, lambda path: read_weights(path)[0]]


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def save_old(content, path):
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


@pytest.mark.parametrize("read", READERS)
def test_views_parameters_and_counts_are_read_exactly(read, tmp_path):
    whole = torch.randn(4, 6)
    weights = torch.nn.BatchNorm1d(3).state_dict()
    weights |= {"view": whole.T[1::2], "half": whole.half(), "own": torch.nn.Parameter(whole)}
    torch.testing.assert_close(dict(read(save_old(weights, tmp_path / "old.pth"))), dict(weights))


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("place", ["content", "header"])
def test_code_in_the_file_is_never_run(read, place, tmp_path):
    trap = MakesAFolder(tmp_path / "ran")
    path = save_old({"weight": trap if place == "content" else torch.ones(1)}, tmp_path / "old.pth")
    if place == "header":  # the version, which is a pickle of its own
        version = pickle.dumps(1001, 2)
        path.write_bytes(path.read_bytes().replace(version, pickle.dumps(trap, 2), 1))
    with pytest.raises(ModelError, match="could run code"):
        read(path)
    assert not trap.path.exists()


@pytest.mark.parametrize("read", READERS)
def test_a_file_that_is_cut_short_is_named_so(read, tmp_path):
    path = save_old({"weight": torch.ones(1000)}, tmp_path / "old.pth")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ModelError, match="cut short"):
        read(path)
