"""The manual's commands run, its links resolve, and its generated page is current."""

import re
import shlex
from functools import partial
from pathlib import Path

import pytest

from lab.apps.cli import main
from lab.evaluation.suites import EvaluationSettings
from lab.formats.demo import read_demo, write_demo
from lab.formats.model_files import read_model_bytes
from tests.examples import read_examples, run_example
from tools import settings_page

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BUDGET_FLAGS = {
    "train": ["--decisions", "1500", "--validation-levels", "2"],
    "record": ["--count", "2"],
    "render": ["--seconds", "1"],
    "eval": ["--wide", "5", "--episodes", "1"],
    "report": ["--wide", "5", "--episodes", "1"],
}


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def extract_commands(page):
    """Return the arguments of each `skyline` command on `page`.

    It omits `serve`, which never returns, and `protocol` and the committed studies, which are long.
    All have separate tests.
    """
    lines = [
        line
        for block in extract_code_blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
    ]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("skyline ")]
    return [
        command[1:]
        for command in commands
        if command[1] not in ("serve", "protocol") and "bench/studies" not in str(command)
    ]


@pytest.mark.parametrize("page", list(filter(extract_commands, PAGES)), ids=lambda page: page.stem)
def test_manual_commands_run_in_order(page, tmp_path, monkeypatch, solved_demos):
    monkeypatch.chdir(tmp_path)
    # Worker processes and the full final evaluation have separate tests, and are slow.
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    short_protocol = partial(EvaluationSettings, wide=5, episodes=1)
    monkeypatch.setattr("lab.training.evaluation_jobs.EvaluationSettings", short_protocol)
    monkeypatch.setattr("lab.apps.cli.library.get_default_directory", lambda: tmp_path / "library")
    Path("bench").symlink_to(ROOT / "bench")
    if page.stem == "library":  # Only this page's commands need existing files.
        Path("demos").mkdir()
        Path("demos/one.json").write_bytes(write_demo(solved_demos[0]))
        Path("pilot.safetensors").write_bytes(read_model_bytes("robust"))
        assert main(["train", "--out", "runs/first", *BUDGET_FLAGS["train"]]) == 0
    for sweep_toml in extract_code_blocks(page, "toml")[:1]:
        small_sweep_toml = re.sub(r"(?m)^decisions = .*", "decisions = 1500", sweep_toml)
        small_sweep_toml = re.sub(
            r"(?m)^trials = .*", "trials = 1\ntest_seeds = []", small_sweep_toml
        )
        file_name = "search.toml" if page.stem == "tuning" else "size.toml"
        Path(file_name).write_text(re.sub(r"(?m)^seeds = .*", "seeds = [1]", small_sweep_toml))
    if page.stem == "own-code":
        Path("mine.py").write_text(read_examples(page.name)[0])
    for command in extract_commands(page):
        subcommand = command[2] if command[0] == "--import" else command[0]
        flags = BUDGET_FLAGS.get(subcommand, []) + ["--clone-updates", "50"] * (
            "--demos" in command and "--start-states" not in command
        )
        assert main(command if "--repeat" in command else [*command, *flags]) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_link_targets_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8").lower())
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]


def test_settings_page_is_current():
    assert settings_page.PAGE.read_text(encoding="utf-8") == settings_page.render_page()


def test_example_demo_completes():
    assert read_demo(extract_code_blocks(ROOT / "docs/formats.md", "json")[0].encode()).deaths == 0


def test_gymnasium_example_renders_rgb_image():
    assert run_example(read_examples("game.md")[0])["image"].shape[2] == 3
