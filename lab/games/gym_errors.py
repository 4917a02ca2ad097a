"""Reports a custom environment's violations of the Gymnasium API at the line that causes them.

Such a violation raises inside Gymnasium or the lab, so its traceback has no frame of the
environment's code. An exception that has such a frame already names the line, and is left as it is.
"""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from traceback import walk_tb
from typing import Any, Concatenate, Final, NamedTuple, Protocol

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from lab import plugins
from lab.errors import LabError
from lab.games.isolated_env import IsolatedGlobalRng
from lab.games.source_analysis import find_registrations, parse_source
from lab.plugins import CodeError

type AnyEnv = gymnasium.Env[Any, Any]

_LIBRARY_MODULES: Final = (
    "gymnasium.",
    "numpy.",
    "lab.apps.",
    "lab.games.gymnasium_adapter",
    "lab.games.spaces",
    __name__,
    IsolatedGlobalRng.__module__,
)
"""Prefixes of the modules between the adapter and an environment's own code."""


class _Location(NamedTuple):
    filename: str
    line: int


class _MethodContract(NamedTuple):
    signature: str
    args: tuple[None, ...]
    kwargs: dict[str, None]
    results: tuple[str, ...]


_CONTRACTS: Final = {
    "reset": _MethodContract(
        "reset(self, *, seed=None, options=None)",
        (),
        {"seed": None, "options": None},
        ("observation", "info"),
    ),
    "step": _MethodContract(
        "step(self, action)",
        (None,),
        {},
        ("observation", "reward", "terminated", "truncated", "info"),
    ),
    "render": _MethodContract("render(self)", (), {}, ()),
}


class _Adapter(Protocol):
    @property
    def gym_env(self) -> AnyEnv: ...


def make_registered(spec: EnvSpec, **kwargs: Any) -> AnyEnv:
    """Return `gymnasium.make(spec, **kwargs)`. Raise CodeError for an invalid registration."""
    creator = _load_entry_point(spec)
    _require_arguments(creator, spec.kwargs | kwargs)
    if isinstance(creator, type) and not issubclass(creator, gymnasium.Env):
        message = "It must be a subclass of gymnasium.Env."
        raise _create_error(creator.__name__, _locate_definition(creator), message)
    try:
        return gymnasium.make(spec, disable_env_checker=True, **kwargs)
    except Exception as error:
        # Gymnasium replaces a constructor's TypeError with one that lacks the constructor's frames.
        if isinstance(error, TypeError) and isinstance(error.__cause__, TypeError):
            raise error.__cause__ from None
        location = _locate_definition(creator)
        if not location or isinstance(error, MemoryError) or _has_user_frame(error):
            raise
        raise _create_error(f"Creating {spec.id}", location, _describe_error(error)) from error


def require_spaces(environment: AnyEnv) -> None:
    """Raise CodeError unless `environment` declares both of its spaces."""
    for space_name in ("observation_space", "action_space"):
        if not isinstance(getattr(environment, space_name, None), gymnasium.Space):
            env_class = type(environment.unwrapped)
            message = f"It must set {space_name} to a space, such as gymnasium.spaces.Discrete(2)."
            raise _create_error(env_class.__name__, _locate_definition(env_class), message)


def reject_unregistered_environment(file_name: str) -> None:
    """Raise CodeError if the plugin `file_name`, which registered no task, defines one."""
    module_name = Path(file_name).stem
    modules = [
        sys.modules[name] for name in (module_name, f"{module_name}_plugin") if name in sys.modules
    ]
    for value in (value for module in modules for value in vars(module).values()):
        if isinstance(value, type) and issubclass(value, gymnasium.Env):
            location, name = _locate_definition(value), value.__name__
            if location and location.filename == file_name:
                message = f'It is not registered. Add gymnasium.register("{name}-v0", {name}).'
                raise _create_error(name, location, message)


