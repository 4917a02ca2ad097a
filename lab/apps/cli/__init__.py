"""The `skyline` command. Each subcommand is a module that is imported only when it runs."""

import difflib
import os
import re
import sys
from contextlib import ExitStack
from importlib import import_module
from io import TextIOWrapper

from lab import __version__, plugins
from lab.apps.cli.output import MACHINE_FORMAT_FLAGS, reserve_stdout
from lab.errors import LabError

COMMANDS = {
    "serve": "Start the lab's web page on this computer.",
    "train": "Train a model, or resume a run.",
    "teach": "Train a policy by imitation: a teacher corrects each of its failures.",
    "eval": "Evaluate a model on unseen levels, or rank several models.",
    "sweep": "Train every combination of settings, with several seeds each.",
    "tune": "Search ranges of settings for the best validation score.",
    "report": "Compare runs and models in an HTML page, CSV files and figures.",
    "verify": "Check every number in a report by evaluating its models again.",
    "protocol": "Run the founding experiment: PPO with and without behaviour cloning.",
    "levels": "Generate, convert, draw and solve levels.",
    "library": "Add files to the library, or list its contents.",
    "replay": "Verify a demo (a recorded episode) by replaying it.",
    "record": "Record demos of a model's play.",
    "dataset": "Write a model's episodes, or demos, as a Minari dataset.",
    "render": "Render a demo or a model's episode as a GIF.",
    "export": "Export the lab as a static web site.",
    "onnx": "Convert an actor (a trained policy network) to ONNX.",
}
EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv`, and return its exit status."""
    imports, tokens = _extract_imports(sys.argv[1:] if arguments is None else arguments)
    command_name, *command_arguments = tokens or ["--help"]
    if command_name == "--version":
        print(__version__)
        return 0
    if command_name not in COMMANDS:
        return _print_usage(command_name)
    if isinstance(sys.stdout, TextIOWrapper):  # The terminal may be unable to encode a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")  # Set before numpy loads Accelerate.
    try:
        with ExitStack() as stack:
            flags = set(command_arguments)
            if imports and MACHINE_FORMAT_FLAGS & flags and not {"-h", "--help"} & flags:
                stack.enter_context(reserve_stdout(owns_process=arguments is None))
            stack.enter_context(plugins.use_plugins(map(plugins.find_plugin, imports)))
            for plugin in plugins.get_active_plugins():
                plugins.require_usable(plugin)
            exit_status = int(
                import_module(f"{__name__}.{command_name}").main(command_arguments) or 0
            )
        sys.stdout.flush()
        return exit_status
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Python's flush at exit must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except MemoryError:
        message = "Out of memory. Reduce the network size, the batch size or the environments."
    except LabError as error:
        message = str(error)
    except FileExistsError as error:
        message = f"{error.filename} already exists. Move it, or choose another output path."
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    print(f"skyline {command_name}: {sanitise_text(message)}", file=sys.stderr)
    return 1


def sanitise_text(text: str) -> str:
    """Replace control characters, so that text from a file cannot control the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", "?", text)


def _extract_imports(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the values of all `--import` flags, wherever they are, and the other arguments."""
    imports, other_arguments, tokens = [], [], iter(arguments)
    for token in tokens:
        flag, separator, value = token.partition("=")
        if flag == "--import":
            imports.append(value if separator else next(tokens, ""))
        else:
            other_arguments.append(token)
    return imports, other_arguments


def _print_usage(command: str) -> int:
    is_help = command in ("-h", "--help")
    hint = "".join(
        f" Did you mean {name}?" for name in difflib.get_close_matches(command, COMMANDS, 1)
    )
    lines = [] if is_help else [f"skyline has no command {command!r}.{hint}", ""]
    lines += ["usage: skyline [--import PLUGIN] COMMAND [--help]", ""]
    lines += [f"  {name:<9}{summary}" for name, summary in COMMANDS.items()]
    lines += ["", "A plugin is a Python file or a module with your own task, learner or hooks."]
    print("\n".join(lines), file=sys.stdout if is_help else sys.stderr)
    return 0 if is_help else 2
