from pathlib import Path

import pytest
from helpers import rows_of
from PIL import Image

from bfrffusion.pfhq.groups import RACES


@pytest.fixture
def sets(tmp_path, monkeypatch, no_hub):
    monkeypatch.chdir(tmp_path)
    for folder, side in {"pairs/test/hq": 512, "pairs/test/lq": 64, "plain": 64}.items():
        Path(folder).mkdir(parents=True)
        for number in range(4):
            colour = (230, 190, 170) if number else (70, 45, 30)
            Image.new("RGB", (side, side), colour).save(f"{folder}/{number}.png")
    rows = [f"test/hq/{n}.png,{race},{'mfff'[n]},25" for n, race in enumerate(RACES)]
    Path("pairs/manifest.csv").write_text("\n".join(["file,race,gender,age", *rows]))


def test_size_pairs_resolution_and_balance(cli, sets):
    call = cli("describe", "Ours=pairs", "plain", "-o", "out")
    assert (call.status, "without race, gender and age for plain" in call.err) == (0, True)
    assert [list(row.values()) for row in rows_of(Path("out/table-1.csv"))] == [
        ["Ours", "4", "512", "✓", "✓", "✓", "✗", "✗"],
        ["plain", "4", "64", "✗", "✗", "n/a", "n/a", "n/a"],
    ]
    shares = {row["Group"]: (row["Ours"], row["plain"]) for row in rows_of(Path("out/shares.csv"))}
    assert (shares["female"], shares["dark"]) == (("75.0", "n/a"), ("25.0", "25.0"))


def test_labels_of_ones_own_and_a_broken_picture(cli, sets):
    Path("labels.csv").write_text("file;race;gender;age\n0;White;m;5\n1;White;f;5\n")
    Path("plain/3.png").write_text("")
    call = cli("describe", "plain", "--labels", "labels.csv", "-o", "out")
    assert (call.status, "no row for 2 faces" in call.err, "3.png" in call.err) == (1, True, True)
    (row,) = rows_of(Path("out/table-1.csv"))
    assert (row["Size"], row["Balanced Gender"], row["Balanced Race"]) == ("3", "✓", "✗")
