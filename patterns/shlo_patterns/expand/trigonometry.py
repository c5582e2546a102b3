"""`sine`, `cosine` and `tan`, for a back end whose own reduction of the angle loses digits.

The angle becomes a phase, in units of 2^-64 turns, by Payne and Hanek's method: x = m * 2^e for an integer m, so
whole turns come from the bits of 1 / (2 pi) above 2^-e, which are skipped, and from what overflows an i64 product.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Operation
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, I32, I64, element_type
from shlo_patterns.emit.lookups import index_select
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.target.far_forms import PLAIN_KERNEL_RANK

_TURNS_PER_RADIAN = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410 >> 23
"""1 / (2 pi) in units of 2^-169. The first of its three words is the one for angles from 1 to 2."""
_WORDS = [I64.wrap(_TURNS_PER_RADIAN >> shift) for shift in (128, 64, 0)]
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7)]
"""Up to pi / 2, the first term that is left out is below 2^-30."""
_Turns = Callable[[Builder, Tensor], Tensor]
"""Gives the phase of one unit in the last place of an angle, for its exponent."""


class ExpandTrigonometry(Expansion):
    root = ("stablehlo.sine", "stablehlo.cosine", "stablehlo.tan")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if not (dtype := element_type(op.result)).is_float or dtype.bits > 32:
            raise Decline("our series has only the digits of f32")
        name = op.name.removeprefix("stablehlo.")
        if self.illegal_forms(op) == {"far"}:
            contract = Contract(_approximates=name == "tan")
            yield Recipe("the same function at rank 7", partial(_by_plain_kernel, name), contract)
        turns = _looked_up_turns if self.target.lacks("shift_left", I64) else _shifted_turns
        yield Recipe("a series in the reduced angle", partial(_evaluate, name, turns), Contract(_approximates=True))


def _by_plain_kernel(name: str, b: Builder, x: Tensor) -> Tensor:
    if name == "tan":
        return _by_plain_kernel("sine", b, x) / _by_plain_kernel("cosine", b, x)
    [x] = b.barrier([x])  # Or a dot before it gets the rank of the reshape, at which XNNPACK stops the run.
    return b.elementwise(name, x.reshape([*[1] * (PLAIN_KERNEL_RANK - x.rank), *x.sizes()])).reshape(x.sizes())


def _evaluate(name: str, turns: _Turns, b: Builder, x: Tensor) -> Tensor:
    dtype, x = x.dtype, x.astype(F32)
    size = abs(x)
    phase, is_small = _phase(b, size, turns), size < 1

    def sine() -> Tensor:
        angle = _folded(b, phase)
        return _series(b.select(is_small, x, b.select(x < 0, -angle, angle)))

    def cosine() -> Tensor:
        return _series(b.select(is_small, math.pi / 2 - size, _folded(b, phase + (1 << 62))))

    result = sine() if name == "sine" else cosine() if name == "cosine" else sine() / cosine()
    return b.select(size < math.inf, result, math.nan).astype(dtype)


def _phase(b: Builder, size: Tensor, turns: _Turns) -> Tensor:
    """The phase of an angle of at least 1, within 2^-40 turns."""
    bits = size.bitcast(I32)
    return ((bits & 0x7FFFFF) | 0x800000).astype(I64) * turns(b, b.shift_right(bits, 23) - 127)


def _looked_up_turns(b: Builder, exponent: Tensor) -> Tensor:
    table = np.array([I64.wrap(_TURNS_PER_RADIAN >> 128 - each) for each in range(129)], np.int64)
    return index_select(b, b.constant(table, I64), b.clamp(0, exponent, 128), 0)


def _shifted_turns(b: Builder, exponent: Tensor) -> Tensor:
    exponent = exponent.astype(I64)
    is_low, shift = exponent < 64, exponent & 63
    upper, lower = (b.select(is_low, b.full_like(shift, _WORDS[at]), _WORDS[at + 1]) for at in (0, 1))
    return (upper << shift) | b.shift_right(b.shift_right(lower, 1), 63 - shift)


def _folded(b: Builder, phase: Tensor) -> Tensor:
    """The angle between -pi / 2 and pi / 2 that has the same sine as a phase."""
    is_mirrored = phase + (1 << 62) < 0
    return b.select(is_mirrored, I64.limits[0] - phase, phase).astype(F32) * (2 * math.pi / 2**64)


def _series(angle: Tensor) -> Tensor:
    square = angle * angle
    tail: Tensor = square * _SINE_SERIES[-1]
    for coefficient in reversed(_SINE_SERIES[:-1]):
        tail = (tail + coefficient) * square
    return angle * (tail + 1)
