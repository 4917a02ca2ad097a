"""Loads user code: plugins, and the hooks that a plugin or a Python call supplies.

Code runs only when its user names it. A stored file records only a name and a hash, which tell the
user what to import.
"""

import hashlib
import inspect
import linecache
import sys
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module, invalidate_caches
from importlib.util import cache_from_source, decode_source, find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Final, NamedTuple, NotRequired, TypedDict

from lab.code_identity.hashing import Digest, hash_object, hash_text, is_user_code
from lab.code_identity.imports import SourceFile, find_user_files, list_imports
from lab.code_identity.plugin_source import find_misspelt_hook, may_register
from lab.errors import LabError

HOOK_NAMES: Final = ("reward", "observe", "policy_loss")
MAX_PLUGIN_BYTES: Final = 1 << 20
UNVERIFIED: Final = "unverified-"
"""The prefix of an identity that equals no other, for code that cannot be hashed completely."""

_USABLE_NAMES = (*HOOK_NAMES, "policy")
_NO_DIGEST = Digest("", is_complete=False)

Function = Callable[..., Any]


class CodeError(LabError):
    """The user's code failed."""

    line: int | None = None


class MissingCode(LabError):
    """A file was created with user code that is not loaded."""


class CodeRecord(TypedDict):
    """A run's record of a plugin, or of a function that was passed as a hook."""

    name: str
    hash: str
    """The hash of its source text only."""
    identity: NotRequired[str]
    """A hash that also covers the values that it refers to and the user's files that it imports."""
    is_public: NotRequired[bool]
    """Whether `text` may leave the run directory."""
    text: str
    """The source, for display only. It is never executed."""
    hooks: list[str]
    is_plugin: bool


@dataclass(frozen=True)
class Plugin:
    """A reference to a plugin, which can be sent to another process or machine."""

    name: str
    """A file name, such as mine.py, or the name of an installed module."""
    text: str | None = None
    directory: str = ""
    """The directory to search for its imports. It is empty for code written in the page."""
    identity: str = ""
    """If set, it replaces the computed identity, as another machine has other import paths."""


@dataclass(frozen=True)
class Hook:
    function: Function
    code: CodeRecord = field(hash=False)
    digest: Digest = _NO_DIGEST
    """For `observe`, the digest of the function without the variables that it modifies."""


class _LoadedPlugin(NamedTuple):
    module: ModuleType
    code: CodeRecord
    hooks: dict[str, Hook]
    files: dict[str, SourceFile]
    """The user's files that it imports, by module name."""


_loaded_plugins: dict[Plugin, _LoadedPlugin] = {}
_active_plugins: list[Plugin] = []
_function_hooks: dict[str, Hook] = {}
_user_files: set[str] = set()
_imported_files: dict[str, SourceFile] = {}
"""Each module that a plugin imports, as it was when Python loaded it."""
_plugin_directories: set[str] = set()
"""The directories that this module has added to `sys.path`."""
_registering_plugins: set[tuple[str, str]] = set()
"""The name and directory of each plugin whose import has changed Gymnasium's registry."""
load_count = 0
"""The number of plugin executions, any of which may have registered a task again."""


def find_plugin(name: str) -> Plugin:
    """Return the plugin for a file path or a module name, without running it.

    Raises:
        LabError: The file is missing, too large or not UTF-8.
    """
    path = Path(name if name.endswith(".py") or Path(name).is_file() else f"{name}.py")
    if not path.is_file():
        if name.endswith(".py") or not all(map(str.isidentifier, name.split("."))):
            raise LabError(f"There is no plugin file at {name}.")
        return Plugin(name, None, str(Path.cwd()))
    if path.stat().st_size > MAX_PLUGIN_BYTES:
        raise LabError(f"{path} is larger than the limit of {MAX_PLUGIN_BYTES >> 20} MB.")
    try:
        return Plugin(path.name, decode_source(path.read_bytes()), str(path.resolve().parent))
    except SyntaxError, UnicodeDecodeError:
        raise LabError(f"{path} is not Python in UTF-8. Save it as UTF-8.") from None


def load_source(name: str, text: str) -> Plugin:
    """Execute `text` as the plugin `name`, even if it ran before. `use_plugins` activates it."""
    plugin = Plugin(name, text)
    _loaded_plugins.pop(plugin, None)
    _load_plugin(plugin)
    return plugin


