"""Cuts the windows that are known at compile time out of an operand, and puts them back."""

from collections.abc import Sequence

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.emit.layout import splice
from shlo_patterns.indexing.access import Dim


def crop(operand: Tensor, dims: Sequence[Dim], which: Sequence[int]) -> Tensor:
    """The fixed windows of the dimensions `which`, and all of the others."""
    spans = [slice(dim.offset, dim.offset + dim.window) if i in which else slice(None) for i, dim in enumerate(dims)]
    return operand[tuple(spans)] if which else operand


def uncrop(b: Builder, operand: Tensor, part: Tensor, dims: Sequence[Dim], which: Sequence[int]) -> Tensor:
    """`operand`, with `part` in place of what `crop` takes."""
    for count, index in reversed(list(enumerate(which))):
        part = splice(b, crop(operand, dims, which[:count]), part, index, dims[index].offset)
    return part
