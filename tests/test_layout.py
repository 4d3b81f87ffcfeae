"""Imports point down the table in docs/development.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/bfrffusion"


def documented_rows():
    table = (ROOT / "docs/development.md").read_text(encoding="utf-8").partition("## Layout")[2]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return {part: row for row, cell in enumerate(cells) for part in re.findall(r"`(\w+)", cell)}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield from re.findall(r"^bfrffusion\.(\w+)", prefix + alias.name)


def test_no_module_imports_from_a_higher_row():
    rows = documented_rows()
    modules = {
        path: path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for path in PACKAGE.rglob("*.py")
    }
    modules = {path: part for path, part in modules.items() if not part.startswith("__")}
    assert set(modules.values()) == rows.keys()
    upwards = [
        f"{path.relative_to(PACKAGE)} imports {other}"
        for path, part in modules.items()
        for other in imported_parts(path)
        if rows[other] < rows[part]
    ]
    assert not upwards