def add_error_location[Adapter: _Adapter, **Parameters, Result](
    method: Callable[Concatenate[Adapter, Parameters], Result],
) -> Callable[Concatenate[Adapter, Parameters], Result]:
    """Decorate an adapter's `reset` or `step` so that it raises through `raise_at_user_line`."""

    @wraps(method)
    def call_method(
        self: Adapter, /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        try:
            return method(self, *args, **kwargs)
        except Exception as error:
            raise_at_user_line(self.gym_env, method.__name__, error)
            raise

    return call_method


def raise_at_user_line(environment: AnyEnv, method_name: str, error: Exception) -> None:
    """Raise CodeError if `error` came from the way that `environment` defines `method_name`.

    Return if the environment is Gymnasium's own, or if its code is in the traceback of `error`.
    """
    layers = [layer for layer in _iterate_layers(environment) if not _is_library_code(type(layer))]
    if not layers or isinstance(error, CodeError | MemoryError) or _has_user_frame(error):
        return
    contract = _CONTRACTS[method_name]
    methods = (getattr(layer, method_name) for layer in layers)
    method = next((method for method in methods if not _is_library_code(method)), None)
    if method is None:
        env_class = type(layers[-1])
        is_missing = isinstance(error, NotImplementedError)
        message = f"It must define {contract.signature}." if is_missing else _describe_error(error)
        raise _create_error(env_class.__name__, _locate_definition(env_class), message) from error
    location, message = _locate_definition(method), _describe_error(error)
    if not isinstance(error, LabError) and _get_binding_error(
        method, contract.args, contract.kwargs
    ):
        message = f"Its signature must be {contract.signature}."
    elif contract.results:
        location = location and _locate_invalid_return(location, len(contract.results))
        if not isinstance(error, LabError) and "unpack" in str(error):
            message = f"It must return {', '.join(contract.results)}. {message}"
    raise _create_error(method_name, location, message) from error


def _load_entry_point(spec: EnvSpec) -> Callable[..., Any]:
    entry_point: object = spec.entry_point
    if callable(entry_point):
        return entry_point
    location = _locate_registration(spec.id)
    hint = "Pass the class itself, as in gymnasium.register(id, entry_point=MyEnv)."
    if not isinstance(entry_point, str):
        description = (
            "missing" if entry_point is None else f"a {type(entry_point).__name__} instance"
        )
        raise _create_error(
            f"Registering {spec.id}", location, f"entry_point is {description}. {hint}"
        )
    module_name, _, attribute = entry_point.partition(":")
    try:
        return load_env_creator(entry_point)
    except (ImportError, AttributeError, ValueError) as error:
        is_unresolved = not attribute or getattr(error, "name", None) == attribute
        # Outside a plugin, a missing module means that the task's package is not installed.
        if not (is_unresolved or (location and module_name not in sys.modules)):
            raise
        message = f"entry_point {entry_point!r:.80} cannot be imported: {error}. {hint}"
        raise _create_error(f"Registering {spec.id}", location, message) from error


def _require_arguments(creator: Callable[..., Any], kwargs: dict[str, Any]) -> None:
    if not (binding_error := _get_binding_error(creator, (), kwargs)):
        return
    if "render_mode" in binding_error:
        binding_error += ". An environment with render_modes must take render_mode=None"
    constructor = vars(creator).get("__init__", creator) if isinstance(creator, type) else creator
    name = getattr(constructor, "__qualname__", "entry_point")
    message = f"It is called with the arguments {kwargs!r:.100}: {binding_error}."
    raise _create_error(name, _locate_definition(constructor), message)


def _get_binding_error(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> str:
    """Return why `function` rejects these arguments, or "" if it accepts them."""
    try:
        inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    except ValueError:  # An extension type may have no signature.
        pass
    return ""


def _iterate_layers(environment: AnyEnv) -> Iterator[AnyEnv]:
    yield environment
    while isinstance(environment, gymnasium.Wrapper):
        yield (environment := environment.env)


def _is_library_code(definition: object) -> bool:
    return str(getattr(definition, "__module__", "")).startswith(_LIBRARY_MODULES)


def _has_user_frame(error: Exception) -> bool:
    """Return whether `error` passed through any code but the adapter's and its libraries'."""
    module_names = (
        frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)
    )
    return not all(module_name.startswith(_LIBRARY_MODULES) for module_name in module_names)


def _locate_definition(definition: object) -> _Location | None:
    if _is_library_code(definition):
        return None
    if code := getattr(definition, "__code__", None):
        return _Location(code.co_filename, code.co_firstlineno)
    module = sys.modules.get(getattr(definition, "__module__", ""))
    filename, line = getattr(module, "__file__", None), getattr(definition, "__firstlineno__", None)
    return _Location(filename, line) if filename and line else None


def _locate_invalid_return(location: _Location, result_count: int) -> _Location:
    """Return the first `return` of a tuple of another length in `location`, or else `location`."""
    for node in ast.walk(parse_source("".join(linecache.getlines(location.filename)))):
        if isinstance(node, ast.FunctionDef) and node.lineno == location.line:
            for statement in ast.walk(node):
                match statement:
                    case ast.Return(value=ast.Tuple(elts=values)) if len(values) != result_count:
                        return location._replace(line=statement.lineno)
    return location


def _locate_registration(env_id: str) -> _Location | None:
    for plugin_code in plugins.get_active_code():
        for line, registered_id in find_registrations(plugin_code["text"]):
            if registered_id in (env_id, None):
                return _Location(plugin_code["name"], line)
    return None


def _describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, LabError) else f"{type(error).__name__}: {error!s:.500}"


def _create_error(subject: str, location: _Location | None, message: str) -> CodeError:
    if not location:
        return CodeError(f"{subject} failed. {message}")
    source_line = linecache.getline(*location).strip()
    location_text = f"{Path(location.filename).name}, line {location.line} ({source_line:.100})"
    error = CodeError(f"{subject} failed in {location_text}. {message}")
    error.line = location.line
    return error
