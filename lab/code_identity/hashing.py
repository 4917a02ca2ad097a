"""Hashes a function or an object together with everything that it refers to.

The hash covers bytecode, defaults, closure variables, the globals that the bytecode loads,
instance attributes and classes. Library code counts by its name. File names, line numbers and
the states of random number generators do not count.
"""

import copyreg
import hashlib
import inspect
import io
import os
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from random import Random
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, Literal, NamedTuple

from lab.code_identity.bytecode import find_name_usage, walk_code
from lab.code_identity.imports import find_user_files, is_library

type BytecodeScope = Literal["all", "except_methods", "none"]

_SCALARS = (type(None), bool, int, float, complex)
_STATE_TYPES = (type(None), int, float, str, list, set, dict, deque, io.IOBase)
"""A variable of one of these types can be a counter, a cache or a log."""
_DYNAMIC_LOOKUPS = {"eval", "exec", "globals"}
_IGNORED_ATTRIBUTES = {"_abc_impl", "_np_random", "_np_random_seed"}


class Digest(NamedTuple):
    hash: str
    is_complete: bool
    """False if the behaviour may depend on something that `hash` does not cover."""


def hash_text(*parts: object) -> str:
    """Return 12 hexadecimal digits that depend on the `repr` of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def hash_object(
    value: object,
    *,
    bytecode: BytecodeScope = "all",
    ignore_state: bool = False,
    root_directory: str = "",
) -> Digest:
    """Hash `value` and everything that it refers to.

    Args:
        value: A function, a class or any other object.
        bytecode: Which functions count by their bytecode. That differs between Python versions.
        ignore_state: Leave out every variable that the code itself modifies. By default, only
            those that it never reads are left out, such as a log of calls.
        root_directory: Paths count relative to this directory, so that a project can be moved.
    """
    hasher = _Hasher(bytecode, root_directory, set())
    digest = hasher.compute_digest(value)
    omitted_names = hasher.written_names if ignore_state else hasher.written_names - hasher.read
    if not omitted_names:
        return digest
    second_hasher = _Hasher(bytecode, root_directory, omitted_names)
    digest = second_hasher.compute_digest(value)
    return Digest(digest.hash, digest.is_complete and not second_hasher.skipped & hasher.read)


def is_user_code(value: object) -> bool:
    """Return whether a module, a function or a class is outside Python, the lab and packages."""
    if isinstance(value, FunctionType):
        namespace = value.__globals__
    elif isinstance(value, ModuleType):
        namespace = vars(value)
    else:
        module_name = str(getattr(value, "__module__", "builtins"))
        namespace = (
            vars(sys.modules[module_name])
            if module_name in sys.modules
            else {"__name__": module_name}
        )
    return not is_library(namespace.get("__name__", "__main__"), namespace.get("__file__"))


def get_instance_attributes(value: object, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `attributes` without those that `value` fills in on first use."""
    return {
        name: attribute
        for name, attribute in attributes.items()
        if name not in _IGNORED_ATTRIBUTES
        and not isinstance(getattr(type(value), str(name), None), cached_property)
    }


