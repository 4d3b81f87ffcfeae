import numpy as np
import pytest
from helpers import largest_difference

import bfrffusion
from bfrffusion import Restorer
from bfrffusion.data.degradation import degrade
from bfrffusion.media.picture import resize
from bfrffusion.media.tensors import to_batch


@pytest.mark.slow
def test_onnxruntime_gives_what_pytorch_gives_for_any_batch(cli, tmp_path, portrait):
    onnxruntime = pytest.importorskip("onnxruntime")
    path = tmp_path / "compact.onnx"
    assert cli("export", "-o", path, "--seed", 3).status == 0
    assert list(tmp_path.iterdir()) == [path]
    assert bfrffusion.__path__[0].encode() not in path.read_bytes()
    session, restorer = (
        onnxruntime.InferenceSession(path),
        Restorer.load("compact", "cpu", exact=True, seed=3),
    )
    face, rng = resize(portrait, (512, 512)), np.random.default_rng(0)
    faces = to_batch([degrade(face, kind, rng) for kind in ("severe", "mild", "clean")])
    expected = restorer.model.restore(faces, restorer.sampling)
    assert largest_difference(expected, faces) > 0.1
    for count in (1, 3):
        (made,) = session.run(["restored"], {"faces": faces[:count].numpy()})
        assert largest_difference(made, expected[:count]) < 1e-3


@pytest.mark.parametrize("case", ["the paper's model", "an existing file"])
def test_what_cannot_be_exported_is_a_wrong_call(cli, tmp_path, tiny_checkpoint, case):
    (tmp_path / "mine.onnx").write_text("mine")
    options = ("--overwrite", "--model", tiny_checkpoint) * (case == "the paper's model")
    assert cli("export", "-o", tmp_path / "mine.onnx", *options).status == 2
    assert (tmp_path / "mine.onnx").read_text() == "mine"
