"""Runs the examples of the released manuals, which must keep working."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.figures import Figure
from bench.plan import Plan, log_progress
from bench.processes import ROOT, SKYLINE
from bench.servers import start_lab_server
from lab.formats.model_files import read_model_bytes

_SHORTENING_FLAGS = {
    "train": ["--decisions", "1500", "--validation-levels", "2"],
    "eval": ["--wide", "5"],
    "report": ["--wide", "5"],
    "render": ["--seconds", "1"],
    "--demos": ["--clone-updates", "50"],
}
"""The flags that are appended, at a scale below 1, to a command that has the key as an argument."""
_SETUP_COMMANDS = {
    "library": "skyline train --decisions 1500 --out runs/first\n"
    "skyline record robust --count 1 --out demos"
}
"""The commands that create the files that a page assumes to exist, by page name."""


def verify_released_examples(plan: Plan) -> Iterator[Figure]:
    """Every Python and shell example in the manuals of releases 0.1.0 and 0.3.0 runs as printed,
    each page in a separate directory. A scale below 1 shortens the commands and the largest
    budgets. `make` and `tensorboard` are not run, `pip` must name real extras, and the server takes
    a free port.
    """
    with start_lab_server() as url:
        for release in ("0.1.0", "0.3.0"):
            manual_text = (
                Path(__file__).with_name(f"manual-{release}.md").read_text(encoding="utf-8")
            )
            manual_text = manual_text.replace("http://127.0.0.1:8000/", url)
            manual_text = manual_text.replace("200_000", str(plan.scale_size(200_000)))
            _, *pages = re.split(r"(?m)^## ", manual_text)
            results = [has_passed for page in pages for has_passed in _run_page(page, plan)]
            yield Figure(f"Examples of {release} that ran", "", [sum(results)], min_target=1)
            yield Figure(f"Examples of {release} that failed", "", [results.count(0)], max_target=0)


def _run_page(page: str, plan: Plan) -> Iterator[bool]:
    """Run the commands of `page` and then its Python code, and yield whether each succeeded."""
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        _create_example_files(directory, page)
        for command in _extract_commands(page, plan):
            yield _run_command(command, directory)
        if code := "\n".join(_extract_code_blocks(page, "python")):
            # One example has the same output directory as a command on its page.
            shutil.rmtree(directory / "runs", ignore_errors=True)
            yield _run_command([sys.executable, "-c", code], directory)


def _extract_code_blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def _create_example_files(directory: Path, page: str) -> None:
    """Create in `directory` the input files that the examples of `page` name."""
    for name in ("actor", "pilot"):
        (directory / f"{name}.safetensors").write_bytes(read_model_bytes("robust"))
    shutil.copy(ROOT / "tests/fixtures/0.1.0/demo.json", directory)
    (directory / "script.py").write_text("import lab, numpy")
    for name in ("tools", "tests"):
        (directory / name).symlink_to(ROOT / name)
    for name, language in (("size.toml", "toml"), ("mine.py", "python")):
        if blocks := _extract_code_blocks(page, language):
            (directory / name).write_text(blocks[0])


def _extract_commands(page: str, plan: Plan) -> Iterator[list[str]]:
    """Yield the argument list to execute for each shell command of `page`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    blocks = [_SETUP_COMMANDS.get(page.split()[0], ""), *_extract_code_blocks(page, "sh")]
    shortening_flags = _SHORTENING_FLAGS if plan.scale < 1 else {}
    for line in "\n".join(blocks).splitlines():
        match shlex.split(line, comments=True):
            case ["skyline", "serve", *flags]:
                yield [*SKYLINE, "serve", *flags, "--help"]
            case ["skyline", *arguments]:
                flags = [flag for key in arguments for flag in shortening_flags.get(key, [])]
                yield [*SKYLINE, *arguments, *flags]
            case ["pip", "install", requirement]:
                is_extra = requirement.strip(".[]") in project["optional-dependencies"]
                yield ["true" if is_extra else "false", requirement]
            case ["curl", *flags]:
                yield ["curl", "--fail", "--noproxy", "*", *flags]
            case ["node", *_] as command:
                yield command


def _run_command(command: list[str], directory: Path) -> bool:
    """Run `command` in `directory`, and return whether it succeeded."""
    log_progress(shlex.join(command)[:200])
    # A temporary home directory keeps the examples out of the user's library.
    home_variables = dict.fromkeys(("HOME", "XDG_DATA_HOME"), str(directory))
    environment = os.environ | home_variables | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    if result.returncode:
        log_progress(f"FAILED: {result.stderr[-2000:]}")
    return result.returncode == 0
