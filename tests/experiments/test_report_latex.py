"""`table.tex` compiles with any text in a label."""

import shutil
import subprocess

import pytest

from lab.evaluation.suites import WIDE
from lab.experiments.report.estimates import EstimateRow, EstimateTable
from lab.experiments.report.latex import format_latex_table
from lab.experiments.report.latex_text import escape_latex

CODE_POINT_RANGES = ((0, 0x250), (0x370, 0x460), (0x2000, 0x2300), (0xFB00, 0xFB07))
NAMES = [
    "\N{GREEK SMALL LETTER GAMMA}≥0.9",
    "[x] *学习率* 🙂 e\u0301\u0301 \ud800",
    *(
        "".join(map(chr, range(start, start + 16)))
        for first, last in CODE_POINT_RANGES
        for start in range(first, last, 16)
    ),
]


def create_table_text():
    estimates = {
        index: [EstimateRow(0, 5e-7, (4e-7, 6e-7), 2, 30, "")] for index in range(len(NAMES))
    }
    return format_latex_table(
        [EstimateTable("Return", "gym:é\n", "return", "mean", WIDE, estimates)], NAMES
    )


def test_symbols_become_ascii_commands():
    assert escape_latex(NAMES[0]) == r"$\gamma$$\geq$0.9"
    assert escape_latex("é x² 学") == r"\'{e} x\textsuperscript{2} {[U+5B66]}"
    assert create_table_text().isascii()
    assert r"$5.00\times 10^{-7}$" in create_table_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_table_compiles_with_any_label(tmp_path):
    (tmp_path / "table.tex").write_text(create_table_text())
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:]
