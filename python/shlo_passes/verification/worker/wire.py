"""The types in which tensors cross to a worker and back: only those that NumPy and the bindings both have."""

from collections.abc import Iterator, Sequence

import numpy as np

from shlo_passes.verification.program import TensorType
from shlo_patterns.core.types import F32, Array, DType, integer_type


def is_native(dtype: DType) -> bool:
    """Whether NumPy has the type without ml_dtypes."""
    return dtype.name in ("i1", "f16", "f32", "f64") or dtype.is_complex or (dtype.is_integer and dtype.bits >= 8)


def carrier_of(dtype: DType) -> DType:
    """The type that carries a real result: one that holds its bits if it fills its bytes, or else its value."""
    if is_native(dtype):
        return dtype
    if dtype.bits >= 8:
        return integer_type(dtype.bits, unsigned=True)
    return integer_type(8) if dtype.is_integer else F32


def as_bits(array: Array) -> Array:
    """An argument without its type, so that the worker need not import ml_dtypes."""
    return array if array.dtype.kind in "bc" else array.view(f"u{array.itemsize}")


def from_carriers(carriers: Sequence[Array], types: Sequence[TensorType]) -> list[Array]:
    parts = iter(carriers)
    return [_from_parts(parts, type_.dtype) for type_ in types]


def _from_parts(parts: Iterator[Array], dtype: DType) -> Array:
    if dtype.is_complex:
        return np.stack([next(parts), next(parts)], axis=-1).view(dtype.numpy)[..., 0]
    return next(parts).view(dtype.numpy) if dtype.bits >= 8 else next(parts).astype(dtype.numpy)
