"""What reading and writing one window with a barrel shifter share."""

from collections.abc import Sequence

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.emit.bits import has_bit_ops
from shlo_patterns.indexing.access import Access, volume
from shlo_patterns.indexing.shared.coordinates import coordinate_ops
from shlo_patterns.target.budget import Cost
from shlo_patterns.target.target import Target


def shifts_of(access: Access, index: int) -> list[int]:
    """The powers of two that add up to any start in range of one dimension, from the least."""
    dim = access.dims[index]
    if access.updates and dim.window == 1:  # One element is in place once it is broadcast.
        return []
    return [1 << bit for bit in range((dim.size - dim.window).bit_length())]


def bit_tests(b: Builder, start: Tensor, shifts: Sequence[int], target: Target) -> dict[int, Tensor]:
    """For each of the `shifts_of` a dimension, whether it is among those that add up to `start`."""
    if has_bit_ops(target, start.dtype):
        return {shift: b.not_equal(start & shift, 0) for shift in shifts}
    tests = {}
    for shift in reversed(shifts):
        tests[shift] = start >= shift
        start = b.select(tests[shift], start - shift, start)
    return tests


def shifter_cost(access: Access) -> Cost:
    """Declines anything but one clamped window of static size."""
    access.require_static()
    if (count := access.count(access.grid)) > 1:
        raise Decline(f"there are {count} windows, not one")
    sizes = [dim.size if dim.component is not None else dim.window for dim in access.dims]
    cost = Cost(coordinate_ops(access), elements=volume(access.operand_shape) * bool(access.updates))
    for index in access.indexed:
        dim, sizes[index] = access.dims[index], 1
        lengths = [dim.window + 2 * shift for shift in shifts_of(access, index)]
        cost += Cost(ops=4 + 9 * len(lengths), elements=volume(sizes) * sum(lengths))
        sizes[index] = dim.window
    return cost
