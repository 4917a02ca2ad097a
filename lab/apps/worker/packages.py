"""Detects imports of the packages that the page fetches on demand."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Final

# Each package imports these modules, which the pruned runtime lacks and the page never uses.
_STUB_MODULES: Final[dict[str, dict[str, tuple[str, ...]]]] = {
    "gymnasium": {
        "multiprocessing.connection": ("Connection",),
        "multiprocessing.sharedctypes": ("SynchronizedArray",),
        "multiprocessing.synchronize": ("Semaphore",),
    },
    "autograd": {"autograd.numpy.fft": ()},
}
ON_DEMAND_PACKAGES: Final = tuple(_STUB_MODULES)


class PackageNeeded(BaseException):
    """Tells the page to fetch a package and retry. `except Exception` must not catch it."""


class _MissingPackageFinder:
    def find_spec(self, name: str, *_: object) -> None:
        if name not in _STUB_MODULES:
            return
        # Install the stubs before the fetch: a call without this finder may import the package
        # before the page retries, and a failed import would leave it partially initialised.
        for module_name, class_names in _STUB_MODULES[name].items():
            stub = sys.modules.setdefault(module_name, ModuleType(module_name))
            vars(stub).update({class_name: type(class_name, (), {}) for class_name in class_names})
        if not PathFinder.find_spec(name):
            raise PackageNeeded(name)


@contextmanager
def intercept_missing_packages() -> Iterator[None]:
    """Raise PackageNeeded when an on-demand package is looked up and is not installed."""
    sys.meta_path.insert(0, finder := _MissingPackageFinder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
