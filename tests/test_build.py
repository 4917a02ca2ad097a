"""Tests the build steps and the output of `make build`."""

import json
import os
import re
import subprocess

from builder.extras import EXTRAS
from builder.lab_wheel import NATIVE_ONLY, collect_browser_sources
from builder.notices import NOTICES_FILE
from builder.publish import publish_files, write_manifest
from builder.workspace import BUILD_DIRECTORY, ROOT

IMPORT_ALL_SCRIPT = """
import importlib, sys
from lab.apps.worker.packages import intercept_missing_packages
sys.path += sys.argv[1:3]
with intercept_missing_packages():
    for name in ("autograd.numpy", *sys.argv[3:]):
        importlib.import_module(name)
print(sys.platform)
"""


def run_in_pyodide(directory, source, *args):
    script_path = directory / "script.py"
    script_path.write_text(source)
    command = ["node", ROOT / "tools" / "pyodide_run.mjs", script_path, *args]
    return subprocess.run(command, capture_output=True, text=True)


def test_browser_wheel_includes_data_and_excludes_native_modules(tmp_path):
    expected = {"lab/__init__.py", "lab/games/levels/one.txt", "lab/games/host.py"}
    for name in (
        *expected,
        "lab/gym.py",
        "lab/apps/server/app.py",
        "lab/games/__pycache__/host.pyc",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert set(collect_browser_sources(tmp_path / "lab")) == expected


def test_native_only_paths_exist():
    assert [name for name in NATIVE_ONLY if not (ROOT / "lab" / name).exists()] == []


def test_browser_modules_import_on_pruned_runtime(tmp_path):
    sources = [name for name in collect_browser_sources(ROOT / "lab") if name.endswith(".py")]
    modules = [name[:-3].removesuffix("/__init__").replace("/", ".") for name in sources]
    manifest = json.loads((BUILD_DIRECTORY / "manifest.json").read_bytes())
    extra_paths = [BUILD_DIRECTORY / manifest[name]["path"] for name in EXTRAS]
    result = run_in_pyodide(tmp_path, IMPORT_ALL_SCRIPT, *extra_paths, *modules)
    assert (result.stdout, result.stderr) == ("emscripten\n", "")


def test_pyodide_runner_propagates_script_failure(tmp_path):
    result = run_in_pyodide(tmp_path, "1 / 0")
    assert result.returncode == 1 and "ZeroDivisionError" in result.stderr


def test_download_sizes_are_within_limits():
    manifest = json.loads((BUILD_DIRECTORY / "manifest.json").read_bytes())
    sizes = {
        name: (BUILD_DIRECTORY / f"{asset['path']}.gz").stat().st_size
        for name, asset in manifest.items()
        if not name.startswith(("swagger", "manual")) and ".map" not in name
    }
    for asset_name in ("gymnasium", "autograd", "code-editor.js", "sandbox.html"):
        assert sizes.pop(asset_name) < 0.6e6
    assert sizes.pop("embed.js") + sizes.pop("embed.css") < 0.04e6
    deferred_size = sum(
        sizes[name]
        for name in ("numpy", "msgspec", "micropip", "neat-python", "training", NOTICES_FILE)
    )
    assert sum(sizes.values()) - deferred_size < 7e6 and sum(sizes.values()) < 11.9e6


def read_built_text(name):
    manifest = json.loads((BUILD_DIRECTORY / "manifest.json").read_bytes())
    return (BUILD_DIRECTORY / manifest[name]["path"]).read_text(encoding="utf-8")


def test_styles_support_safari_16():
    styles = read_built_text("app.css")
    assert "&" not in styles
    assert styles.count("-webkit-user-select") == len(re.findall("[{;]user-select", styles)) > 0


def test_notices_contain_shipped_licences():
    _, *parts = re.split(r"(?m)^={79}\n(\S+) \S+ \(https:.*\n={79}$", read_built_text(NOTICES_FILE))
    notices = dict(zip(parts[::2], parts[1::2], strict=True))
    expected = {
        "Pyodide": "Mozilla Public License Version 2.0",
        "CPython": "PYTHON SOFTWARE FOUNDATION LICENSE VERSION 2",
        "numpy": "NumPy Developers",
        "msgspec": "Jim Crist-Harif",
        "micropip": "Mozilla Public License Version 2.0",
        "neat-python": "Redistribution and use",
        "gymnasium": "Farama Foundation",
        "autograd": "Harvard",
        "@codemirror/view": "Marijn Haverbeke",
        "style-mod": "Marijn Haverbeke",
        "comlink": "Apache License",
        "idb": "Jake Archibald",
        "lit-html": "Google LLC",
        "swagger-ui-dist": "SmartBear",
        "uplot": "Leon Sorokin",
    }
    assert {
        name: phrase for name, phrase in expected.items() if phrase in notices[name]
    } == expected


def test_files_are_deleted_only_long_after_they_were_replaced(tmp_path):
    source_path, output_directory = tmp_path / "main.js", tmp_path / "built"

    def build_asset(content):
        source_path.write_text(content)
        assets = publish_files({"main.js": source_path}, output_directory)
        write_manifest(assets, output_directory)
        return output_directory / assets["main.js"]["path"]

    first_path = build_asset("first")
    os.utime(first_path.parent, (0, 0))
    second_path = build_asset("second")
    assert first_path.read_text() == "first"
    os.utime(first_path.parent, (0, 0))
    build_asset("third")
    assert not first_path.exists() and second_path.exists()
