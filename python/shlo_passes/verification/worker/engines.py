"""Runs a prepared function, on the reference interpreter or on XLA CPU."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from shlo_passes.backends.xla import Xla
from shlo_passes.toolchain.bindings import default_bindings
from shlo_passes.verification.program import Program, parameters_of
from shlo_patterns.core.constants import dense_attribute
from shlo_patterns.core.host import Attribute, Module, Operation
from shlo_patterns.core.types import Array, dtype_named, element_type
from shlo_patterns.core.walking import body_of, walk

Runner: TypeAlias = Callable[[Sequence[Array]], list[Array]]


def on_interpreter(module: Module, function: Operation) -> Runner:
    types = [argument.type for argument in body_of(function).arguments]

    def run(inputs: Sequence[Array]) -> list[Array]:
        attributes = [dense_attribute(array, type_) for array, type_ in zip(inputs, types, strict=True)]
        return [_array_of(result) for result in default_bindings().stablehlo.eval_module(module, attributes)]

    return run


def _array_of(attribute: Attribute) -> Array:
    if 0 in attribute.type.shape:
        return np.zeros(attribute.type.shape, dtype_named(str(attribute.type.element_type)).numpy)
    if attribute.is_splat and str(attribute.type.element_type) == "i1":  # Bindings of 2025 read past a splat's byte.
        return np.full(attribute.type.shape, bool(attribute.get_splat_value().value))
    return np.array(attribute)


def on_xla(module: Module, function: Operation, program: Program) -> Runner:
    # The simplifier regroups constants, and a fused product and sum round once.
    disabled = "algsimp,fusion" if not program.may_fuse and _multiplies_floats(function) else "algsimp"
    xla = Xla(
        flags={
            "xla_disable_hlo_passes": "" if program.may_simplify else disabled,
            "xla_allow_excess_precision": False,
            "xla_cpu_enable_fast_min_max": False,
        }
    )
    model, types = xla.convert(str(module)), parameters_of(function)
    return lambda inputs: xla.run(model, [x.view(type_.dtype.numpy) for x, type_ in zip(inputs, types, strict=True)])


def _multiplies_floats(function: Operation) -> bool:
    products = (element_type(op.result) for op in walk(function) if op.name == "stablehlo.multiply")
    return any(dtype.real.is_float for dtype in products)
