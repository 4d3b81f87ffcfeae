"""`--repair`, `--mask` and the bundled upscaler, as users call them."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import Filter, files_in, largest_difference, psnr
from PIL import Image, ImageCms, ImageOps

from bfrffusion import Restorer
from bfrffusion.data.cracks import cracked
from bfrffusion.data.degradation import through_jpeg
from bfrffusion.errors import UsageError
from bfrffusion.media.picture import resize, to_floats, to_integers
from bfrffusion.pipeline.plan import Plan
from bfrffusion.repair.masks import read_mask

STROKE = np.zeros((120, 160), bool)
STROKE[40:48, 20:140] = True


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A cracked print with no face, `old.png`, in the working folder."""
    monkeypatch.chdir(tmp_path)
    whole = cv2.GaussianBlur(skimage.data.rocket()[:120, 440:600], (0, 0), 2)
    Image.fromarray(pixels := cracked(whole, 0.8, np.random.default_rng(4))).save("old.png")
    return pixels


def test_plain_damage_gets_a_hint_and_a_saved_mask_gives_the_same_again(cli, old, astronaut):
    Image.fromarray(astronaut[256:]).save("good.png")
    hints = [
        x for x in cli("restore", "old.png", "good.png", "-o", "a").out.splitlines() if "--r" in x
    ]
    assert [line.partition(" --repair ")[2][:9] for line in hints] == ["scratches"]
    assert hints[0].startswith("old.png")
    assert (
        "try"
        not in cli("restore", "old.png", "-o", "b", "--repair", "scratches", "--save-mask").out
    )
    assert cli("restore", "old.png", "-o", "c", "--mask", "b/masks/old.png").status == 0
    first, second = (np.asarray(Image.open(f"{folder}/old.png")) for folder in "bc")
    assert np.array_equal(first, second)
    assert not np.array_equal(first, old)


