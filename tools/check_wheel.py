"""Builds the wheel, installs it in a clean environment, and has it serve and train without node."""

import json
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from urllib.request import urlopen

ROOT = Path(__file__).resolve().parent.parent
COMMANDS = {
    "train --decisions 5000 --out run": "Finished",
    "report run --out study --wide 2": "report.html",
    "eval champion --wide 0": "unseen episodes cleared",
    "export site": "site",
    # No extra is installed, so each must name its package.
    "train --game gym:CartPole-v1 --out task": "pip install gymnasium",
    "train --tensorboard --out board": "pip install tensorboard",
    "sweep sweep.toml --out runs --scheduler tcp://127.0.0.1:0": "pip install distributed",
}


def install_wheel(directory: Path) -> Path:
    """Build and install the wheel under `directory`, and return the environment's bin directory."""
    pip_command = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip_command, "wheel", "--no-deps", "--wheel-dir", directory, ROOT], check=True)
    venv.create(directory / "venv", symlinks=True, with_pip=True)
    bin_directory = directory / "venv" / "bin"
    subprocess.run(
        [bin_directory / "pip", "install", "--quiet", *directory.glob("*.whl")], check=True
    )
    return bin_directory


def check_page(url: str) -> None:
    """Exit with an error unless the server at `url` serves every asset and shipped model."""
    html = urlopen(url).read().decode()
    (assets_json,) = re.findall(r'id="assets">(.*?)</script>', html)
    for name, asset in json.loads(assets_json).items():
        if len(urlopen(url + asset["url"]).read()) != asset["bytes"]:
            sys.exit(f"The installed wheel serves a damaged {name}.")
    if b"lab.api.train" not in urlopen(url + "manual/api.html").read():
        sys.exit("The installed wheel lacks the manual's API reference.")
    model_names = sorted(file.stem for file in (ROOT / "lab/models").glob("*.safetensors"))
    if sorted(json.load(urlopen(url + "api/shipped"))) != model_names:
        sys.exit("The installed wheel lacks a shipped model.")


def check_terminal(bin_directory: Path, directory: Path) -> None:
    """Run each of `COMMANDS` without node on the PATH, and check its output."""
    (directory / "sweep.toml").write_text("seeds = [1]")
    for command_line, expected_text in COMMANDS.items():
        command = [str(bin_directory / "skyline"), *command_line.split()]
        environment = {"PATH": str(bin_directory)}
        result = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True
        )
        if expected_text not in (output := result.stdout + result.stderr) or "Traceback" in output:
            sys.exit(
                f"skyline {command_line} did not print {expected_text!r}, or crashed:\n{output}"
            )


def main(directory: Path) -> None:
    bin_directory = install_wheel(directory)
    check_terminal(bin_directory, directory)
    serve_command = [str(bin_directory / "skyline"), "serve", "--port", "0", "--data", "data"]
    environment = {"PATH": str(bin_directory)}
    with subprocess.Popen(
        serve_command, cwd=directory, env=environment, stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout
            (url,) = re.findall(r"http://\S+", server.stdout.readline().decode())
            check_page(url)
        finally:
            server.terminate()
    print("The installed wheel serves the whole page, and trains.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory_name:
        main(Path(directory_name))
