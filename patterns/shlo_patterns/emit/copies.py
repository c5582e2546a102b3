"""Copies of a value that a converter cannot see through, for those that have no `optimization_barrier`."""

from shlo_patterns.analysis.aliases import uniform_value
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, I32, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import body_of


def fenced(b: Builder, x: Tensor) -> Tensor:
    """`x` as the result of an op that no converter drops, or fuses with its neighbours."""
    return x & x if x.dtype.is_bool else b.maximum(x, x)


def unfoldable(b: Builder, x: Tensor, user: Operation) -> Tensor:
    """`x` as a value that is known only at run time. One that repeats a number is stored as that number."""
    flag = _run_time_flag(b, user)
    if x.rank and (number := uniform_value(x.value)) is not None:
        scalar = b.constant(number, x.dtype)
        return b.select(flag, scalar, scalar).broadcast(x.sizes())
    return b.select(flag, x, x)


def _run_time_flag(b: Builder, user: Operation) -> Tensor:
    """A scalar bool, true or false, that comes from an argument of the function around `user`, or else from a loop."""
    while user.name != "func.func":
        user = user.parent
    if not (arguments := [x for x in body_of(user).arguments if is_tensor(x) and 0 not in shape_of(x)]):
        start = b.constant(0, I32)
        types = [start.value.type]
        regions = [b.region(types, lambda step: [step < 1]), b.region(types, lambda step: [step + 1])]
        return b.results(b.create("stablehlo.while", [start], types, regions=regions))[0] > 0
    x = b.tensor(min(arguments, key=_trouble))
    if DYNAMIC in x.shape:
        return b.compare("GT", x.size(x.shape.index(DYNAMIC)), 0)
    first = x[(slice(1),) * x.rank]
    return b.equal(first, first).reshape([])


def _trouble(argument: Value) -> tuple[bool, int]:
    """Orders arguments by the work that it takes to read one element, on the plainest of back ends."""
    return element_type(argument).name not in ("f32", "i32"), len(shape_of(argument))
