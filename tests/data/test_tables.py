import pytest

from bfrffusion.data.tables import read_table, write_table
from bfrffusion.errors import BfrffusionError


def table(tmp_path, content):
    (path := tmp_path / "labels.csv").write_bytes(content)
    return read_table(path, ["file", "race"])


@pytest.mark.parametrize(
    "text",
    [
        'file,race\n"a, b.png",Asian\n',
        "\ufeffFILE;Race \r\n\r\n;\r\na, b.png; Asian\r\n;\r\n",
        "sep=\t\nMy labels\n\n\trace\tfile\t\n\tAsian\ta, b.png\t\n",
        '"file";"race"\n"a, b.png";"Asian"',
        'file, race\r"a, b.png", "Asian"',
    ],
)
def test_as_spreadsheets_save_it(tmp_path, text):
    rows = table(tmp_path, text.encode()).rows
    assert [row.cells for row in rows] == [{"file": "a, b.png", "race": "Asian"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file;ethnicity\na;b", "it lacks race"),
        (b'file,race\na,"b\nc,d\n', "quotation mark"),
        (b"", "it lacks file, race"),
        (b"file,race,Race\n", "two columns named 'race'"),
        (b"file,race\n\na,b.png,Asian", "line 3: there are more cells"),
        ("file,race\né,b".encode("cp1252"), "CSV UTF-8"),
        ("file,race\na,b".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(BfrffusionError, match=message):
        table(tmp_path, content)


def test_text_stays_text_and_comes_back(tmp_path):
    names = ["=A1", "-x", "@x", "'=A1", "'plain", "a\nb"]
    write_table(path := tmp_path / "a.csv", ["file", "n"], ({"file": x, "n": -1} for x in names))
    assert path.read_text().splitlines()[1:3] == ["'=A1,-1", "'-x,-1"]
    assert [row.cells["file"] for row in read_table(path, ["file"]).rows] == names


def test_rows_find_their_pictures(tmp_path):
    lines = b"file,race\ntest\\hq\\a.png,1\nv1.2,2\nother/b.jpg,3\nb,4\nc.png,5\n,6\nb,4"
    rows, unknown = table(tmp_path, lines).by_name({"a", "v1.2", "v1", "b"})
    found = {name: row.cells["race"] for name, row in rows.items()}
    assert found == {"a": "1", "v1.2": "2", "b": "4"}
    assert [row.line for row in unknown] == [4, 6, 7]
    with pytest.raises(BfrffusionError, match="lines 2 and 3 say different things about a"):
        table(tmp_path, b"file,race\na.png,1\na.png,2").by_name({"a"})
