from pathlib import Path

import pytest
from helpers import files_in

from bfrffusion.cli.output_file import OutputFile
from bfrffusion.errors import ModelError


@pytest.mark.parametrize(
    "command",
    [
        "restore album -o out --model album/notes.txt --report mine.txt",
        "convert album/notes.txt -o mine.txt",
        "export --model album/notes.txt -o mine.txt",
        "evaluate album --reference album --vgg album/notes.txt --metrics lpips --csv mine.txt",
        "pfhq edit album/notes.txt --remove hat -o mine.png",
    ],
)
def test_work_that_fails_leaves_the_old_file_in_its_place(cli, album, command):
    Path(command.split()[-1]).write_text("mine")
    before = files_in(".")
    assert "already exists" in cli(*command.split()).err
    call = cli(*command.split(), "--overwrite")
    assert (bool(call.status), "notes.txt" in call.err) == (True, True)
    assert files_in(".") == before


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with OutputFile(tmp_path / "a.txt", False, []).writing() as partial:
        (tmp_path / "a.txt").write_text("theirs")
        partial.write_text("ours")
    assert files_in(tmp_path) == {"a.txt": b"ours", "a (kept).txt": b"theirs"}


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    file = OutputFile(tmp_path / "a.txt", False, [])
    with pytest.raises(ModelError, match=r"a\.txt is bad"), file.writing() as partial:
        raise ModelError(f"{partial} is bad")
