"""Writes the JS types of every call from the page, from the annotations of the worker's parts."""

import inspect
import json
import sys
from array import array
from collections import abc
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import NoneType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import numpy as np

from builder.constants import write_constants
from lab.apps.worker import PARTS, load_service_class
from lab.apps.worker.episodes import Playback
from lab.apps.worker.task_scenes import TaskScene
from lab.evaluation.report import Ranking, Report
from lab.games.flappy.playthrough import FlappyScene
from lab.games.skyline.playthrough import SkylineScene

# The page needs these too, which calls give as a base or a subtype, or as JSON text.
EXTRA_TYPES = (Playback, SkylineScene, FlappyScene, TaskScene, Ranking, Report)
OUTPUT_PATH = Path(__file__).resolve().parent.parent / "web" / "runtime" / "messages.d.ts"

_PREAMBLE = """\
// Made by tools/messages.py from lab/apps/worker. Do not edit.
export type Call = keyof Calls;
export type Args<Name extends Call> = Parameters<Calls[Name]>;
export type Result<Name extends Call> = ReturnType<Calls[Name]>;
"""
_PRIMITIVE_TYPES: dict[object, str] = {
    NoneType: "null",
    bool: "boolean",
    bytearray: "Uint8Array<ArrayBuffer>",
    bytes: "Uint8Array<ArrayBuffer>",
    float: "number",
    int: "number",
    object: "unknown",
    str: "string",
}
_TYPED_ARRAYS: dict[object, str] = {
    float: "Float32Array",
    int: "Int32Array",
    np.float32: "Float32Array",
    np.float64: "Float64Array",
    np.int32: "Int32Array",
    np.uint8: "Uint8Array",
}


class Declarations:
    """TypeScript for values as the bridge copies them, with a type for each class."""

    def __init__(self) -> None:
        self._classes: dict[str, type] = {}
        self._bodies: dict[str, str] = {}
        self.errors: list[str] = []

    def render_module(self, services: Mapping[str, type], extra_types: Iterable[type] = ()) -> str:
        for cls in extra_types:
            self._declare_type(cls)
        calls = "".join(
            f'  "{part}.{name}"{self._render_signature(method)};\n'
            for part, cls in services.items()
            for name, method in inspect.getmembers(cls, inspect.isfunction)
            if not name.startswith("_")
        )
        named = (f"export type {name} = {body};\n" for name, body in sorted(self._bodies.items()))
        return f"{_PREAMBLE}export interface Calls {{\n{calls}}}\n{''.join(named)}"

    def _render_signature(self, method: Callable[..., object]) -> str:
        hints, where = _get_hints(method), method.__qualname__
        parameters = []
        for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
            optional = "" if parameter.default is parameter.empty else "?"
            # The bridge takes undefined for None too.
            absent = " | undefined" if NoneType in get_args(hints[name]) else ""
            js = self._render_type(hints[name], where).replace("<ArrayBuffer>", "")
            # The $ keeps a name such as `case` from being a keyword.
            parameters.append(f"${name}{optional}: {js}{absent}")
        return f"({', '.join(parameters)}): {self._render_type(hints['return'], where)}"

    def _render_type(self, hint: Any, location: str) -> str:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin in (Annotated, NotRequired, Required):
            return self._render_type(arguments[0], location)
        if origin is Literal:
            return " | ".join(map(json.dumps, arguments))
        if origin is Union:
            return " | ".join(
                dict.fromkeys(self._render_type(each, location) for each in arguments)
            )
        if origin in (list, abc.Sequence) or (origin is tuple and arguments[-1] is ...):
            return f"Array<{self._render_type(arguments[0], location)}>"
        if origin is tuple:
            return f"[{', '.join(self._render_type(each, location) for each in arguments)}]"
        if origin in (dict, abc.Mapping):
            return f"Record<{', '.join(self._render_type(each, location) for each in arguments)}>"
        if origin is array or np.ndarray in (origin, get_origin(getattr(origin, "__value__", 0))):
            (item,) = get_args(arguments[-1]) or arguments[-1:]
            if item in _TYPED_ARRAYS:
                return _TYPED_ARRAYS[item]
        if is_typeddict(hint) or hasattr(hint, "_fields"):
            return self._declare_type(hint)
        if hint in _PRIMITIVE_TYPES:
            return _PRIMITIVE_TYPES[hint]
        self.errors.append(f"{location}: {hint} is not plain data of a known type.")
        return "any"

    def _declare_type(self, cls: Any) -> str:
        name: str = cls.__name__
        if name not in self._classes:
            self._classes[name] = cls
            fields = {
                key: self._render_type(hint, f"{name}.{key}")
                for key, hint in _get_hints(cls).items()
            }
            if is_typeddict(cls):
                marks = dict.fromkeys(cls.__optional_keys__, "?")
                lines = (f'  "{key}"{marks.get(key, "")}: {js};\n' for key, js in fields.items())
                self._bodies[name] = f"{{\n{''.join(lines)}}}"
            else:
                self._bodies[name] = f"[{', '.join(f'{key}: {js}' for key, js in fields.items())}]"
        elif (other := self._classes[name]) is not cls:
            self.errors.append(f"{cls.__module__} and {other.__module__} both send a {name}.")
        return name


def _get_hints(annotated: object) -> dict[str, Any]:
    return get_type_hints(annotated, include_extras=True)


if __name__ == "__main__":
    write_constants()
    declarations = Declarations()
    parts = {part: load_service_class(part) for part in PARTS}
    OUTPUT_PATH.write_text(declarations.render_module(parts, EXTRA_TYPES), encoding="utf-8")
    sys.exit("\n".join(declarations.errors) or 0)
