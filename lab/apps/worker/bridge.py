"""Copies values between JavaScript and the session, so that no proxy or view outlives a call.

Only Pyodide can import this module.
"""

import sys
import traceback
from array import array
from contextlib import nullcontext
from typing import Any

from pyodide.ffi import jsnull, to_js

from lab.apps.worker import Session
from lab.apps.worker.packages import PackageNeeded, intercept_missing_packages
from lab.errors import LabError

_SCALAR_TYPES = (str, int, float)
_VALIDATION_CALLS = ("library.add_item", "code_checks.validate_checkpoint")
"""A file can be validated without its game, so these calls fetch no package."""
_MAX_TRACEBACK_FRAMES = 20
_session = Session()


def call(name: str, js_args: Any) -> Any:
    """Call `name` with `js_args`, and return a JS object with `value` or `error`.

    An expected error also has its class's `name`, and an unexpected one has a `traceback`.
    """
    try:
        with nullcontext() if name.startswith(_VALIDATION_CALLS) else intercept_missing_packages():
            value = _session.call(name, _convert_from_js(js_args.to_py()))
        return to_js({"value": _convert_to_js(value)}, create_pyproxies=False)
    except PackageNeeded as missing_package:
        return to_js({"error": str(missing_package), "name": "PackageNeeded"})
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        if "lab.plugins" in sys.modules and (error_response := _describe_user_error(error)):
            return to_js(error_response)
        if isinstance(error, LabError):
            return to_js({"error": str(error), "name": type(error).__name__})
        message = f"Internal error in {name} ({type(error).__name__}: {error})."
        return to_js({"error": message, "traceback": traceback.format_exc()})


def _describe_user_error(error: Any) -> dict[str, object] | None:
    """Return the error response with `line` and `frames`, or None if no user code caused it."""
    from lab import plugins

    frames = plugins.extract_user_frames(error)[-_MAX_TRACEBACK_FRAMES:]
    if frames and not isinstance(error, plugins.CodeError):
        error = plugins.make_code_error("Your code", error)
    if not isinstance(error, plugins.CodeError):
        return None
    traceback_text = "".join(traceback.format_list(frames))
    return {
        "error": str(error),
        "name": "CodeError",
        "line": error.line or 0,
        "frames": traceback_text,
    }


def _convert_from_js(value: Any) -> Any:
    if isinstance(value, _SCALAR_TYPES):
        return value
    if value is None or value is jsnull:
        return None
    if isinstance(value, list):
        return [_convert_from_js(item) for item in value]
    if isinstance(value, dict):
        # As in JSON, a key that is undefined (None here, where null is jsnull) is absent.
        return {key: _convert_from_js(item) for key, item in value.items() if item is not None}
    if isinstance(value, memoryview):
        return value.tobytes() if value.format == "B" else array(value.format, value.tobytes())
    raise TypeError(f"{value!r} is not plain data")


def _convert_to_js(value: Any) -> Any:
    if isinstance(value, _SCALAR_TYPES):
        return value
    if value is None:
        return jsnull
    if isinstance(value, (list, tuple)):
        return [_convert_to_js(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _convert_to_js(item) for key, item in value.items()}
    if isinstance(value, (bytes, bytearray, array)):
        return value
    if hasattr(value, "__array_interface__"):  # numpy, which this module must not import
        return value.ravel() if value.ndim else value.item()
    raise TypeError(f"{type(value).__name__} is not plain data")
