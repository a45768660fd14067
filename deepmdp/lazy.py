"""Imports put off until first use, so that commands which need no torch start without it."""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any


def exports(modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, given the module that defines each of its public names."""

    def load(name: str) -> Any:
        if name not in modules:
            raise AttributeError(name)
        return pkgutil.resolve_name(f"{modules[name]}:{name}")

    return load
