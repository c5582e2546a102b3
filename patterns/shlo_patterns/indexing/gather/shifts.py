"""One window as a barrel shifter: each bit of its start selects one of two static slices."""

import functools
from collections.abc import Iterator

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.indexing.access import Access
from shlo_patterns.indexing.shared.coordinates import Coordinates, index_type
from shlo_patterns.indexing.shared.cropping import crop
from shlo_patterns.indexing.shared.shifter import has_bit, shifter_cost, shifts_of
from shlo_patterns.legalize.plans import Plan
from shlo_patterns.target.budget import Budget


def plans(access: Access, budget: Budget) -> Iterator[Plan]:
    yield Plan(shifter_cost(access), functools.partial(_build, access))


def _build(access: Access, b: Builder) -> list[Tensor]:
    at = Coordinates(b, access, access.grid, index_type(access))
    fixed = [index for index, dim in enumerate(access.dims) if dim.is_fixed]
    window = crop(access.operand_tensors(b)[0], access.dims, fixed)
    for index in access.indexed:
        start = at.place(index).start.reshape([])
        for shift in reversed(shifts_of(access, index)):
            kept = access.dims[index].window + shift - 1  # The lower bits can move the window by shift - 1.
            window = b.pad(window, 0, index, high=kept + shift - window.shape[index])
            window = b.select(has_bit(b, start, shift), window.slice(index, shift, None), window.slice(index, 0, kept))
    return [window.reshape(access.shape)]
