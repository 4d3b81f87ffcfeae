import io
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
from helpers import manifest
from PIL import Image

from bfrffusion.pfhq.duplicates import Seen, sketch
from bfrffusion.pfhq.groups import GROUPS, group_of


def noise(seed):
    return np.random.default_rng(seed).integers(256, size=(32, 32, 3), dtype=np.uint8)


@pytest.fixture
def pool(tmp_path, monkeypatch):
    """Three sharp pictures for each group; 0, 48 and 96 are Asian male 0-9."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "images").mkdir()
    for number in range(144):
        Image.fromarray(noise(number)).save(f"images/{number}.png")
    lines = [",".join([f"{n}.png", *GROUPS[n % 48]]) for n in range(144)]
    (tmp_path / "labels.csv").write_text("\n".join(["file,race,gender,age", *lines, ""]))
    return tmp_path


@pytest.fixture
def select(cli, pool):
    def call(*options, train=2, output="set"):
        sizes = "--train-per-group", train, "--test-per-group", 1
        return cli(
            "pfhq", "select", "images", "--labels", "labels.csv", "-o", output, *sizes, *options
        )

    return call


def test_an_equal_draw_with_no_image_in_both_splits(select, pool):
    assert select(train=1).status == 0
    rows = manifest(pool / "set")
    counts = Counter((row["split"], row["race"], row["gender"], row["age"]) for row in rows)
    assert (len(counts), set(counts.values()), len({row["source"] for row in rows})) == (
        96,
        {1},
        96,
    )
    for row in rows:
        number = int(row["source"].removesuffix(".png"))
        assert (row["race"], row["gender"], row["age"]) == GROUPS[number % 48]
        assert np.array_equal(Image.open(pool / "set" / row["file"]), noise(number))
        grey = cv2.cvtColor(noise(number), cv2.COLOR_RGB2GRAY)
        assert float(row["sharpness"]) == pytest.approx(
            cv2.Laplacian(grey, cv2.CV_64F).var(), abs=0.01
        )
    assert (
        "| group already full | Not examined further | 48 |"
        in (pool / "set/datasheet.md").read_text()
    )

    assert select(train=1).status == 0
    assert "holds another selection" in select("--seed", 1, train=1).err
    assert manifest(pool / "set") == rows
    select("--seed", 1, train=1, output="other")
    assert manifest(pool / "other") != rows


def test_labels_as_a_spreadsheet_saves_them(select, pool):
    select()
    text = (pool / "labels.csv").read_text().upper().replace(".PNG", ".png").replace(",", ";")
    (pool / "labels.csv").write_text(text.replace("\n", "\r\n;;;\r\n"), encoding="utf-8-sig")
    select(output="other")
    assert manifest(pool / "other") == manifest(pool / "set")


@pytest.mark.slow
def test_filters_and_groups_that_fall_short(select, pool, arcface):
    Image.fromarray(cv2.GaussianBlur(noise(0), (0, 0), 2)).save("images/0.png")
    Image.fromarray(noise(1) // 2 + 40).resize((64, 64), Image.NEAREST).save("images/49.png")
    (pool / "images/2.png").write_bytes(b"")
    shutil.copy("images/5.png", "images/unlabelled.png")
    (pool / "real").mkdir()
    shutil.copy("images/3.png", "real")
    privacy = "--real-faces", "real", "--arcface", arcface, "--min-angle", 0.01
    call = select()
    assert (call.status, (pool / "set").exists(), call.err.count("is short by")) == (1, False, 3)
    assert "Asian male 0-9 is short by 1: it has 2 of 3" in call.err

    assert select(*privacy, "--allow-unbalanced").status == 0
    sources = {row["source"] for row in manifest(pool / "set")}
    assert (len(sources), sources & {"0.png", "2.png", "3.png"}) == (140, set())
    assert len(sources & {"1.png", "49.png"}) == 1
    datasheet = (pool / "set/datasheet.md").read_text(encoding="utf-8")
    assert ("This set is unbalanced" in datasheet, datasheet.count(" | 1 |\n")) == (True, 5)


def test_bad_labels_are_named_by_line(select, pool):
    text = (
        (pool / "labels.csv")
        .read_text()
        .replace("\n1.png,Asian,male,10-19", "\n1.png,Asian,male,Oct-19")
    )
    (pool / "labels.csv").write_text(text + "lost.png,Asian,male,0-9\n")
    error = select().err
    assert "line 3: the age 'Oct-19'" in error
    (pool / "labels.csv").write_text(text.replace("Oct-19", "10-19") + "lost.png,Asian,male,0-9\n")
    assert "no picture for 'lost.png' (line 146)" in select().err


def test_a_users_own_files_are_never_replaced(select, pool):
    (pool / "set").mkdir()
    (pool / "set/manifest.csv").write_text("my notes")
    assert (select().status, select(output="images").status) == (2, 2)


def test_pairs_need_every_listed_face(cli, select, pool):
    select(train=0)
    assert cli("pfhq", "pair", "set").status == 0
    names = [
        sorted(path.name for path in pool.glob(f"set/test/{half}/*.png")) for half in ("hq", "lq")
    ]
    assert (len(names[0]), names[0]) == (48, names[1])
    (pool / "set/test/hq" / names[0][0]).unlink()
    assert "lists missing files" in cli("pfhq", "pair", "set").err


@pytest.mark.parametrize(
    ("words", "group"),
    [
        (("Southeast Asian", "Female", "3-9"), "Asian female 0-9"),
        (("Latino_Hispanic", "M", "more than 70"), "Other male 50+"),
        (("middle eastern", "male", "20 \N{EN DASH} 29"), "Other male 20-29"),
        (("Indian", "woman", "49"), "Other female 40-49"),
        (("WHITE", "f", "60-69"), "White female 50+"),
    ],
)
def test_finer_labels_map_as_in_the_paper(words, group):
    assert str(group_of(*words)) == group


@pytest.mark.parametrize("age", ["18-25", "40+", "43739", "", "29-20"])
def test_an_age_in_no_one_group_is_refused(age):
    with pytest.raises(ValueError, match="lies in none of"):
        group_of("Asian", "male", age)


def test_real_faces_are_distinct_and_their_copies_are_not(shared):
    seen, files = Seen(), sorted(shared.glob("faces/train/stylegan_*"))[:100]
    images = [Image.open(file).convert("L") for file in files]
    assert all(seen.add_if_new(sketch(np.asarray(image))) for image in images)
    for image in images:
        copy = image.crop((1, 1, 511, 511)).resize((300, 300)).point(lambda v: 0.8 * v + 30)
        copy.save(jpeg := io.BytesIO(), "JPEG", quality=50)
        assert not seen.add_if_new(sketch(np.asarray(Image.open(jpeg))))
    seen.close()
