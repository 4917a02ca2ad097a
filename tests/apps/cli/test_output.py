import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("short_final_evaluation")

NOISY_PLUGIN = """
import atexit, ctypes, os, subprocess, sys

def print_noise():
    print("noise from Python")
    print("noise from __stdout__", file=sys.__stdout__)
    os.write(1, b"noise from the descriptor\\n")
    ctypes.CDLL(None).puts(b"noise from C")
    subprocess.run(["echo", "noise from a child"])

def policy(observation):
    print("noise from a step")
    return 0

print_noise()
atexit.register(print_noise)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="The plugin needs libc and echo.")
@pytest.mark.parametrize("flag", ["--json", "--csv"])
def test_plugin_output_goes_to_stderr(flag):
    Path("noisy.py").write_text(NOISY_PLUGIN)
    arguments = f"--import noisy.py eval policy --game flappy --wide 0 --episodes 1 {flag}"
    command = [sys.executable, "-m", "lab.apps.cli", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    stdout_lines = result.stdout.splitlines()
    rows = (
        json.loads(result.stdout)["rows"]
        if flag == "--json"
        else list(csv.DictReader(stdout_lines))
    )
    assert rows[0]["level"] == "held-out-0"
    assert "noise" not in result.stdout
    for source in ("Python", "__stdout__", "the descriptor", "C", "a child"):
        assert result.stderr.count(f"noise from {source}") == 2


@pytest.mark.parametrize(
    "command",
    [
        "render robust --out a.mp4",
        "onnx robust --out a.safetensors",
        "record robust --out a.json",
        "export a.zip",
        "train --out a.onnx",
        "levels draw district-01 --out a.png",
        "report robust --out a.html",
    ],
)
def test_output_suffix_of_another_format_is_rejected(skyline, command):
    exit_code, output = skyline(command)
    assert (exit_code, "suffix" in output) == (1, True)
    assert not list(Path().iterdir())
