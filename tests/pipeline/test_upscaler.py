import cv2
import numpy as np
import pytest
import torch
from helpers import CPU, Filter, largest_difference, psnr
from PIL import Image
from spandrel.architectures.Compact import Compact
from spandrel.architectures.SwinIR import SwinIR

from bfrffusion import Restorer
from bfrffusion.media.picture import resize, to_floats, to_integers
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.outside.upscaler import load_upscaler


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return Compact(num_feat=8, num_conv=2, upscale=2).eval()


@pytest.mark.parametrize(("scale", "least"), [(2, 60), (3, 45), (1.5, 33)])
def test_tiles_give_what_one_pass_gives(cli, tmp_path, network, astronaut, scale, least):
    faceless = cv2.GaussianBlur(astronaut[220:, :500], (0, 0), 1)
    Image.fromarray(faceless).save(tmp_path / "a.png")
    torch.save({"params": network.state_dict()}, tmp_path / "x2.pt")
    options = "--upscaler", tmp_path / "x2.pt", "--scale", scale
    assert cli("restore", tmp_path / "a.png", "-o", tmp_path / "out", *options).status == 0
    result = Image.open(tmp_path / "out/a.png")
    whole = to_integers(resize(to_arrays(network(to_batch([faceless])))[0], result.size))
    assert psnr(result, whole) > least > psnr(resize(faceless, result.size), whole)


def test_faces_are_left_to_the_face_model_and_grey_stays_grey(portrait):
    grey, model = np.pad(portrait[..., 1], ((0, 0), (0, 300))), Filter(lambda faces: faces.flip(3))
    sizes = []

    def reddening(rgb):
        sizes.append(max(rgb.shape))
        return np.broadcast_to(np.float32([1, 0, 0]), rgb.shape).copy()

    plain, result = (
        Restorer(model, upscaler=u).restore(grey).after.pixels for u in (None, reddening)
    )
    assert largest_difference(result[190:290, 200:310], plain[190:290, 200:310]) <= 1
    assert (result[:, 600:] == 76).all()
    assert max(sizes) <= 320


def test_a_transformer_runs_in_bfloat16(tmp_path, portrait):
    torch.manual_seed(0)
    sizes = {"embed_dim": 12, "depths": [2], "num_heads": [2], "window_size": 8, "img_size": 16}
    network = SwinIR(**sizes, upscale=2, upsampler="pixelshuffledirect")
    torch.save(network.state_dict(), file := tmp_path / "swin.pth")
    rgb = to_floats(portrait[:24, :40])
    exact, half = (load_upscaler(file, CPU, t)(rgb) for t in (torch.float32, torch.bfloat16))
    assert 35 < psnr(255 * half, 255 * exact) < 100


def test_a_file_that_is_no_upscaler_is_explained(cli, album):
    call = cli("restore", album, "-o", "out", "--upscaler", "album/notes.txt")
    assert (call.status, "no upscaler" in call.err) == (1, True)