def require_usable(plugin: Plugin) -> None:
    """Raise CodeError if `plugin` offers nothing to the lab, or misspells the name of a hook."""
    _load_plugin(plugin)
    module, _, hooks, files = _loaded_plugins[plugin]
    source = _get_source(plugin, module)
    is_usable = (
        bool(hooks)
        or (plugin.name, plugin.directory) in _registering_plugins
        or not (is_user_code(module) or plugin.name in sys.stdlib_module_names)
        or may_register(source)
        or any(may_register(file.content) for file in files.values())
    )
    missing_hooks = [name for name in _USABLE_NAMES if name not in hooks]
    misspelling = find_misspelt_hook(source, missing_hooks, 0.8 if is_usable else 0.5)
    if misspelling:
        error = CodeError(
            f"{plugin.name} defines {misspelling.function_name}, which is not a hook and is never "
            f"called. Did you mean {misspelling.hook_name}? If not, start its name with _."
        )
        error.line = misspelling.line
        raise error
    if not is_usable:
        raise CodeError(
            f"{plugin.name} defines nothing that the lab can use. Define a top-level function "
            f"({', '.join(_USABLE_NAMES)}), or register a task, a game or a learner."
        )


def pin_identities() -> tuple[Plugin, ...]:
    """Return the current plugins for another machine, with the identities that they have here."""
    return tuple(
        replace(plugin, identity=_loaded_plugins[plugin].code["identity"])
        for plugin in _active_plugins
    )


def get_identity(digest: Digest) -> str:
    """Return the hash of a complete digest, or else a unique identity."""
    return digest.hash if digest.is_complete else UNVERIFIED + uuid.uuid4().hex[:12]


def describe_change(name: str, recorded: str, current: str) -> list[str]:
    """Return a warning if two identities or hashes of the code `name` are known to differ."""
    if recorded == current or UNVERIFIED in recorded + current:
        return []
    return [f"{name} has changed, from {recorded} to {current}."]


def get_active_plugins() -> tuple[Plugin, ...]:
    """Return the plugins of the innermost `use_plugins` context."""
    return tuple(_active_plugins)


@contextmanager
def use_plugins(plugins: Iterable[Plugin], **functions: Function | None) -> Iterator[None]:
    """Activate exactly `plugins`, and each of `functions` as the hook of its keyword's name."""
    plugins = list(dict.fromkeys(plugins))
    previous_state = get_active_plugins(), dict(_function_hooks)
    for plugin in plugins:
        _load_plugin(plugin)
    hooks = {
        name: _make_hook(name, function)
        for name, function in functions.items()
        if function is not None
    }
    _activate_plugins(plugins, hooks)
    try:
        yield
    finally:
        _activate_plugins(*previous_state)


def find_hook(name: str, recorded_name: str = "") -> Hook | None:
    """Return the active hook `name`, or None. A passed function takes precedence over plugins.

    If `recorded_name` is given, only the plugin of that name is searched.

    Raises:
        LabError: Several plugins define the hook.
    """
    if name in _function_hooks:
        return _function_hooks[name]
    matching_hooks = [
        loaded_plugin.hooks[name]
        for loaded_plugin in map(_loaded_plugins.__getitem__, _active_plugins)
        if recorded_name in ("", loaded_plugin.code["name"]) and name in loaded_plugin.hooks
    ]
    if len(matching_hooks) > 1:
        plugin_names = " and ".join(hook.code["name"] for hook in matching_hooks)
        raise LabError(f"{plugin_names} each define {name}. Import one of them.")
    return matching_hooks[0] if matching_hooks else None


def get_active_code() -> list[CodeRecord]:
    """Return the records of the active plugins and of the functions passed as hooks."""
    return [
        *(_loaded_plugins[plugin].code for plugin in _active_plugins),
        *(hook.code for hook in _function_hooks.values()),
    ]


def format_import_hint(name: str) -> str:
    """Return a sentence that says how to supply the code that was recorded as `name`."""
    hook_name, is_function, _ = name.partition("=")
    if is_function:
        return f"Pass that function to lab.api again, as {hook_name:.20}=."
    return f"Load that code with skyline --import {name:.80} ..., or with imports= in Python."


