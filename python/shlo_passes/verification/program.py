"""What is sent to a worker, and what it answers. No IR object is in any of it."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Module, Operation, Value
from shlo_patterns.core.types import DYNAMIC, Array, DType, Shape, dtype_named, element_type, shape_of
from shlo_patterns.core.walking import body_of

Engine: TypeAlias = Literal["interpreter", "XLA"]

MAX_LOOP_STEPS = 1000
"""The steps that a loop of unknown length may take on drawn inputs, on which it might never end."""
ODD_OPEN_VALUE = 77
"""No back end gives this for a division by zero, so a rewrite that counts on one of them is found out."""
BOUND_FACTOR = 4
"""The small multiple of n * eps * S by which reordered float arithmetic may be off."""
_SPELLINGS = {"bool": "i1", "int": "i", "float": "f", "complex64": "complex<f32>", "complex128": "complex<f64>"}


class CannotCheck(Exception):
    """A program cannot be run. The message says why."""


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    dtype: DType

    @classmethod
    def of(cls, value: Value) -> "TensorType":
        try:
            return cls(shape_of(value), element_type(value))
        except Decline as reason:
            raise CannotCheck(f"{reason}, so the interpreter cannot run it") from None

    @classmethod
    def of_array(cls, array: Array) -> "TensorType":
        name = array.dtype.name
        for numpy_name, mlir_name in _SPELLINGS.items():
            name = name.replace(numpy_name, mlir_name)
        narrow, _, encoding = name.partition("_")
        return cls(array.shape, dtype_named(narrow + encoding.upper()))

    def __str__(self) -> str:
        sizes = "".join("?x" if size == DYNAMIC else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.dtype}>"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def admits(self, shape: Shape) -> bool:
        return len(shape) == len(self.shape) and all(a in (b, DYNAMIC) for a, b in zip(self.shape, shape, strict=True))


def parameters_of(function: Operation) -> tuple[TensorType, ...]:
    return tuple(map(TensorType.of, body_of(function).arguments))


def text_of(module: Module) -> bytes:
    """The generic form, which every host reads alike."""
    return bytes(module.operation.get_asm(binary=True, print_generic_op_form=True, assume_verified=True))


@dataclass(frozen=True)
class Program:
    """A function, and how to run it."""

    text: bytes
    entry: str = "main"
    shapes: tuple[Shape, ...] = ()
    """The static shapes of the arguments."""
    engine: Engine = "interpreter"
    open_value: int | None = ODD_OPEN_VALUE
    """Stands for each result that the spec leaves open. None keeps what XLA would give."""
    drops_partial_windows: bool = False
    limits_loops: bool = False
    """Stops a loop of unknown length after `MAX_LOOP_STEPS`, and adds a last result that says if one was stopped."""
    may_fuse: bool = False
    """Lets XLA contract a product and a sum, which changes their rounding."""
    bounds: frozenset[str] = frozenset()
    """If any, the ops whose arithmetic is reordered: the results are then error bounds, as in `worker.bounds`."""
    inputs_are_finite: bool = True


@dataclass(frozen=True)
class Addressing:
    """One way in which an integer argument reaches the start indices of an op."""

    last: tuple[int, ...]
    """For each coordinate of an index, the last start that is in range."""
    window: tuple[int, ...]
    shape: Shape | None = None
    """If the argument holds the indices element for element: their shape, with the coordinates along `axis`."""
    axis: int = 0


@dataclass(frozen=True)
class Parameter:
    type: TensorType
    addressings: tuple[Addressing, ...] = ()
    ends_a_loop: bool = False


@dataclass(frozen=True)
class ProgramFacts:
    """What a worker found in a program without running it."""

    parameters: tuple[Parameter, ...]
    results: tuple[TensorType, ...]
    numbers: tuple[int | float, ...]
    """Its constants and sizes, those that it compares with first."""
    seconds: dict[Engine, float]
    """A rough time for one run, from the number of ops and elements alone."""
    largest_tensor: int
    has_open_results: bool
    has_promises: bool
    """Whether an op takes its indices to be unique or sorted."""
    bounded_results: tuple[int, ...]
    """With `Program.bounds`, the results of the function that have an error bound."""
    op_without_bound: str | None
    """With `Program.bounds`, an op past which no bound is known."""
