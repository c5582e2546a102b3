"""Small sizes to try for dynamic dimensions."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from shlo_passes.verification.program import TensorType
from shlo_patterns.core.types import DYNAMIC, Shape

_MOST_MIXES = 400
# From the number of an argument and of its dimension to a size. Types do not say which sizes must be
# equal, so the rules go from all different, which shows mixed-up dimensions, to all alike, which is safest.
_RULES: Sequence[Callable[[int, int], int]] = [
    lambda argument, dim: (7, 4, 5, 3, 6)[(argument + 2 * dim) % 5],
    lambda argument, dim: (5, 3, 4, 2)[dim % 4] + 2 * (argument == 0),
    lambda argument, dim: (5, 3, 4, 2)[dim % 4],
    lambda argument, dim: 4,
    lambda argument, dim: 1,
    lambda argument, dim: 12,
]


def likely_shapes(parameters: Sequence[TensorType]) -> list[tuple[Shape, ...]]:
    """Static shapes for the arguments, each set once."""
    places = _dynamic_places(parameters)
    return list(dict.fromkeys(_filled(parameters, [rule(*place) for place in places]) for rule in _RULES))


def other_shapes(parameters: Sequence[TensorType]) -> Iterator[tuple[Shape, ...]]:
    """For ops that tie a dynamic dimension to a static one: the static sizes, first alike and then in any mix."""
    static = [size for parameter in parameters for size in parameter.shape if size > 0]
    choices, count = list(dict.fromkeys([4, *static, 2, 3, 64])), len(_dynamic_places(parameters))
    mixes = itertools.chain(((size,) * count for size in choices), itertools.product(choices, repeat=count))
    return (_filled(parameters, sizes) for sizes in itertools.islice(mixes, _MOST_MIXES))


def _dynamic_places(parameters: Sequence[TensorType]) -> list[tuple[int, int]]:
    return [
        (slot, dim) for slot, type_ in enumerate(parameters) for dim, size in enumerate(type_.shape) if size == DYNAMIC
    ]


def _filled(parameters: Sequence[TensorType], sizes: Sequence[int]) -> tuple[Shape, ...]:
    rest = iter(sizes)

    def dynamic_size(type_: TensorType, dim: int) -> int:
        bound = type_.bounds[dim] if type_.bounds else DYNAMIC
        return next(rest) if bound == DYNAMIC else min(next(rest), bound)

    return tuple(
        tuple(dynamic_size(type_, dim) if size == DYNAMIC else size for dim, size in enumerate(type_.shape))
        for type_ in parameters
    )
