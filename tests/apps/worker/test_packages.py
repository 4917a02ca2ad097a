"""Packages that the page fetches on demand, in a simulation of the pruned runtime."""

import subprocess
import sys

from lab.formats.conversion import convert_actor_to_onnx
from tests.library.test_capabilities import create_custom_task_actor

CONVERT_AFTER_FETCH_SCRIPT = """
import sys
from importlib.machinery import PathFinder
from lab.apps.worker.code_checks import CodeChecks
from lab.apps.worker.packages import PackageNeeded, intercept_missing_packages
from lab.library.item_formats import validate_any_file

missing = {"gymnasium", "multiprocessing.connection", "multiprocessing.sharedctypes"}
assert not missing & set(sys.modules)
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *args: None if name in missing else find_spec(name, *args)
actor = sys.stdin.buffer.read()
try:
    with intercept_missing_packages():
        CodeChecks().validate_model(actor, "onnx")
except PackageNeeded as error:
    missing.remove(str(error))  # The page fetches the package.
validate_any_file(actor, "The model")  # An autosave arrives before the page retries the call.
assert "gymnasium" in sys.modules
with intercept_missing_packages():
    sys.stdout.buffer.write(CodeChecks().validate_model(actor, "onnx"))
"""


def test_onnx_export_succeeds_if_validation_first_imports_fetched_package():
    actor = create_custom_task_actor()
    output = subprocess.check_output(
        [sys.executable, "-c", CONVERT_AFTER_FETCH_SCRIPT], input=actor
    )
    assert output == convert_actor_to_onnx(actor)
