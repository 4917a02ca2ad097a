"""Finds the names that a function's bytecode reads and writes."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType

_MUTATING_METHODS = {"add", "append", "appendleft", "clear", "extend", "update", "write"}
_STORE_OPNAMES = {"STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR", "DELETE_SUBSCR"}
_GLOBAL_LOAD_OPNAMES = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}


@dataclass
class NameUsage:
    """The names that code uses. In `read` and `written_names`, an attribute's name has a leading
    dot.
    """

    global_names: set[str] = field(default_factory=set)
    imported_modules: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    """Names whose value is used. The target of `count += 1` or `log.append(x)` is not."""
    written_names: set[str] = field(default_factory=set)
    """Names that are assigned or modified in place."""


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of every function and class that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


@lru_cache(maxsize=1024)
def find_name_usage(function_code: CodeType) -> NameUsage:
    """Return the usage of globals, closure variables and attributes. Do not modify the result."""
    usage = NameUsage()
    for code in walk_code(function_code):
        instructions = list(dis.get_instructions(code))
        usage.strings.update(constant for constant in code.co_consts if isinstance(constant, str))
        # The target of a write starts at the same source position as the write itself.
        write_positions = {
            _get_start_position(instruction)
            for instruction in instructions
            if _is_write(instruction)
        }
        for instruction in instructions:
            opname, name = instruction.opname, instruction.argval
            if opname == "IMPORT_NAME":
                usage.imported_modules.add(name)
            elif opname in _GLOBAL_LOAD_OPNAMES:
                usage.global_names.add(name)
            if opname in ("LOAD_ATTR", "STORE_ATTR"):
                name = f".{name}"
            elif opname in ("LOAD_DEREF", "STORE_DEREF"):
                if name not in function_code.co_freevars:
                    continue
            elif opname not in (*_GLOBAL_LOAD_OPNAMES, "STORE_GLOBAL"):
                continue
            is_target = _get_start_position(instruction) in write_positions
            (usage.written_names if is_target else usage.read).add(name)
    return usage


def _is_write(instruction: dis.Instruction) -> bool:
    if instruction.opname == "LOAD_ATTR":
        return instruction.argval in _MUTATING_METHODS
    return instruction.opname in _STORE_OPNAMES


def _get_start_position(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    positions = instruction.positions or dis.Positions()
    return positions.lineno, positions.col_offset
