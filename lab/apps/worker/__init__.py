"""The Python entry point for the page's JavaScript. This module imports without numpy."""

from collections.abc import Sequence
from importlib import import_module

from lab.errors import LabError

# Each service is a class in the module of its name. The page can call its public methods, and
# tools/messages.py generates the page's types from their annotations.
SERVICES = {
    "about": "About",
    "choices": "Choices",
    "code": "UserCode",
    "code_checks": "CodeChecks",
    "compare": "Compare",
    "editor": "Editor",
    "evaluation": "EvaluationJobs",
    "files": "Files",
    "inspection": "Inspection",
    "library": "BrowserLibrary",
    "play": "Play",
    "replays": "Replays",
    "showcase": "Showcase",
    "takeovers": "Takeovers",
    "teaching": "Teaching",
    "training": "Training",
}


def load_service_class(name: str) -> type:
    service_class: type = getattr(import_module(f"{__name__}.{name}"), SERVICES[name])
    return service_class


class Session:
    """Dispatches calls to services. Each is imported at its first call, to keep startup fast."""

    def __init__(self) -> None:
        self._services: dict[str, object] = {}

    def call(self, name: str, args: Sequence[object] = ()) -> object:
        """Call `name`, which has the form "service.method". A None argument takes its default."""
        service_name, _, method_name = name.partition(".")
        if service_name in SERVICES and not method_name.startswith("_"):
            function = getattr(self._get_service(service_name), method_name, None)
            if callable(function):
                defaults = function.__defaults__ or ()
                first_default_index = function.__code__.co_argcount - 1 - len(defaults)
                defaults_by_index = dict(enumerate(defaults, first_default_index))
                arguments = [
                    defaults_by_index.get(i) if arg is None else arg for i, arg in enumerate(args)
                ]
                return function(*arguments)
        raise LabError(f"The lab has no call named {name!r}.")

    def _get_service(self, name: str) -> object:
        if name not in self._services:
            self._services[name] = load_service_class(name)()
        return self._services[name]
