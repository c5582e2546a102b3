"""A guard that gives the zero of a maximum, a minimum or a `sign` its right sign."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.expand.expansion import Expansion, Recipe, again
from shlo_patterns.target.rules import op_of_form
from shlo_patterns.target.zero_forms import ZERO_FORMS


class GuardZero(Expansion):
    """The sign of the result depends only on the signs of the operands, so the op also runs on stand-ins for those."""

    root = tuple(f"stablehlo.{op_of_form(name)}" for name in ZERO_FORMS)

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "signed_zero" in self.illegal_forms(op):
            yield Recipe("its size with the right sign", partial(_with_right_sign, op))


def _with_right_sign(op: Operation, b: Builder, *operands: Tensor) -> Tensor:
    size = abs(again(op, b, *operands)[0])
    if op.name == "stablehlo.maximum" and 1 in map(_sign_if_constant, operands):
        return size
    signs = [_signs(b, x) for x in operands]
    if len(op.regions) and np.isinf(constant_scalar(op.operands[1]) or 0):  # A converter looks for this start.
        signs[1] = operands[1]
    return size * b.select(again(op, b, *signs)[0] < 0, -1, b.full_like(size, 1))


def _sign_if_constant(x: Tensor) -> int | None:
    number = constant_scalar(x.value)
    return None if number is None else -1 if np.signbit(number.astype(np.float64)) else 1


def _signs(b: Builder, x: Tensor) -> Tensor:
    """-1 or 1. The sum x + 1 / x has the sign of x, and is never 0."""
    if sign := _sign_if_constant(x):
        return b.full_like(x, sign)
    return b.select(x + 1 / x < 0, -1, b.full_like(x, 1))
