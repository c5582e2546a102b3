"""Reads the elements of any constant, and builds it again in another type."""

import re

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_array, dense_attribute, inline_resources
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation, Type, Value
from shlo_patterns.core.types import Array, dtype_named, element_type


def elements_of(constant: Operation) -> Array:
    """The elements in row-major order, or the one that a splat repeats."""
    dtype = element_type(constant.result)
    if (array := constant_array(constant.result)) is not None:
        return array.reshape(-1) if any(array.strides) else array.flat[:1]
    # The bindings give resources, and types that NumPy lacks, only to the printer. It writes long ones in hex.
    copy = constant.clone(ip=False).operation
    inline_resources(copy)
    if dtype.is_complex or not (found := re.match(r'dense<(?:"0x(\w*)"|([^>]*))>', str(copy.attributes["value"]))):
        raise Decline("its elements cannot be read")
    if found[1] is not None:
        return np.frombuffer(bytes.fromhex(found[1]), dtype.numpy)
    words, bits = re.findall(r"[^][,\s]+", found[2]), f"u{dtype.numpy.itemsize}"
    if not dtype.is_float:
        return np.array([word == "true" if dtype.is_bool else int(word) for word in words]).astype(dtype.numpy)
    numbers = [np.array(int(word, 16), bits).view(dtype.numpy) if "x" in word else float(word) for word in words]
    return np.array(numbers, dtype.numpy)


def constant_of(b: Builder, elements: Array, type_: Type) -> Value:
    """A constant of `elements`, converted as NumPy converts them."""
    with np.errstate(over="ignore", invalid="ignore"):
        converted = elements.astype(dtype_named(str(type_.element_type)).numpy)
    return b.create("stablehlo.constant", [], [type_], {"value": dense_attribute(converted, type_)}).result
