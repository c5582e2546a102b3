"""Small sizes to try for dynamic dimensions."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from shlo_passes.verification.program import TensorType
from shlo_patterns.core.types import DYNAMIC, Shape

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


def candidate_shapes(parameters: Sequence[TensorType], numbers: Sequence[int]) -> Iterator[tuple[Shape, ...]]:
    """Static shapes for the arguments, each set once. After the small sizes come `numbers`, which some ops need."""
    rules = itertools.chain(_RULES, (lambda *_, size=size: size for size in numbers))
    seen = set()
    for rule in rules:
        shapes = tuple(
            tuple(rule(argument, dim) if size == DYNAMIC else size for dim, size in enumerate(parameter.shape))
            for argument, parameter in enumerate(parameters)
        )
        if shapes not in seen:
            seen.add(shapes)
            yield shapes
