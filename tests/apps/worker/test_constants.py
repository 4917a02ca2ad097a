"""The constants that the build generates for the page."""

import json
import subprocess
import sys

from builder import constants
from builder.workspace import ROOT


def test_constants_import_without_third_party_packages():
    subprocess.run([sys.executable, "-S", "-c", "import builder.constants"], cwd=ROOT, check=True)


def test_generated_module_exports_python_values(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "OUTPUT_PATH", tmp_path / "constants.mjs")
    constants.write_constants()
    script = "console.log(JSON.stringify(await import('./constants.mjs')))"
    output = subprocess.check_output(["node", "--input-type=module", "-e", script], cwd=tmp_path)
    assert json.loads(output) == json.loads(json.dumps(constants.CONSTANTS))
