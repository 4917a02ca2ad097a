"""Reads a plugin's source without running it. It imports neither Gymnasium nor numpy."""

import ast
from collections.abc import Iterator


def parse_source(source: str) -> ast.Module:
    """Return the syntax tree of `source`, which is empty if `source` is not valid Python."""
    try:
        return ast.parse(source)
    except SyntaxError, ValueError:
        return ast.Module([], [])


def find_registrations(source: str) -> Iterator[tuple[int, str | None]]:
    """Yield the line and the id of each `register` call. An id that is no literal is None."""
    for node in ast.walk(parse_source(source)):
        match node:
            case ast.Call(ast.Attribute(attr="register") | ast.Name("register"), args, keywords):
                match [*args[:1], *(keyword.value for keyword in keywords if keyword.arg == "id")]:
                    case [ast.Constant(str(env_id))]:
                        yield node.lineno, env_id
                    case _:
                        yield node.lineno, None


def dump_definitions(source: str, name: str) -> list[str]:
    """Return the top-level statements that bind or mutate `name`, without comments or layout."""
    return [
        ast.dump(statement)
        for statement in parse_source(source).body
        if name in _iterate_targets(statement)
    ]


def has_unused_definition(source: str) -> bool:
    """Return whether `source` has a top-level function or class to which it never refers."""
    tree = parse_source(source)
    referenced_names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    definitions = (node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return any(definition.name not in referenced_names for definition in definitions)


def _iterate_targets(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            yield name
        case ast.Assign([target, *_]) | ast.AnnAssign(target) | ast.AugAssign(target):
            yield from (node.id for node in ast.walk(target) if isinstance(node, ast.Name))