def make_code_error(description: str, error: Exception) -> LabError:
    """Wrap `error` from user code in a CodeError that names the user's file and line."""
    frames = extract_user_frames(error)
    if isinstance(error, SyntaxError) and error.filename in _user_files:
        frames = [traceback.FrameSummary(error.filename or "", error.lineno, "", line=error.text)]
    location = ""
    if frames:
        frame = frames[-1]
        location = f" in {Path(frame.filename).name}, line {frame.lineno} ({frame.line or '':.100})"
    message = error.msg if isinstance(error, SyntaxError) else error
    code_error = CodeError(
        f"{description} failed{location}. {type(error).__name__}: {message!s:.500}"
    )
    code_error.line = frames[-1].lineno if frames else None
    return code_error


def extract_user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames of the traceback of `error` that are in user code."""
    cause = error.__cause__ if isinstance(error, CodeError) and error.__cause__ else error
    return [
        frame
        for frame in traceback.extract_tb(cause.__traceback__)
        if frame.filename in _user_files
    ]


def describe_function(name: str, function: Function) -> CodeRecord:
    """Return the record of `function`, passed as the hook `name`.

    It omits `identity`, which can be slow to compute.
    """
    unwrapped = inspect.unwrap(getattr(function, "func", function))
    unwrapped = unwrapped if inspect.isroutine(unwrapped) else type(unwrapped)
    try:
        source_text = inspect.getsource(unwrapped)
    except OSError, TypeError:
        source_text = ""
    code_object = getattr(unwrapped, "__code__", None) or getattr(
        unwrapped.__call__, "__code__", None
    )
    if code_object:
        _user_files.add(code_object.co_filename)
    # Two functions from one factory have the same source, and differ only in their bound values.
    bound_values = [cell.cell_contents for cell in getattr(unwrapped, "__closure__", None) or ()]
    bound_values += [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    bound_values += [
        *(getattr(unwrapped, "__defaults__", None) or ()),
        *getattr(code_object, "co_consts", ()),
    ]
    scalars = [value for value in bound_values if isinstance(value, int | float | str)]
    content = f"{source_text or getattr(code_object, 'co_code', b'')!r}{scalars}"
    name, hooks = f"{name}={unwrapped.__name__}", [name]
    return CodeRecord(
        name=name, hash=_hash_text(content), text=source_text, hooks=hooks, is_plugin=False
    )


def _make_hook(name: str, function: object) -> Hook:
    if not callable(function):
        raise LabError(f"{name} must be a function, not {function!r:.60}.")
    code = describe_function(name, function)
    code["identity"] = get_identity(hash_object(function))
    return _create_hook(name, function, code, "")


def _create_hook(name: str, function: Function, code: CodeRecord, directory: str) -> Hook:
    if name != "observe":
        return Hook(function, code)
    return Hook(function, code, hash_object(function, ignore_state=True, root_directory=directory))


def _activate_plugins(plugins: Iterable[Plugin], hooks: Mapping[str, Hook]) -> None:
    _active_plugins[:] = plugins
    _function_hooks.clear()
    _function_hooks.update(hooks)


def _get_module_function(module: ModuleType, name: str) -> Function | None:
    function = vars(module).get(name)
    return function if callable(function) and not isinstance(function, type) else None


def _load_plugin(plugin: Plugin) -> None:
    """Execute `plugin`, unless it is loaded and the files that it imports are unchanged."""
    from lab.global_rng import seed_import  # It imports numpy, which Play does not load.

    global load_count
    _add_import_directory(plugin.directory)
    imported_files = _find_imported_files(plugin)
    _unload_changed_modules(imported_files)
    loaded_plugin = _loaded_plugins.get(plugin)
    if (
        loaded_plugin
        and sys.modules.get(loaded_plugin.module.__name__) is loaded_plugin.module
        and loaded_plugin.files == imported_files
    ):
        return
    load_count += 1
    previous_tasks = _list_registered_tasks()
    try:
        with seed_import():
            module = (
                _import_installed_module(plugin.name)
                if plugin.text is None
                else _execute_source(plugin, plugin.text)
            )
    except LabError:
        raise
    except Exception as error:
        raise make_code_error(f"Importing {plugin.name}", error) from error
    if any(previous_tasks.get(name) is not spec for name, spec in _list_registered_tasks().items()):
        _registering_plugins.add((plugin.name, plugin.directory))
    imported_files = _find_imported_files(plugin)  # The plugin may have extended sys.path.
    _imported_files.update(imported_files)
    _loaded_plugins[plugin] = _describe_plugin(plugin, module, imported_files)


def _describe_plugin(
    plugin: Plugin, module: ModuleType, files: dict[str, SourceFile]
) -> _LoadedPlugin:
    """Identify a plugin directly after its import, before any call has changed its state."""
    functions = {
        name: function for name in _USABLE_NAMES if (function := _get_module_function(module, name))
    }
    source_hash = _hash_text(_get_source(plugin, module))
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]
    # The files determine the code. The values can also come from data files and the environment.
    values_digest = hash_object(
        ([functions.get(name) for name in HOOK_NAMES], classes),
        bytecode="none",
        root_directory=plugin.directory,
    )
    file_hashes = sorted(file.hash for file in files.values())
    code_record = CodeRecord(
        name=plugin.name,
        hash=source_hash,
        identity=plugin.identity or hash_text(source_hash, file_hashes, values_digest.hash),
        is_public=not plugin.directory,
        text=plugin.text or "",
        hooks=[name for name in HOOK_NAMES if name in functions],
        is_plugin=True,
    )
    hooks = {
        name: _create_hook(name, function, code_record, plugin.directory)
        for name, function in functions.items()
    }
    return _LoadedPlugin(module, code_record, hooks, files)


def _get_source(plugin: Plugin, module: ModuleType) -> str:
    if plugin.text is not None:
        return plugin.text
    path = getattr(module, "__file__", None) or ""
    linecache.checkcache(path)
    return "".join(linecache.getlines(path))


def _list_registered_tasks() -> dict[str, Any]:
    """Return Gymnasium's registry without the tasks that Gymnasium itself defines."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    return {
        name: spec
        for name, spec in registry.items()
        if not str(getattr(spec.entry_point, "__module__", spec.entry_point)).startswith(
            "gymnasium."
        )
    }


