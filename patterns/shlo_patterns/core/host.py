"""Finds the copy of the MLIR bindings that owns an IR object.

jaxlib, torch-mlir and IREE each ship their own, and objects do not cross between them. So no
pattern imports `ir`, and the type aliases below are `Any`: they only document signatures.
"""

import functools
import importlib
from dataclasses import dataclass
from typing import Any, TypeAlias

from shlo_patterns.core.errors import UsageError

Attribute: TypeAlias = Any
Block: TypeAlias = Any
Context: TypeAlias = Any
Location: TypeAlias = Any
Module: TypeAlias = Any
Operation: TypeAlias = Any
Type: TypeAlias = Any
Value: TypeAlias = Any


@dataclass(frozen=True)
class Host:
    """One copy of the bindings, named by its import root."""

    root: str
    ir: Any
    passmanager: Any
    rewrite: Any


@functools.cache
def host_named(root: str) -> Host:
    return Host(
        root,
        ir=importlib.import_module(f"{root}.ir"),
        passmanager=importlib.import_module(f"{root}.passmanager"),
        rewrite=importlib.import_module(f"{root}._mlir_libs._mlir").rewrite,
    )


def host_of(owned: object) -> Host:
    """The host of an op, module, value, type, attribute, location, context or pass manager."""
    class_: type = type(owned)
    return _host_of_class(class_)


@functools.cache
def _host_of_class(class_: type) -> Host:
    # A generated op class lives in `dialects`, so look for the native class that it extends.
    for base in class_.__mro__:
        root, native, _ = base.__module__.partition("._mlir_libs")
        if native:
            return host_named(root)
    raise UsageError(f"expected an object of the MLIR bindings, got {class_.__name__}")
