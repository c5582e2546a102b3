"""Spells a `chlo.scan` as the `while` that it stands for."""

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import element_type, static_shape
from shlo_patterns.core.walking import attributes_of, body_of


def as_while(b: Builder, scan: Operation) -> list[Tensor]:
    """The scan's outputs and then its carries, as results of one `while`."""
    attributes = attributes_of(scan)
    dim = attributes["dimension"].value
    backwards = "is_reverse" in attributes and attributes["is_reverse"].value
    input_count, carry_count = attributes["operandSegmentSizes"]
    operands, outputs = [*map(b.tensor, scan.operands)], list(scan.results)[: len(scan.results) - carry_count]
    shapes = [static_shape(value, "a sequence's") for value in (*list(scan.operands)[:input_count], *outputs)]
    count = shapes[0][dim] if shapes else attributes["scan_dim_size"].value
    blanks = [b.full(static_shape(output), 0, element_type(output)) for output in outputs]
    if not count:
        return [*blanks, *operands[input_count:]]

    def body(step: Tensor, *carries: Tensor) -> list[Tensor]:
        index = count - 1 - step if backwards else step

        def corner(x: Tensor) -> list[int | Tensor]:
            return [index if d == dim else 0 for d in range(x.rank)]

        def row(x: Tensor, *size: int) -> list[int]:
            return [*x.shape[:dim], *size, *x.shape[dim + 1 :]]

        rows = [b.dynamic_slice(x, corner(x), row(x, 1)).reshape(row(x)) for x in operands[:input_count]]
        results = [*map(b.tensor, b.inline(body_of(scan), [*rows, *carries[len(outputs) :]]))]
        pairs = zip(carries[: len(outputs)], results, strict=False)
        return [
            *(b.dynamic_update_slice(x, y.reshape(row(x, 1)), corner(x)) for x, y in pairs),
            *results[len(outputs) :],
        ]

    return b.for_loop(count, [*blanks, *operands[input_count:]], body)