def _add_import_directory(directory: str) -> None:
    """Put `directory` after Python's own entries in `sys.path`, and before other plugins'."""
    if not directory or (directory in sys.path and directory not in _plugin_directories):
        return
    _plugin_directories.add(directory)
    search_paths = [entry for entry in sys.path if entry != directory]
    plugin_indices = (
        index for index, entry in enumerate(search_paths) if entry in _plugin_directories
    )
    search_paths.insert(next(plugin_indices, len(search_paths)), directory)
    sys.path[:] = search_paths


def _find_imported_files(plugin: Plugin) -> dict[str, SourceFile]:
    if not plugin.directory:
        return {}
    invalidate_caches()
    return find_user_files([plugin.name] if plugin.text is None else list_imports(plugin.text))


def _unload_changed_modules(files: Mapping[str, SourceFile]) -> None:
    """If one of `files` is not what Python loaded, unload all, because they import each other."""
    if all(_imported_files.get(name, file) == file for name, file in files.items()):
        return
    for name, file in files.items():
        sys.modules.pop(name, None)
        # Python would reuse the cached bytecode after an edit of equal size in the same second.
        with suppress(OSError):
            Path(cache_from_source(file.path)).unlink()
    _imported_files.update(files)


def _execute_source(plugin: Plugin, source_text: str) -> ModuleType:
    name, path = plugin.name, str(Path(plugin.directory, plugin.name))
    stem = Path(name).stem
    existing_module = sys.modules.get(stem)
    is_name_available = (
        existing_module is None
        or Path(getattr(existing_module, "__file__", None) or "").name == name
    )
    # A plugin called random.py must not shadow the standard library's module.
    module = ModuleType(
        stem if is_name_available and stem not in sys.stdlib_module_names else f"{stem}_plugin"
    )
    module.__file__ = path
    _user_files.add(path)
    linecache.cache[path] = (len(source_text), None, source_text.splitlines(keepends=True), path)
    sys.modules[module.__name__] = module
    exec(compile(source_text, path, "exec"), vars(module))
    return module


def _import_installed_module(module_name: str) -> ModuleType:
    from importlib.metadata import entry_points

    package = module_name.partition(".")[0]
    if not find_spec(package):
        raise LabError(f"There is no plugin file or installed module called {module_name}.")
    module = import_module(module_name)
    _user_files.add(getattr(module, "__file__", None) or "")
    # Some packages, such as MinAtar, leave it to their caller to register their tasks.
    for entry_point in entry_points(group="gymnasium.envs"):
        if entry_point.module.partition(".")[0] == package and callable(
            register := entry_point.load()
        ):
            register()
    return module


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
