"""Inspects a plugin's source for hooks and registrations, without running it."""

import ast
import difflib
from collections.abc import Sequence
from typing import NamedTuple

from lab.code_identity.imports import find_user_files, is_library

_REGISTRY_NAMES = {"GAMES", "KINDS", "METHODS", "RECIPES", "BY_GAME"}
_NON_REGISTERING_PACKAGES = {"autograd", "gymnasium", "numpy"}


class Misspelling(NamedTuple):
    function_name: str
    hook_name: str
    line: int


def find_misspelt_hook(source: str, hooks: Sequence[str], cutoff: float) -> Misspelling | None:
    """Find a public top-level function that `source` never uses, named like one of `hooks`.

    `cutoff` is the minimum similarity of the two names, from 0 to 1.
    """
    tree = ast.parse(source)
    used_names = _find_used_names(tree)
    for node in tree.body:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda())
            ) if name not in used_names and not name.startswith("_"):
                if matches := difflib.get_close_matches(name.lower(), hooks, 1, cutoff):
                    return Misspelling(name, matches[0], node.lineno)
    return None


def may_register(source: str | bytes) -> bool:
    """Return whether `source` names a registry, or imports a package only for its side effects.

    A second load in one process may change no registry, so the registries alone cannot tell.
    """
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # An extension module has no source.
        return True
    used_names = _find_used_names(tree)
    if any(name in _REGISTRY_NAMES or name.startswith("register") for name in used_names):
        return True
    unused_imports = {
        alias.name
        for node in ast.walk(tree)
        if isinstance(node, ast.Import)
        for alias in node.names
        if not alias.asname and alias.name.partition(".")[0] not in used_names
    }
    return any(
        not is_library(name, None) and not find_user_files([name])
        for name in unused_imports - _NON_REGISTERING_PACKAGES
    )


def _find_used_names(tree: ast.AST) -> set[str]:
    used_names = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name):
                used_names.add(name)
    return used_names
