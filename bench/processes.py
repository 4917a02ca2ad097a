"""Runs native benchmarks in fresh processes that are pinned to the same cores."""

import json
import os
import subprocess
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SKYLINE = (sys.executable, "-m", "lab.apps.cli")
# These variables prevent OpenBLAS from choosing the best kernels for the processor.
_UNSET_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_SINGLE_THREAD_VARIABLES = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)


def call_on_cores(core_count: int, function: str, **arguments: Any) -> Any:
    """Call `function` ("module:name") in a process on `core_count` cores, and return its result.

    The arguments and the result must be JSON values.
    """
    call_arguments = function, json.dumps(arguments), str(core_count)
    return json.loads(capture_output(sys.executable, "-m", __name__, *call_arguments))


def call_benchmark(core_count: int, module: str, **arguments: Any) -> Any:
    """Call the `run_benchmark` function of `module` as `call_on_cores` does."""
    return call_on_cores(core_count, f"{module}:run_benchmark", **arguments)


def capture_output(*command: str | Path) -> str:
    """Run `command` with single-threaded BLAS, and return its standard output."""
    environment = {
        name: value for name, value in os.environ.items() if name not in _UNSET_VARIABLES
    }
    result = subprocess.run(
        command,
        cwd=ROOT,
        env=environment | _SINGLE_THREAD_VARIABLES,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout


def _serve_call(function_path: str, arguments_json: str, core_count: str) -> None:
    if hasattr(os, "sched_setaffinity"):  # Other platforms can only limit the thread count.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-int(core_count) :])
    module_name, function_name = function_path.split(":")
    with redirect_stdout(sys.stderr):
        result = getattr(import_module(module_name), function_name)(**json.loads(arguments_json))
    print(json.dumps(result))


if __name__ == "__main__":
    _serve_call(*sys.argv[1:])
