"""`ErrorBound`: what a result of reordered float arithmetic is held to."""

import numpy as np

from shlo_passes.verification.floats import float_format, widened_array
from shlo_passes.verification.program import BOUND_FACTOR
from shlo_patterns.core.types import Array, DType

_LEAST_NORMAL_F32 = 2.0**-126


class ErrorBound:
    """Made of the three tensors that `worker.bounds` computes for a result."""

    def __init__(self, value: Array, size: Array, rounding: Array, dtype: DType, largest_input: float) -> None:
        self._value, self._size, self._is_float = value, size, dtype.real.is_float
        self.is_known = np.isfinite(size) & np.isfinite(value)
        if self._is_float:
            # A product of coefficients may underflow, in f32 at least, before it meets a large input.
            lost = min(float_format(dtype).least_normal, _LEAST_NORMAL_F32) * largest_input * (size > 0)
            self._error = np.expm1(np.minimum(BOUND_FACTOR * rounding, 100)) * size + lost

    def holds_for(self, actual: Array, *, keeps_zero_sign: bool) -> Array:
        if not self._is_float:
            return np.asarray(self.is_known & (actual == self._value))
        wide = widened_array(actual)
        holds = self.is_known & np.isfinite(wide) & (abs(wide - self._value) <= self._error)
        if keeps_zero_sign and wide.dtype.kind == "f":
            holds &= np.signbit(wide) | ~((self._size == 0) & np.signbit(self._size))
        return np.asarray(holds)

    def loses_a_special(self, actual: Array) -> Array:
        """Where the f64 run is an infinity or NaN, and `actual` is neither that nor NaN."""
        return np.asarray(~np.isfinite(self._value) & ~np.isnan(actual) & (widened_array(actual) != self._value))

    def describe(self, at: tuple[int, ...]) -> str:
        if not self._is_float or not 0 < self._error[at] < np.inf:
            return ""
        return f" (in f64 {self._value[at]:.10g}, from which reordering may stray by {self._error[at]:.2g})"
