"""`Pair`: two functions that should compute the same, and in what sense."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shlo_passes.verification.program import Program, TensorType
from shlo_patterns.core.pattern import Contract
from shlo_patterns.core.types import Array

_LOOPS_AND_SCATTERS = {
    "chlo.scan": "stablehlo.while",
    "stablehlo.while": "stablehlo.while",
    "stablehlo.scatter": "stablehlo.scatter",
}
CONTRACTIONS = frozenset(f"stablehlo.{name}" for name in ("convolution", "dot_general", "reduce", "reduce_window"))
_ALL_ARITHMETIC = CONTRACTIONS | {f"stablehlo.{name}" for name in ("add", "subtract", "multiply", "divide", "scatter")}


@dataclass(frozen=True)
class Allowance:
    """What the contracts of some rewrites let them change."""

    reordered: frozenset[str] = frozenset()
    """The ops whose float arithmetic may be reordered."""
    assumes_finite: bool = False
    drops_partial_windows: bool = False

    @classmethod
    def of(cls, contract: Contract, op_name: str) -> "Allowance":
        own = _LOOPS_AND_SCATTERS.get(op_name)
        reordered = frozenset([own] if own else _ALL_ARITHMETIC) if contract.reorders_floats else frozenset()
        return cls(reordered, contract.assumes_finite, contract.drops_partial_windows)

    def __or__(self, other: "Allowance") -> "Allowance":
        return Allowance(
            self.reordered | other.reordered,
            self.assumes_finite or other.assumes_finite,
            self.drops_partial_windows or other.drops_partial_windows,
        )


@dataclass(frozen=True)
class NumpyFunction:
    """A pattern's `Reference`, without its handles into the IR."""

    compute: Callable[..., Sequence[Array]]
    make_valid: Callable[..., Sequence[Array]]


@dataclass(frozen=True)
class Pair:
    before: Program | NumpyFunction
    after: Program
    parameters: tuple[TensorType, ...]
    allowance: Allowance = Allowance()
