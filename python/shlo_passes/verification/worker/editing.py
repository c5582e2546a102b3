"""Small edits that the steps of preparing a function share."""

from collections.abc import Sequence

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.emitter import Operand, value_of
from shlo_patterns.core.host import Operation, host_of
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.walking import body_of, terminator_of


def builder_before(op: Operation) -> Builder:
    return Builder(host_of(op).ir.InsertionPoint(op), op.location)


def replace_op(op: Operation, replacements: Sequence[Operand]) -> None:
    for result, replacement in zip(op.results, replacements, strict=True):
        result.replace_all_uses_with(value_of(replacement))
    op.erase()


def set_results(function: Operation, results: Sequence[Operand]) -> None:
    """Makes the function return `results`, and its type agree with them and with its arguments."""
    ir, block = host_of(function).ir, body_of(function)
    end, values = terminator_of(block), [value_of(result) for result in results]
    builder_before(end).create("func.return", values, [])
    end.erase()
    signature = ir.FunctionType.get([argument.type for argument in block.arguments], [value.type for value in values])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)


def any_of(b: Builder, flags: Tensor) -> Tensor:
    return b.reduce(flags, "or", False, range(flags.rank)) if flags.rank else flags
