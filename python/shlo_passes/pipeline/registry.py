"""Finds passes by name: ours, those of installed packages, and those of `--load`ed files.

All of them register by being imported, and none is imported until it is asked for.
"""

import dataclasses
import functools
import importlib
import importlib.machinery
import importlib.util
import re
import sys
import warnings
from collections.abc import Callable
from typing import TypeVar, dataclass_transform

from shlo_passes.pipeline.base import Pass
from shlo_patterns.core.errors import Error, InputError, UsageError

ENTRY_POINT_GROUP = "shlo_passes.passes"
BUILT_IN = (
    "decompose-fmod",
    "legalize",
    "lower-gather",
    "lower-index-put",
    "lower-scatter",
    "raise-scan",
    "torch-to-stablehlo",
)
"""Each is declared in the module of `passes` that has its name."""

PassClass = TypeVar("PassClass", bound=type[Pass])
_passes: dict[str, type[Pass]] = {}


@dataclass_transform(frozen_default=True)
def register(name: str) -> Callable[[PassClass], PassClass]:
    """Makes a `Pass` subclass a frozen dataclass of its options, and the pass called `name`."""
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9-]*", name)):
        raise UsageError(f"register takes a pass name of lower-case letters, digits and hyphens, not {name!r}")

    def decorate(pass_class: PassClass) -> PassClass:
        if not issubclass(pass_class, Pass):
            raise UsageError(f"{pass_class.__name__} must be a subclass of Pass")
        # A module that is run again, as in a notebook, may replace its own passes.
        owner = _module_of(name) if name in BUILT_IN else _passes.get(name, pass_class).__module__
        if owner != pass_class.__module__:
            raise UsageError(f"there is a pass called {name!r} already")
        pass_class.name = name
        _passes[name] = dataclasses.dataclass(frozen=True)(pass_class)
        return pass_class

    return decorate


def find_pass(name: str) -> type[Pass] | None:
    if name in BUILT_IN:
        importlib.import_module(_module_of(name))
    elif name not in _passes:
        _load_entry_points()
    return _passes.get(name)


def all_passes() -> list[type[Pass]]:
    for name in BUILT_IN:
        find_pass(name)
    _load_entry_points()
    return [_passes[name] for name in sorted(_passes)]


def load_file(file: str) -> None:
    """Runs a Python file, so that it registers its passes."""
    loader = importlib.machinery.SourceFileLoader(f"shlo_passes_plugin:{file}", file)
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    # Dataclasses look their module up by name.
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    try:
        exec(loader.source_to_code(loader.get_data(file), file), module.__dict__)
    except Exception as error:
        reason = error if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        raise InputError(f"{file}: error: cannot load it: {reason}") from error


def _module_of(name: str) -> str:
    return f"shlo_passes.passes.{name.replace('-', '_')}"


@functools.cache
def _load_entry_points() -> None:
    import importlib.metadata  # Slow to import, and not needed for the built-in passes.

    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry_point.load()
        except Exception as error:
            warnings.warn(f"cannot load the passes of {entry_point.value}: {error!r}", stacklevel=2)
