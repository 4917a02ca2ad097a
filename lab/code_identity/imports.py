"""Finds the user's own files that some source imports, without running any of them."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import NamedTuple

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w.]*")


class SourceFile(NamedTuple):
    path: str
    content: bytes

    @property
    def hash(self) -> str:
        """The SHA-256 of the content, with normalised line endings."""
        return hashlib.sha256(self.content.replace(b"\r\n", b"\n")).hexdigest()


def is_library(module_name: str, path: str | None) -> bool:
    """Return whether a module belongs to Python, to the lab or to an installed package."""
    package = module_name.partition(".")[0]
    if package == "lab" or package in sys.stdlib_module_names:
        return True
    return not {"site-packages", "dist-packages"}.isdisjoint(re.split(r"[\\/]", path or ""))


def find_user_files(module_names: Iterable[str]) -> dict[str, SourceFile]:
    """Return the user's files among `module_names` and all that they import, by module name."""
    files: dict[str, SourceFile] = {}
    pending_names, visited_names = list(module_names), set[str]()
    while pending_names:
        module_name = pending_names.pop()
        if module_name in visited_names:
            continue
        visited_names.add(module_name)
        pending_names += module_name.rsplit(".", 1)[
            :-1
        ]  # Importing a module also runs its parent package.
        spec = _find_user_spec(module_name)
        if spec and spec.origin and Path(spec.origin).is_file():
            files[module_name] = SourceFile(spec.origin, Path(spec.origin).read_bytes())
            pending_names += list_imports(files[module_name].content, spec.parent or "")
    return files


@lru_cache(maxsize=1024)
def list_imports(source: str | bytes, package: str = "") -> tuple[str, ...]:
    """Return the modules that `source` may import, also inside functions and as entry points.

    Relative imports are resolved against `package`. Invalid source imports nothing.
    """
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:
        return ()
    return tuple(name for node in ast.walk(tree) for name in _list_node_imports(node, package))


def _list_node_imports(node: ast.AST, package: str) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            with suppress(ImportError):
                parent_name = resolve_name("." * level + (module or ""), package)
                yield from (f"{parent_name}.{alias.name}" for alias in aliases)
        case ast.Call(
            func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            yield name
        case ast.Constant(value=str(text)) if entry_point := _ENTRY_POINT.fullmatch(text):
            yield entry_point[1]


def _find_user_spec(module_name: str) -> ModuleSpec | None:
    """Return the spec of the user's module `module_name`, or None.

    The import path is searched first, because `sys.modules` may hold another directory's module.
    """
    parent_name, _, last_name = module_name.rpartition(".")
    if not last_name.isidentifier() or module_name == "__main__" or is_library(module_name, None):
        return None
    spec = None
    if not parent_name:
        with suppress(ValueError):  # An imported module may have no spec.
            spec = PathFinder.find_spec(module_name) or find_spec(module_name)
    elif (parent_spec := _find_user_spec(parent_name)) and parent_spec.submodule_search_locations:
        # Use the last name, as a nested namespace package would need its parent imported.
        spec = PathFinder.find_spec(last_name, list(parent_spec.submodule_search_locations))
        if spec:
            spec.name = module_name
    return spec if spec and not is_library(module_name, spec.origin) else None