class _Hasher:
    def __init__(self, bytecode: BytecodeScope, root_directory: str, omitted: set[str]) -> None:
        self._bytecode, self._root_directory, self._omitted = bytecode, root_directory, omitted
        self._sha256, self._is_complete = hashlib.sha256(), True
        self._visited: dict[int, tuple[int, object]] = {}
        """The visit index and object by id. The reference prevents reuse of the id."""
        self.read, self.written_names, self.skipped = set[str](), set[str](), set[str]()

    def compute_digest(self, value: object) -> Digest:
        try:
            self._visit(value)
        except Exception:  # The structure is too deep, or a user's object raised when it was read.
            self._is_complete = False
        return Digest(self._sha256.hexdigest()[:12], self._is_complete)

    def _write(self, *parts: object) -> None:
        self._sha256.update(repr(parts).encode())

    def _visit(self, value: Any) -> None:
        value_type = type(value)
        if value_type in _SCALARS:
            self._write(value)
        elif value_type is str or isinstance(value, PurePath):
            self._write(str(value).removeprefix(self._root_directory))
        elif value_type in (bytes, bytearray):
            self._write(hashlib.sha256(value).digest())
        elif value_type is tuple:
            self._visit_items("tuple", value)
        elif value_type in (set, frozenset):
            # Their order of iteration differs between processes.
            self._visit_items("set", sorted(value, key=self._get_sort_key))
        elif self._mark_visited(value):
            self._visit_reference(value)

    def _get_sort_key(self, value: object) -> str:
        if type(value) in (*_SCALARS, str):
            return repr(value)
        hasher = _Hasher(self._bytecode, self._root_directory, self._omitted)
        hasher._visited = dict(self._visited)
        return hasher.compute_digest(value).hash

    def _mark_visited(self, value: object) -> bool:
        """Return whether this is the first visit. A later one writes a back reference."""
        if id(value) in self._visited:
            self._write("visited", self._visited[id(value)][0])
            return False
        self._visited[id(value)] = len(self._visited), value
        return True

    def _visit_items(self, type_name: str, items: Iterable[object]) -> None:
        self._write(type_name)
        for item in items:
            self._visit(item)
        self._write("end")

    def _visit_reference(self, value: Any) -> None:
        numpy = sys.modules.get("numpy")
        if type(value) is list:
            self._visit_items("list", value)
        elif type(value) in (dict, MappingProxyType):
            self._visit_items("dict", list(value.items()))
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._visit_items("method", (value.__func__, value.__self__))
        elif isinstance(value, BuiltinFunctionType):
            self._visit_items(value.__qualname__, [value.__self__])
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, ModuleType):
            self._visit_module(value, None)
        elif isinstance(value, Random) or type(value).__module__.startswith("numpy.random"):
            self._write("rng")
        elif numpy and type(value) is numpy.ndarray and not value.dtype.hasobject:
            self._visit_items("array", (value.dtype.str, value.shape, value.tobytes()))
        elif hasattr(type(value), "tolist"):  # A tensor's pickled form contains its address.
            self._visit_items(type(value).__name__, [value.tolist()])
        elif hasattr(type(value), "cache_info"):  # functools.cache
            self._visit(value.__wrapped__)
        else:
            self._visit_instance(value)

    def _visit_instance(self, value: Any) -> None:
        """Read the state through the pickle protocol. Nothing is serialised or loaded."""
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduce_value: Any = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:  # Locks, files and native handles cannot be reduced.
            self._write("opaque", type(value).__qualname__)
            self._is_complete = False
            return
        if isinstance(reduce_value, str):
            self._write("singleton", reduce_value)
            return
        constructor, arguments, state, list_items, dict_items = [*reduce_value, None, None, None][
            :5
        ]
        if type(state) is dict:
            state = get_instance_attributes(value, state)
        self._visit_items(
            "instance", (constructor, arguments, state, *(list_items or ()), *(dict_items or ()))
        )

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        if not is_user_code(function):
            self._write("library", code.co_qualname)
            if "<locals>" in code.co_qualname:
                self._visit_variables(_get_bound_values(function))
            return
        if self._bytecode == "none":
            self._write(code.co_qualname)
        else:
            for nested_code in walk_code(code):
                constants = [
                    constant
                    for constant in nested_code.co_consts
                    if not isinstance(constant, CodeType)
                ]
                self._write(
                    nested_code.co_code, nested_code.co_names, nested_code.co_exceptiontable
                )
                self._visit_items("constants", constants)
        usage = find_name_usage(code)
        imported_files = find_user_files(usage.imported_modules)
        self._write(sorted((name, file.hash) for name, file in imported_files.items()))
        variables = self._get_global_values(function) | _get_bound_values(function)
        self._visit_variables(variables | vars(function), usage.read)

    def _get_global_values(self, function: FunctionType) -> dict[str, Any]:
        """Return the globals and environment variables that `function` loads."""
        usage = find_name_usage(function.__code__)
        self.read |= usage.read
        self.written_names |= usage.written_names
        if usage.global_names & _DYNAMIC_LOOKUPS:
            self._is_complete = False
        global_names = sorted(
            usage.global_names & function.__globals__.keys() - {"__file__", "__name__"}
        )
        global_values = {name: function.__globals__[name] for name in global_names}
        if usage.read & {"environ", "getenv", ".environ", ".getenv"}:
            global_values |= {
                f"${name}": os.environ[name] for name in usage.strings & os.environ.keys()
            }
        return global_values

    def _visit_variables(
        self, variables: Mapping[str, Any], read_names: set[str] | None = None
    ) -> None:
        for name, value in sorted(variables.items()):
            if name in self._omitted and isinstance(value, _STATE_TYPES):
                self.skipped.add(name)
            elif isinstance(value, ModuleType):
                self._visit_module(value, read_names)
            elif value is not os.environ:
                self._write(name)
                self._visit(value)

    def _visit_module(self, module: ModuleType, read_names: set[str] | None) -> None:
        """Visit a user module's attributes in `read_names`, or all if it is passed as a value."""
        self._write("module", module.__name__)
        if not is_user_code(module):
            return
        attribute_names = {name for name in vars(module) if not name.startswith("__")}
        used_names = {name for name in attribute_names if f".{name}" in (read_names or ())}
        for name in sorted(used_names or attribute_names):
            value = vars(module)[name]
            if not isinstance(value, ModuleType):
                self._visit_variables({f".{name}": value})
            elif self._mark_visited(value):
                self._visit_module(value, read_names)

    def _visit_class(self, cls: type) -> None:
        self._write("class", cls.__name__)
        if not is_user_code(cls):
            return
        self._visit_items("bases", cls.__bases__)
        for name, member in sorted(vars(cls).items()):
            methods = _get_methods(member)
            if name in _IGNORED_ATTRIBUTES or name.startswith("__annotat"):
                continue
            if not methods:
                if not (name.startswith("__") or isinstance(member, MemberDescriptorType)):
                    self._visit_variables({f".{name}": member})
            elif self._bytecode != "except_methods":
                self._visit_items(name, methods)
            else:
                for method in map(inspect.unwrap, methods):
                    self._visit_method_data(method)

    def _visit_method_data(self, method: object) -> None:
        """Visit what configures a method, so that an edit of its code does not change the hash."""
        if isinstance(method, FunctionType) and is_user_code(method):
            global_values = {
                name: value
                for name, value in self._get_global_values(method).items()
                if not (callable(value) or isinstance(value, ModuleType))
            }
            bound_values = _get_bound_values(method)
            bound_values.pop("__class__", None)
            self._visit_variables(global_values | bound_values)


def _get_bound_values(function: FunctionType) -> dict[str, Any]:
    """Return the closure variables and the default arguments of `function`."""
    bound_values = {
        f"default {index}": value for index, value in enumerate(function.__defaults__ or ())
    }
    bound_values |= {
        f"default {name}": value for name, value in (function.__kwdefaults__ or {}).items()
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            bound_values[name] = cell.cell_contents
    return bound_values


def _get_methods(member: object) -> list[Any]:
    """Return the functions behind a class member, or an empty list for data."""
    match member:
        case property():
            return [function for function in (member.fget, member.fset) if function]
        case cached_property():
            return [member.func]
        case staticmethod() | classmethod():
            return [member.__func__]
    return [member] if isinstance(member, FunctionType) else []