def test_other_repairs_or_an_edited_mask_are_other_settings(cli, old):
    Image.fromarray(STROKE).save("mask.png")
    call = "restore", "old.png", "-o", "out", "--mask", "mask.png", "--repair"
    assert cli(*call, "fading,halftone").status == 0
    assert "already done" in cli(*call, "Halftone", "--repair", "fading").out
    assert "other settings" in cli(*call, "fading").err
    Image.fromarray(STROKE[::-1]).save("mask.png")
    assert "other settings" in cli(*call, "fading,halftone").err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--repair", "scratch"], "no repair 'scratch'; choose from scratches"),
        (["--mask", "small.png"], "mask is 80 x 60, but the picture is 160 x 120"),
        (["--mask", "inverted.png"], "inverted"),
        (["--mask", "old.png"], "tones of a photograph"),
        (["--mask", "black.png"], "none of them is white"),
        (["small.png", "--mask", "small.png"], "one still picture"),
        (["--repair-model", "detector"], "'repair' is needed"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(cli, old, arguments, cause):
    Image.fromarray(STROKE[::2, ::2]).save("small.png")
    Image.fromarray(~STROKE).save("inverted.png")
    Image.fromarray(np.uint8(STROKE[..., None] * [0, 0, 0, 255])).save("black.png")
    call = cli("restore", "old.png", "-o", "out", *arguments)
    assert (call.status, cause in call.err, Path("out").exists()) == (2, True, False), call.err


def test_a_mask_is_read_as_people_save_it(tmp_path):
    grey = Image.fromarray(STROKE).convert("L")
    layer = Image.new("RGBA", grey.size, "white")
    layer.putalpha(grey)
    forms = {
        "bits.png": grey.convert("1"),
        "lossy.jpg": grey.convert("RGB"),
        "layer.png": layer,
        "red.gif": ImageOps.colorize(grey, "black", "red"),
        "deep.tif": Image.fromarray(STROKE * np.uint16(65535)),
    }
    for name, image in forms.items():
        image.save(tmp_path / name)
    arrays = STROKE, np.uint8(STROKE), np.float32(STROKE), 255 * STROKE, grey
    for source in *(tmp_path / name for name in forms), *arrays:
        assert np.array_equal(read_mask(source), STROKE), source
    assert not read_mask(np.zeros((4, 4), np.uint8)).any()


def test_python_refuses_a_wrong_mask_or_kind(restorer, portrait):
    with pytest.raises(UsageError, match="mask is 160 x 120"):
        restorer.restore(portrait, mask=STROKE)
    with pytest.raises(UsageError, match="no repair 'dust'"):
        restorer.restore(portrait, repair=["fading", "dust"])


def test_depth_alpha_and_metadata_are_kept(restorer, old, tmp_path):
    alpha = np.broadcast_to(np.linspace(9, 65535, 160).astype(np.uint16), (120, 160))
    deep = np.dstack([old * np.uint16(256) + 77, alpha])
    result = restorer.restore(deep, repair="scratches")
    assert result.mask.any()
    assert np.array_equal(result.after.channels()[~result.mask], deep[~result.mask])
    assert np.array_equal(result.after.alpha, alpha)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(old).save("scan.png", icc_profile=profile, dpi=(600, 600))
    restorer.restore("scan.png", repair="all").save("mended.png")
    info = Image.open("mended.png").info
    assert (info["icc_profile"], round(info["dpi"][0])) == (profile, 600)


def test_pages_are_repaired_and_an_animation_is_told_that_it_is_not(cli, old):
    frames = [Image.fromarray(old), Image.fromarray(old[::-1])]
    for name in "pages.tif", "moving.gif":
        frames[0].save(name, save_all=True, append_images=frames[1:])
    call = cli("restore", "pages.tif", "moving.gif", "-o", "out", "--repair", "scratches")
    assert "moving.gif: repairs are for still pictures" in call.out
    assert Path("out/moving.gif").read_bytes() == Path("moving.gif").read_bytes()
    assert not np.array_equal(Image.open("out/pages.tif"), old)
    assert len(files_in(Path("out"))) == 2


def test_a_plan_holds_whichever_repairs_are_chosen(restorer, portrait):
    faded = portrait // 2 + 110
    first = restorer.restore(faded, 1, repair="fading")
    assert not np.array_equal(first.background.pixels, faded)
    assert len(restorer.restore(faded, 1, plan=first.plan).faces) == 1


def test_reuse_computes_only_what_has_changed_and_gives_the_same(portrait):
    faces, pieces, shares = [], [], []
    model = Filter(lambda batch: faces.append(1) or batch.flip(3))
    restorer = Restorer(model, upscaler=lambda rgb: pieces.append(1) or 1 - rgb)
    wide, mask = np.pad(portrait, ((0, 0), (0, 768), (0, 0))), np.zeros((256, 1024), bool)
    mask[100:110, 900:910] = True
    wide[mask] = 255
    first = restorer.restore(wide)
    assert (len(faces), len(pieces)) == (1, 4)
    again = restorer.restore(wide, mask=mask, reuse=first, progress=shares.append)
    assert (len(faces), len(pieces)) == (1, 5)
    assert np.array_equal(again.after.pixels, restorer.restore(wide, mask=mask).after.pixels)
    assert (shares, shares[-1]) == (sorted(shares), pytest.approx(1))
    replace(restorer, exact=True).restore(wide, reuse=first)
    assert len(faces) == 3


def test_an_enlarged_background_beats_bicubic_and_has_no_seams(restorer):
    photo = skimage.data.coffee()
    small = through_jpeg(resize(cv2.GaussianBlur(photo, (0, 0), 1.2), (300, 200)), 70)
    result, plain = restorer.restore(small, 2).after.pixels, resize(small, (600, 400))
    assert psnr(result, photo) > psnr(plain, photo) + 0.7
    assert largest_difference(result, to_integers(restorer.default_upscaler(to_floats(small)))) <= 2
    assert np.array_equal(Restorer.load(upscaler="bicubic").restore(small, 2).after.pixels, plain)


def test_a_picture_that_is_not_enlarged_keeps_its_pixels(restorer, old):
    assert np.array_equal(restorer.restore("old.png").after.pixels, old)


def test_the_colour_of_invisible_pixels_does_not_reach_a_cut_out(restorer):
    cut_out = np.full((96, 512, 4), (255, 0, 0, 0), np.uint8)
    cut_out[16:80, 16:256] = 90, 90, 90, 255
    result = restorer.restore(cut_out, 2, plan=Plan([])).after
    assert largest_difference(result.pixels[result.alpha > 0], 90) <= 3
