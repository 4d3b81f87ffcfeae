"""On random weights in the makers' layouts, since their files cannot be had in tests."""

import hashlib
import sys
import urllib.request
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CPU, awakened, psnr
from PIL import Image
from spandrel.architectures.Compact import Compact
from spandrel.architectures.ESRGAN import ESRGAN
from spandrel.architectures.GFPGAN import GFPGAN
from spandrel.architectures.RestoreFormer import RestoreFormer

from bfrffusion import Restorer
from bfrffusion.errors import ModelError
from bfrffusion.media.picture import resize, to_floats, to_integers
from bfrffusion.media.tensors import to_arrays, to_batch
from bfrffusion.models.loading import load_model
from bfrffusion.models.outside import rivals
from bfrffusion.models.outside.spandrel_files import extra_architectures, recognise
from bfrffusion.models.outside.upscaler import load_upscaler
from bfrffusion.models.registry import REGISTRY, RESTORERS, UPSCALERS
from bfrffusion.options import Sampling


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def codeformer_class():
    extra_architectures()
    from spandrel_extra_arches.architectures.CodeFormer import CodeFormer

    return CodeFormer


def codeformer(**sizes):
    return with_distinct_codes(codeformer_class()(**sizes))


def with_distinct_codes(network):
    network.quantize.embedding.weight.normal_()
    return network


def narrow_restoreformer():
    return with_distinct_codes(RestoreFormer(ch=32, ch_mult=(1, 1, 1, 2, 2, 4), num_res_blocks=1))


def dimmed(gfpgan):
    """Otherwise nearly every pixel is clipped, and any two results agree."""
    for layer in (gfpgan.stylegan_decoder.to_rgb1, *gfpgan.stylegan_decoder.to_rgbs):
        layer.modulated_conv.weight.mul_(0.2)
    return gfpgan


@pytest.fixture
def publish(monkeypatch, tmp_path):
    """Makes a network the one that a name downloads. Gives the addresses that were asked for."""
    asked = []

    def publish(name, network, wrapper="params_ema"):
        torch.save({wrapper: network.state_dict()}, file := tmp_path / "published")
        content, row = file.read_bytes(), REGISTRY[name]
        algorithm = "md5" if row.source.md5 else "sha256"
        source = replace(row.source, **{algorithm: hashlib.new(algorithm, content).hexdigest()})
        for table in (REGISTRY, RESTORERS, UPSCALERS):
            if name in table:
                monkeypatch.setitem(table, name, replace(row, source=source))

        def retrieve(url, path, _):
            asked.append(url)
            Path(path).write_bytes(content)

        monkeypatch.setattr(urllib.request, "urlretrieve", retrieve)
        return asked

    return publish


@pytest.fixture
def face(tmp_path, portrait, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(pixels := resize(portrait, (512, 512))).save("face.png")
    return pixels


def narrow_gfpgan(**options):
    return GFPGAN(**options | {"narrow": 0.25})


STORED_NOISE = {"return_rgb": False, "randomize_noise": False}
AT_FULL_SIZE = [
    ("gfpgan", lambda: dimmed(GFPGAN()), STORED_NOISE),
    ("codeformer", codeformer, {"weight": 0.5}),
    ("restoreformer", lambda: with_distinct_codes(RestoreFormer()), {}),
]


@pytest.fixture
def narrowed(request, monkeypatch):
    """spandrel builds these two in one size only, which is too slow for every run of the tests."""
    if request.node.get_closest_marker("full"):
        return
    monkeypatch.setattr("spandrel.architectures.GFPGAN.GFPGAN", narrow_gfpgan)
    vqgan = codeformer_class().__base__
    build, widths = vqgan.__init__, [1, 1, 1, 1, 8, 8]
    monkeypatch.setattr(
        vqgan, "__init__", lambda self, side, _, __, *rest: build(self, side, 32, widths, *rest)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "build", "keywords"),
    [
        ("gfpgan", lambda: dimmed(narrow_gfpgan()), STORED_NOISE),
        ("codeformer", lambda: codeformer(n_layers=1, connect_list=["32"]), {"weight": 0.9}),
        ("restoreformer", narrow_restoreformer, {}),
        *(pytest.param(*case, marks=pytest.mark.full) for case in AT_FULL_SIZE),
    ],
)
def test_a_name_gives_what_the_makers_call_gives(
    cli, publish, face, narrowed, name, build, keywords
):
    options = ["--fidelity", keywords["weight"]] if "weight" in keywords else []
    network = awakened(build()).eval()
    publish(name, network)
    call = cli(
        "restore", "face.png", "-o", "out", "--aligned", "--exact", "--model", name, *options
    )
    assert call.status == 0, call.err
    signed = network((2 * to_batch([face]) - 1).contiguous(), **keywords)[0]
    assert (signed.abs() < 1).float().mean() > 0.5
    assert signed.std() > 0.05
    expected = to_integers(to_arrays((signed.clamp(-1, 1) + 1) / 2)[0])
    assert psnr(Image.open("out/face.png"), expected) > 50


def small_restoreformer():
    network = RestoreFormer(ch=32, ch_mult=(1, 2), num_res_blocks=1)
    return rivals.RestoreFormer(recognise(with_distinct_codes(network).state_dict()))


def small_gfpgan():
    descriptor = recognise(Compact(num_feat=4, num_conv=1).state_dict())
    descriptor._model = awakened(dimmed(GFPGAN(out_size=32, narrow=0.25)))
    return rivals.GFPGAN(descriptor)


