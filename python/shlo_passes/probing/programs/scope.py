"""`Scope`: a function that is drawn step by step while JAX traces it, so that JAX works out every shape."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from shlo_patterns.core.types import Array, Shape

Traced: TypeAlias = Any
"""One of JAX's arrays."""
Item = TypeVar("Item")
Draw: TypeAlias = Callable[["Scope", Traced], Traced | Sequence[Traced]]

ARGUMENT_MARK = "argument"
"""The name of the custom call that stands for an argument until the program is complete."""
_MOST_ELEMENTS, _HIGHEST_RANK, _DEEPEST_NESTING = 1500, 6, 2
_SIZES = {1: 4, 2: 5, 3: 5, 4: 5, 5: 2, 6: 1, 7: 1, 8: 1}
_RANKS = {0: 1, 1: 5, 2: 9, 3: 6, 4: 3, 5: 0.6, 6: 0.2}
_TYPES: dict[str, dict[str, float]] = {
    "f": {"float32": 40, "float16": 2, "bfloat16": 2},
    "i": {"int32": 14, "int8": 1, "int16": 0.5},
    "u": {"uint8": 1.5, "uint32": 1, "uint16": 0.3},
    "b": {"bool": 3},
}
_TYPES_OF_64_BITS: dict[str, dict[str, float]] = {
    "f": {"float64": 3},
    "i": {"int64": 30},
    "u": {"uint64": 0.5},
    "b": {},
}


@dataclass(frozen=True)
class Step:
    draw: Draw
    weight: float
    kinds: str
    rank: int
    differentiable: bool
    nests: bool


STEPS: list[Step] = []


def step(
    weight: float, kinds: str = "fiub", rank: int = 0, *, differentiable: bool = True, nests: bool = False
) -> Callable[[Draw], Draw]:
    """Registers a function that makes new values from an operand of one of NumPy's `kinds`, of at least this `rank`.

    A step may not have a result that the specification leaves open, such as that of two writes to one place.
    """

    def register(draw: Draw) -> Draw:
        STEPS.append(Step(draw, weight, kinds, rank, differentiable, nests))
        return draw

    return register


def kind_of(dtype: Any) -> str:
    """NumPy's letter for a kind of type. NumPy itself does not know that bfloat16 is a float."""
    return "f" if jnp.issubdtype(dtype, jnp.floating) else np.dtype(dtype).kind


