"""The manual's commands, links and sample are real."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from bfrffusion.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {p: p.read_text(encoding="utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def test_every_command_in_the_manual_has_its_options():
    blocks = [
        block for text in PAGES.values() for block in re.findall(r"```sh(.*?)```", text, re.S)
    ]
    calls = re.findall(r"\bbfrffusion ([a-z].*)", "\n".join(blocks).replace("\\\n", " "))
    assert len(calls) > 40
    for call in calls:
        command, words = typer.main.get_command(app), shlex.split(call, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= known, call


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_manual_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_sample_has_a_face_to_restore(cli, tmp_path):
    assert "Restored 1 face" in cli("restore", ROOT / "examples/astronaut.png", "-o", tmp_path).out