@pytest.mark.parametrize("build", [small_restoreformer, small_gfpgan])
def test_batches_bfloat16_and_compiling_give_the_same_faces(build, portrait, compiled_graphs):
    faces = to_batch([resize(each, (32, 32)) for each in (portrait, portrait[::-1].copy())])
    model = build().place(CPU, torch.float32)
    exact = model.restore(faces, Sampling())
    assert psnr(255 * model.restore(faces[1:], Sampling()), 255 * exact[1:]) > 70
    half = model.place(CPU, torch.bfloat16).restore(faces, Sampling())
    assert 28 < psnr(255 * half, 255 * exact) < 100
    model.compile_pass()
    assert psnr(255 * model.restore(faces, Sampling()), 255 * half) > 45
    assert len(compiled_graphs) == 1


def test_terms_are_shown_once_and_the_file_is_downloaded_once(publish, caplog):
    asked = publish("restoreformer", RestoreFormer(ch=32, ch_mult=(1,)), "params")
    for _ in range(2):
        assert load_model("restoreformer").kind == "restoreformer"
    assert [url.rpartition("/")[2] for url in asked] == ["RestoreFormer.pth"]
    assert caplog.text.count(REGISTRY["restoreformer"].terms) == 1


@pytest.mark.parametrize("name", ["gfpgan", "restoreformer"])
def test_a_download_with_another_hash_is_refused(monkeypatch, name):
    monkeypatch.setattr(urllib.request, "urlretrieve", lambda _, path, __: path.write_text("x"))
    with pytest.raises(ModelError, match=r"lacks the published (SHA-256|MD5) hash"):
        load_model(name)
    assert REGISTRY[name].source.on_disk() is None


@pytest.mark.parametrize("row", [r for r in REGISTRY.values() if r.licence], ids=lambda r: r.name)
def test_without_a_network_the_message_says_where_the_file_goes(cli, face, tmp_path, row):
    call = cli("restore", "face.png", "-o", "out", row.option, row.name)
    assert call.status == 1
    assert f"{row.source.place}/{row.source.filename}" in call.err
    assert str(tmp_path / ".torch/checkpoints" / row.source.filename) in call.err


def test_a_missing_library_is_named_before_anything_is_downloaded(cli, face, publish, monkeypatch):
    asked = publish("gfpgan", Compact(num_feat=4, num_conv=1))
    monkeypatch.delitem(sys.modules, rivals.__name__)
    monkeypatch.setitem(sys.modules, "spandrel", None)
    assert "[rivals]" in cli("restore", "face.png", "-o", "out", "--model", "gfpgan").err
    assert not asked


@pytest.mark.parametrize("factor", [1, 4])
def test_any_other_file_of_spandrel_restores_faces(face, factor):
    network = Compact(num_feat=4, num_conv=1, upscale=factor).eval()
    torch.save({f"module.{k}": w for k, w in network.state_dict().items()}, "other.pth")
    result = Restorer.load("other.pth", exact=True).restore(face, aligned=True).after.pixels
    small = np.array(Image.fromarray(face).resize((512 // factor,) * 2, Image.Resampling.BICUBIC))
    expected = to_integers(to_arrays(network(to_batch([small])).clamp(0, 1))[0])
    assert psnr(result, expected) > 50 > psnr(result, face)


def test_files_that_cannot_restore_faces_or_be_converted_say_so(cli, face):
    torch.save(Compact(num_in_ch=1, num_out_ch=1, num_conv=1).state_dict(), "grey.pth")
    with pytest.raises(ModelError, match=r"grey\.pth: .* does not take and give RGB"):
        load_model("grey.pth")
    weights = Compact(num_conv=1).state_dict()
    torch.save(weights, "rgb.pth")
    assert "cannot be converted" in cli("convert", "rgb.pth", "-o", "a.safetensors").err
    torch.save(weights | {"unused": torch.ones(1)}, "odd.pth")
    with pytest.raises(ModelError, match="that spandrel cannot load"):
        load_model("odd.pth")


def test_fidelity_is_checked_and_counts_only_where_it_matters(cli, face, monkeypatch):
    torch.save(Compact(num_feat=4, num_conv=1, upscale=1).state_dict(), "other.pth")
    command = "restore", "face.png", "-o", "out", "--aligned", "--model", "other.pth"
    assert cli(*command, "--fidelity", 1.5).status == 2
    assert cli(*command).status == 0
    call = cli(*command, "--fidelity", 1)
    assert ("already done" in call.out, "ignores --fidelity" in call.err) == (True, True)
    monkeypatch.setattr(rivals.Rival, "sampling_options", rivals.CodeFormer.sampling_options)
    assert "with other settings" in cli(*command, "--fidelity", 1).err


def test_realesrgan_by_name_gives_what_the_plain_network_gives(cli, publish, face, tmp_path):
    network = ESRGAN(in_nc=12, num_blocks=1, scale=4, shuffle_factor=2).eval()
    for weight in network.parameters():
        weight.mul_(2)  # so that every layer shows in the result
    publish("realesrgan", network)
    Image.fromarray(collar := face[400:464, :72]).save("collar.png")
    assert cli("restore", "collar.png", "-o", "out", "--upscaler", "realesrgan").status == 0
    expected = to_arrays(network(to_batch([collar])).clamp(0, 1))[0]
    assert expected.std() > 0.05
    assert psnr(Image.open("out/collar.png"), to_integers(expected)) > 55
    half = load_upscaler(REGISTRY["realesrgan"].locate(), CPU, torch.bfloat16)(to_floats(collar))
    assert 35 < psnr(255 * half, 255 * expected) < 100
    assert "no such upscaler" in cli("restore", "face.png", "-o", "out", "--upscaler", "x").err