@dataclass
class Scope:
    random: random.Random
    has_special_values: bool
    has_64_bits: bool
    common_size: int | None = None
    """The size of most dimensions. Where sizes are equal, a converter that mixes up dimensions gets no error."""
    is_extreme: bool = False
    """Whether half of the sizes are 1 and half of the values special. Kernels and folds have own paths for those."""
    values: list[Traced] = field(default_factory=list)
    """What later steps can use, the newest last."""
    inputs: list[Array] = field(default_factory=list)
    depth: int = 0
    is_differentiated: bool = False

    # Choices

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def one_of(self, *items: Any) -> Any:
        return self.random.choice(items)

    def weighted(self, weights: dict[Item, float]) -> Item:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def between(self, low: int, high: int) -> int:
        """Both ends are included."""
        return self.random.randint(low, high)

    def shuffled(self, count: int) -> list[int]:
        return self.random.sample(range(count), count)

    def axis(self, x: Traced) -> int:
        return int(x.ndim - 1 if self.chance(0.3) else self.random.randrange(x.ndim))

    def axes(self, x: Traced) -> tuple[int, ...]:
        return tuple(sorted(self.shuffled(x.ndim)[: min(x.ndim, self.one_of(1, 1, 1, 2, 2, _HIGHEST_RANK))]))

    def size(self) -> int:
        if self.is_extreme and self.chance(0.5):
            return 1
        return self.weighted({1: 1, self.common_size: 4} if self.common_size else {**_SIZES})

    def shape(self, rank: int | None = None) -> Shape:
        sizes = [self.size() for _ in range(self.weighted(_RANKS) if rank is None else rank)]
        if 0 < len(sizes) < 3 and self.chance(0.1):  # Longer than a vector register, and no multiple of one.
            sizes[self.between(0, len(sizes) - 1)] = self.one_of(17, 33, 70)
        while math.prod(sizes) > _MOST_ELEMENTS / 3:
            sizes[sizes.index(max(sizes))] = 2
        return tuple(sizes)

    def dtype(self, kinds: str = "fiub") -> Any:
        tables = (_TYPES, _TYPES_OF_64_BITS) if self.has_64_bits else (_TYPES,)
        return jnp.dtype(self.weighted({name: w for table in tables for k in kinds for name, w in table[k].items()}))

    # Arrays

    def numbers(self) -> np.random.Generator:
        return np.random.default_rng(self.random.getrandbits(64))

    def array(self, shape: Sequence[int], dtype: Any) -> Array:
        numbers, kind = self.numbers(), kind_of(dtype)
        if kind == "b":
            return np.asarray(numbers.random(shape) < 0.5)
        if kind == "f":
            ties = self.chance(0.3)
            values: Array = (
                numbers.integers(-6, 7, shape) / 2 if ties else numbers.normal(0, self.one_of(1, 1, 3), shape)
            )
            special = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 1e-6, -1e-6, 3e4, -3e4]
        else:
            # An argument of 64 bits may be narrowed, on the user's word that its values fit in 32 with some room.
            limits, room = (jnp.iinfo(dtype), 0) if np.dtype(dtype).itemsize < 8 else (jnp.iinfo(f"{kind}4"), 1 << 16)
            low, high = limits.min and limits.min + room, limits.max - room
            reach = self.one_of(4, 9, 9, 100, high if self.has_special_values else 100)
            values, special = numbers.integers(max(low, -reach), reach + 1, shape), [low, high, 0, 1, max(low, -1)]
        if self.has_special_values:
            share = 0.5 if self.is_extreme else 0.15
            values = np.where(numbers.random(shape) < share, numbers.choice(special, shape), values)
        return np.asarray(values).astype(dtype)

    def argument(self, values: Array) -> Traced:
        """A new argument with these values. Inside a region or a function, it is a constant."""
        if self.depth:
            return jnp.asarray(values)
        self.inputs.append(values)
        mark = jax.ffi.ffi_call(ARGUMENT_MARK, jax.ShapeDtypeStruct(values.shape, values.dtype))
        return mark(number=np.int32(len(self.inputs) - 1))

    def given(self, values: Array) -> Traced:
        """An argument or a constant."""
        return self.argument(values) if self.chance(0.65) else jnp.asarray(values)

    def fresh(self, shape: Sequence[int], dtype: Any) -> Traced:
        """A new argument or constant. Some are what a converter folds away, such as ones."""
        if self.chance(0.12):
            return jnp.full(shape, self.one_of(0, 1, 1, 2), dtype)
        return self.given(self.array(shape, dtype))

    def indices(self, shape: Sequence[int], size: int) -> Traced:
        """Indices into an axis of `size`. They may repeat, count from the end or be out of range."""
        if self.chance(0.15) and (earlier := [x for x in self.values if kind_of(x.dtype) == "i"]):
            return fitted(self.one_of(*earlier), shape, "int32") % size
        dtype = np.dtype(self.weighted({"int32": 20, "int64": 40 * self.has_64_bits, "uint8": 1, "uint32": 1}))
        low, high = self.one_of((0, size), (0, size), (-size, size), (-size - 2, size + 3))
        return self.given(np.asarray(self.numbers().integers(low * (dtype.kind == "i"), high, shape)).astype(dtype))

    def like(self, x: Traced, dtype: Any = None) -> Traced:
        """A new or an earlier value with the shape of `x`, and by default its type."""
        dtype = x.dtype if dtype is None else dtype
        same = [y for y in self.values if y.shape == x.shape and y is not x]
        if same and self.chance(0.6):
            return self.one_of(*same).astype(dtype)
        if self.chance(0.5 if self.depth else 0.15):
            return fitted(self.one_of(*self.values), x.shape, dtype)
        return self.fresh(x.shape, dtype)

    def partner(self, x: Traced) -> Traced:
        """A second operand that broadcasts against `x`."""
        manner = self.weighted({"like": 8, "number": 4, "smaller": 4, "larger": 1, "itself": 1})
        if manner == "number" and kind_of(x.dtype) != "b":
            return self.one_of(
                0, 1, 1, 2, 3, 7, *{"f": (0.5, -1.0, 0.1, -2.5), "i": (-1, -3), "u": ()}[kind_of(x.dtype)]
            )
        if manner == "smaller":
            return self.fresh([self.one_of(1, size, size) for size in x.shape[self.between(0, x.ndim) :]], x.dtype)
        if manner == "larger":
            return self.fresh([self.size() if size == 1 else self.one_of(1, size) for size in (1, *x.shape)], x.dtype)
        return x if manner == "itself" else self.like(x)

    def pair(self, x: Traced) -> tuple[Traced, Traced]:
        """`x` and a partner, in either order."""
        return (x, self.partner(x)) if self.chance(0.55) else (self.partner(x), x)

    # Steps

    def grow(self, count: int) -> Traced:
        """Takes `count` steps, and gives the newest value."""
        allowed = {
            step: step.weight
            for step in STEPS
            if (step.differentiable or not self.is_differentiated) and (not step.nests or self.depth < _DEEPEST_NESTING)
        }
        for _ in range(count):
            chosen = self.weighted(allowed)
            results = jax.tree.leaves(chosen.draw(self, self._operand(chosen)))
            self.values += [x for x in results if 0 < x.size <= _MOST_ELEMENTS and x.ndim <= _HIGHEST_RANK]
        return self.values[-1]

    def body(self, *, is_differentiated: bool = False) -> Callable[..., Traced]:
        """A function of a few steps, which may capture our values. It takes the same steps each time it is traced."""
        seed, count, captured = self.random.getrandbits(64), self.one_of(1, 1, 2, 2, 3), self.values[-3:]

        def function(*arguments: Traced) -> Traced:
            inner = replace(self, random=random.Random(seed), values=[*captured, *arguments], depth=self.depth + 1)
            inner.is_differentiated |= is_differentiated
            return inner.grow(count)

        return function

    def _operand(self, chosen: Step) -> Traced:
        """Mostly the newest value, since converters go wrong where ops meet."""
        suitable = [x for x in self.values if kind_of(x.dtype) in chosen.kinds and x.ndim >= chosen.rank]
        x = self.values[-1]
        if suitable and self.chance(0.2 if suitable[-1] is x else 0.6):
            return self.one_of(*suitable)
        if kind_of(x.dtype) not in chosen.kinds:
            x = converted(x, self.dtype(chosen.kinds))
        return jnp.broadcast_to(x, (*self.shape(chosen.rank - x.ndim), *x.shape)) if x.ndim < chosen.rank else x


def converted(x: Traced, dtype: Any) -> Traced:
    """Keeps a float within the range of an integer type, beyond which the result is open."""
    if kind_of(x.dtype) == "f" and kind_of(dtype) in "iu":
        x = jnp.clip(x, -100 * (kind_of(dtype) == "i"), 100)
    return x.astype(dtype)


def fitted(x: Traced, shape: Sequence[int], dtype: Any) -> Traced:
    """The elements of `x` in another shape and type, cut off or repeated."""
    return converted(x.reshape(shape) if x.size == math.prod(shape) else jnp.resize(x, tuple(shape)), dtype)
