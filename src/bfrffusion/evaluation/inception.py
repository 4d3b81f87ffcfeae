"""FID's Inception network, from pytorch-fid, which resizes as the paper's script does."""

from pathlib import Path
from unittest.mock import patch

from pytorch_fid import inception
from torch import nn

from bfrffusion.errors import ModelError
from bfrffusion.models.pickles import read_pickled


def load_inception(path: Path) -> nn.Module:
    """Takes RGB in [0, 1] of any size, and gives a list with the `(batch, 2048, 1, 1)` features."""
    # The library has no argument for a file of one's own.
    with patch.object(inception, "load_state_dict_from_url", return_value=read_pickled(path)):
        try:
            return inception.InceptionV3(resize_input=True, normalize_input=True).eval()
        except RuntimeError as error:
            raise ModelError(f"{path} does not hold the weights of FID's Inception.") from error
