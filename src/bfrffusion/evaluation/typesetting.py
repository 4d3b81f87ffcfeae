"""A table as Markdown, CSV and LaTeX. Every name in it stays plain text."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path

from bfrffusion.data.tables import write_table
from bfrffusion.evaluation.text_table import Cell, TextTable

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # after a row's end, these would be its options
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "✓": r"\checkmark{}", "✗": r"$\times$"}
)
_STRONG = "best", "better", "worse"


def one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", one_line(text).translate(_LATEX))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", one_line(text))


def _marked(cell: Cell, escape: Callable[[str], str], strong: str, second: str) -> str:
    form = strong if cell.mark in _STRONG else second if cell.mark == "second" else "%s"
    return form % escape(cell.text)


def _markdown_cell(cell: Cell) -> str:
    detail = f" ({_markdown_text(cell.detail)})" * bool(cell.detail)
    return _marked(cell, _markdown_text, "**%s**", "<u>%s</u>") + detail


def _shown_rows(table: TextTable) -> list[list[Cell]]:
    """Where there are two columns of names, the first is not repeated."""
    if table.labels < 2:
        return table.rows
    groups = (enumerate(rows) for _, rows in groupby(table.rows, lambda row: row[0]))
    return [[Cell("") if n else row[0], *row[1:]] for rows in groups for n, row in rows]


def markdown(table: TextTable) -> str:
    rule = [":--" if column < table.labels else "--:" for column in range(len(table.headings))]
    rows = [list(map(_markdown_cell, row)) for row in _shown_rows(table)]
    lines = [[_markdown_text(text) for text in table.full_headings], rule, *rows]
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{_markdown_text(table.title)}\n\n{body}"


def latex(table: TextTable, label: str) -> str:
    """A float that needs booktabs, graphicx and amssymb. It shrinks if it is too wide."""
    lines = [*_spanning_row(table.spans), _row(list(map(latex_text, table.headings)))]
    for number, row in enumerate(_shown_rows(table)):
        if not number or (table.labels > 1 and row[0].text):
            lines.append(r"\midrule")
        names = [latex_text(cell.text) for cell in row[: table.labels]]
        figures = (_marked(c, _latex_figure, r"\textbf{%s}", r"\underline{%s}") for c in row)
        lines.append(_row(names + list(figures)[table.labels :]))
        if any(cell.detail for cell in row):
            lines.append(_row([rf"\scriptsize {_latex_figure(cell.detail)}" for cell in row]))
    columns = "l" * table.labels + "r" * (len(table.headings) - table.labels)
    return "\n".join(
        [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{latex_text(table.title)}}}\label{{tab:{label}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            *lines,
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def _latex_figure(text: str) -> str:
    return re.sub(r"-(?=\d)", "$-$", latex_text(text))


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _spanning_row(spans: Sequence[str]) -> list[str]:
    cells, rules, first = [], "", 1
    for text, columns in groupby(spans):
        width = len(list(columns))
        cells.append(rf"\multicolumn{{{width}}}{{c}}{{{latex_text(text)}}}")
        rules += rf"\cmidrule(lr){{{first}-{first + width - 1}}}" * bool(text)
        first += width
    return [_row(cells), rules] if cells else []


def write_csv(table: TextTable, path: Path) -> None:
    """Figures are unrounded numbers. Their marks are listed in columns of their own."""
    headings = [heading.rstrip(" ↑↓") for heading in table.full_headings]
    rows = []
    for row in table.rows:
        fields: dict[str, object] = {}
        for heading, cell in zip(headings, row, strict=True):
            fields[heading] = cell.text if cell.value is None else cell.value
            if cell.interval:
                fields[f"{heading} low"], fields[f"{heading} high"] = cell.interval
        rows.append(fields)
    marks = sorted({cell.mark for row in table.rows for cell in row} - {""})
    for fields, row in zip(rows, table.rows, strict=True):
        for mark in marks:
            marked = (name for name, cell in zip(headings, row, strict=True) if cell.mark == mark)
            fields[mark] = "; ".join(marked)
    ends = [f"{name} {end}" for name in headings for end in ("low", "high")]
    write_table(path, headings + [e for e in ends if any(e in row for row in rows)] + marks, rows)


def writers(table: TextTable, name: str) -> dict[str, Callable[[Path], object]]:
    """By file name."""
    return {
        f"{name}.md": lambda path: path.write_text(markdown(table), encoding="utf-8"),
        f"{name}.csv": lambda path: write_csv(table, path),
        f"{name}.tex": lambda path: path.write_text(latex(table, name), encoding="utf-8"),
    }


def latex_document(tables: Sequence[str], figures: Sequence[tuple[str, str]]) -> str:
    """Shows the tables of these names, and the figures of these names and captions."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{amssymb,booktabs,graphicx}",
        r"\begin{document}",
        *(rf"\input{{{name}}}" for name in tables),
        r"\clearpage",
    ]
    for name, caption in figures:
        size = r"width=\linewidth,height=0.85\textheight,keepaspectratio"
        lines += [
            r"\begin{figure}[p]\centering",
            rf"\includegraphics[{size}]{{{name}.pdf}}",
            rf"\caption{{{latex_text(caption)}}}",
            r"\end{figure}",
        ]
    return "\n".join([*lines, "\\end{document}\n"])
