"""Hides a constant from a converter behind a `bitcast_convert`, which none folds, so that it arrives as it is."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from shlo_patterns.analysis.folding import is_constant
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar, elements_of
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, I32, Array, DType, element_type, integer_type, is_tensor
from shlo_patterns.core.walking import walk
from shlo_patterns.expand.expansion import Expansion, Recipe
from shlo_patterns.target.folding_forms import returned_empty_constants
from shlo_patterns.target.non_finite_forms import stores_its_infinity, zero_factors
from shlo_patterns.target.rules import ARITHMETIC


class HideConstant(Expansion):
    root = ("stablehlo.constant", "arith.constant", "chlo.constant")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "infinite" in self.illegal_forms(op):
            elements, dtype = elements_of(op), element_type(op.result)
            yield Recipe("its bits", lambda b: _from_bits(b, elements, b.tensor(op.result), dtype))


def _from_bits(b: Builder, elements: Array, like: Tensor, dtype: DType) -> Tensor:
    """A tensor of the shape of `like`, from all its elements or from the one that it repeats."""
    integers = integer_type(dtype.bits)
    bits = elements.view(integers.numpy).reshape(() if elements.size == 1 else like.shape)
    return b.constant(bits, integers).bitcast(dtype).broadcast(like.sizes())


def hidden_number(b: Builder, number: float, like: Tensor) -> Tensor:
    return _from_bits(b, np.asarray(number, like.dtype.numpy), like, like.dtype)


class HideOperand(Expansion):
    root = ARITHMETIC

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        forms = self.illegal_forms(op)
        if "by_zero" in forms and op.name == "stablehlo.multiply":
            places = zero_factors(op)
        elif "by_constant_zero" in forms:
            places = [1]
        elif forms & {"infinite_constant", "root"}:
            places = [place for place, operand in enumerate(op.operands) if is_constant(operand)][-1:]
        else:
            return
        yield Recipe("itself on a constant that cannot be folded", partial(_with_hidden, op, places))


def _with_hidden(op: Operation, places: list[int], b: Builder, *operands: Tensor) -> list[Tensor]:
    return b.results(b.clone(op, {operands[place].value: _hidden(b, operands[place]).value for place in places}))


def _hidden(b: Builder, x: Tensor) -> Tensor:
    if x.dtype.is_float and (number := constant_scalar(x.value)) is not None:
        return _from_bits(b, number, x, x.dtype)
    return x.bitcast(integer_type(x.dtype.bits, unsigned=x.dtype.kind == "signed")).bitcast(x.dtype)


class HideEmptyResults(Expansion):
    root = "func.return"

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        if "empty_constant" in self.illegal_forms(op):
            yield Recipe("itself on empty tensors that cannot be folded", partial(_with_hidden_empties, op))


def _with_hidden_empties(op: Operation, b: Builder, *operands: Tensor) -> list[Tensor]:
    empties = [operands[place] for place in returned_empty_constants(op)]
    b.clone(op, {x.value: b.full(x.shape, 0, I32).bitcast(F32).astype(x.dtype).value for x in empties})
    return []


def separate_initial_values(module: Operation, driver: Driver) -> None:
    """A fold must start from a plain constant, so it gets its own copy of an infinity that will be hidden."""
    for op in walk(module):
        if op.name != "stablehlo.constant" or not is_tensor(op.result) or op.result.type.rank:
            continue
        uses = [(use.owner.operation, use.operand_number) for use in op.result.uses]
        if len(uses) > 1 and str(op.result.type.element_type) in ("bf16", "f16", "f32", "f64"):
            plain = [use for use in uses if not stores_its_infinity(*use)]
            if 0 < len(plain) < len(uses) and abs(float(elements_of(op)[0])) == float("inf"):
                copy = Builder.before(op).clone(op, {})
                for user, place in plain:
                    user.operands[place] = copy.result
                driver.note_edit("copy an infinite constant", op)
