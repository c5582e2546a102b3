"""The identity elements of the ops that fold."""

import math

from shlo_patterns.core.tensor import Scalar
from shlo_patterns.core.types import DType


def identity_of(kind: str | None, dtype: DType) -> Scalar:
    """The number that an elementwise op leaves its other operand alone for. That of `add` is -0."""
    inexact = dtype.real.is_float
    low, high = (-math.inf, math.inf) if inexact else dtype.limits
    zero = complex(-0.0, -0.0) if dtype.is_complex else -0.0 if inexact else 0
    identities = {"multiply": 1, "maximum": low, "minimum": high, "and": -1 if low < 0 else high}
    return identities.get(kind or "", zero)
