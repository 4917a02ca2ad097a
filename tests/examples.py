"""Extracts and runs the Python examples in the manual."""

import re
from pathlib import Path


def read_examples(page):
    text = (Path(__file__).parent.parent / "docs" / page).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def run_example(code, name="example"):
    namespace = {"__name__": name}
    exec(code, namespace)
    return namespace


def make_example_game():
    return run_example(read_examples("extending.md")[0])["Catch"]()
