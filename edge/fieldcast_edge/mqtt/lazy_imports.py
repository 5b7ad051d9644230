"""Defers modules that a library imports eagerly but the gateway never makes it use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class _UnloadedError(Exception):
    """Never raised. Stands for the exception classes of a module that is not loaded."""


class _LazyModule(ModuleType):
    """A proxy that imports the real module on first attribute access.

    Naming one of its exception classes in an `except` clause does not count as an access.
    """

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # the import system inspects these
            raise AttributeError(attribute)
        if attribute.endswith("Error") and sys.modules.get(self.__name__, self) is self:
            return _UnloadedError
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), attribute)


@contextmanager
def lazy_imports(*module_names: str) -> Iterator[None]:
    """Make `import` statements inside the block bind lazy proxies for `module_names`.

    Modules that are already loaded are unaffected. importlib's LazyLoader is no substitute,
    because the library's own `import` statement triggers the load.
    """
    proxies = {name: _LazyModule(name) for name in module_names if name not in sys.modules}
    for name, proxy in proxies.items():
        sys.modules[name] = proxy
        package, _, submodule = name.rpartition(".")
        if package:
            setattr(import_module(package), submodule, proxy)
    try:
        yield
    finally:
        for name, proxy in proxies.items():
            if sys.modules.get(name) is proxy:
                del sys.modules[name]
