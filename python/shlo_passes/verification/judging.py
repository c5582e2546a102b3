"""Judges one set of inputs: runs both sides, and looks for a difference that nothing excuses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shlo_passes.verification.floats import float_format
from shlo_passes.verification.pair import CONTRACTIONS, NumpyFunction, Pair
from shlo_passes.verification.program import BOUND_FACTOR, CannotCheck, Engine, Program, TensorType
from shlo_passes.verification.settings import Settings
from shlo_passes.verification.verdict import Difference, number_text
from shlo_passes.verification.workers import Worker
from shlo_patterns.core.types import Array, DType, Shape

_OTHER_OPEN_VALUES = (0, -1, 1, 2, 2**31 - 1, -(2**31))
_OPEN_CONSTANTS = 4


class EndlessLoop(Exception):
    """The original does not end soon on these inputs."""


class WrongTypes(Exception):
    """The two sides differ before any value does."""


class Judge:
    """Also keeps a tally of which results it has really been able to judge."""

    def __init__(self, pair: Pair, worker: Worker, engine: Engine, settings: Settings, *, limits_loops: bool) -> None:
        self._pair, self._worker, self._settings, self._limits_loops = pair, worker, settings, limits_loops
        self.engine = engine
        self._confirmed: set[int] = set()
        self._doubted: dict[int, str] = {}
        # A NumPy reference has no IR to derive an error bound from, but its replacement has the same terms.
        self._original = pair.before if isinstance(pair.before, Program) else pair.after

    def programs(self, shapes: Sequence[Shape]) -> list[Program]:
        """What a trial runs: the original first, if that is a program."""
        sides = [side for side in (self._pair.before, self._pair.after) if isinstance(side, Program)]
        bounds = [self._bounds_program(finite=True)] if self._pair.allowance.reordered else []
        return [self._fitted(program, shapes) for program in (*sides, *bounds)]

    @property
    def blind_spot(self) -> str | None:
        """Why some result could not be judged on any input so far."""
        blind = [(number, why) for number, why in self._doubted.items() if number not in self._confirmed]
        return f"result {blind[0][0]} was judged on no input: {blind[0][1]}" if blind else None

    def difference(self, inputs: Sequence[Array]) -> Difference | None:
        with np.errstate(all="ignore"):
            return self._difference(inputs)

    def _difference(self, inputs: Sequence[Array]) -> Difference | None:
        allowance = self._pair.allowance
        if allowance.assumes_finite and not all(map(_is_all_finite, inputs)):
            return None
        expected = self._expected(inputs)
        actual, types = self._run(self._pair.after, inputs, must_end=True)
        _check_types(expected, actual)
        wrong = [~self._matches(x, y, type_.dtype) for x, y, type_ in zip(expected, actual, types, strict=True)]
        settled = [~mask for mask in wrong]
        notes: dict[int, Callable[[tuple[int, ...]], str]] = {}

        def excuse(number: int, positions: Array, why: str | None) -> None:
            wrong[number] = wrong[number] & ~positions
            settled[number] = settled[number] & ~positions
            if why and positions.any():
                self._doubted.setdefault(number, why)

        if allowance.assumes_finite:
            for number, array in enumerate(actual):
                excuse(number, wrong[number] & ~np.isfinite(_wide(array)), "it left the finite range")
        if allowance.reordered and _any(wrong):
            for number, bound in self._bounds(inputs, types):
                holds = bound.holds_for(actual[number], keeps_zero_sign=not allowance.assumes_finite)
                settled[number] = settled[number] | holds
                wrong[number] = wrong[number] & ~holds
                excuse(number, wrong[number] & ~bound.is_known, "reordering leaves it without an error bound")
                notes[number] = bound.describe
        for why, variant in self._open_variants(inputs, wrong):
            for number, arrays in enumerate(zip(expected, variant, strict=True)):
                excuse(number, ~_same_bits(*arrays), why)

        for number, (mask, array) in enumerate(zip(settled, expected, strict=True)):
            telling = (
                mask & (array != 0) & np.isfinite(_wide(array)) if allowance.reordered and array.dtype != bool else mask
            )
            if number not in self._confirmed and telling.any():
                self._confirmed.add(number)
        for number, mask in enumerate(wrong):
            if mask.any():
                at = tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))
                wanted = number_text(expected[number][at]) + (notes[number](at) if number in notes else "")
                return Difference(inputs, number, at, wanted, number_text(actual[number][at]), self._pair, expected)
        return None

    def _expected(self, inputs: Sequence[Array]) -> list[Array]:
        if isinstance(self._pair.before, NumpyFunction):
            return call_reference(self._pair.before.compute, inputs)
        return self._run(self._pair.before, inputs)[0]

    def _fitted(self, program: Program, shapes: Sequence[Shape]) -> Program:
        return replace(
            program,
            shapes=tuple(shapes),
            engine=self.engine,
            limits_loops=self._limits_loops,
            may_fuse=bool(self._pair.allowance.reordered),
        )

    def _run(
        self, program: Program, inputs: Sequence[Array], *, must_end: bool = False
    ) -> tuple[list[Array], Sequence[TensorType]]:
        program = self._fitted(program, [array.shape for array in inputs])
        results, types = self._worker.run(program, inputs), self._worker.survey(program).results
        if self._limits_loops and results.pop():
            if not must_end:
                raise EndlessLoop
            results = self._worker.run(replace(program, limits_loops=False), inputs)
        return results, types[: len(results)]

    def _matches(self, expected: Array, actual: Array, dtype: DType) -> Array:
        matches, settings = _same_bits(expected, actual), self._settings
        if matches.all() or not dtype.real.is_float:
            return matches
        if settings.has_tolerance:
            matches = matches | np.isclose(_wide(actual), _wide(expected), settings.rtol, settings.atol)
        if self.engine == "XLA":  # It flushes subnormals in some ops and not in others.
            larger = np.maximum(abs(_wide(expected)), abs(_wide(actual)))
            matches = matches | ((larger > 0) & (larger < float_format(dtype).least_normal))
        return matches

    def _bounds_program(self, *, finite: bool) -> Program:
        # XLA sums a contraction in an order that depends on its shape.
        reordered = self._pair.allowance.reordered | (CONTRACTIONS if self.engine == "XLA" else frozenset())
        return replace(self._original, bounds=reordered, inputs_are_finite=finite)

    def _bounds(self, inputs: Sequence[Array], types: Sequence[TensorType]) -> Iterator[tuple[int, "_Bound"]]:
        program = self._bounds_program(finite=all(map(_is_all_finite, inputs)))
        numbers = self._worker.survey(self._fitted(program, [array.shape for array in inputs])).bounded_results
        if not numbers:
            return
        tensors = self._run(program, inputs, must_end=True)[0]
        sizes = [abs(_wide(array)) for array in inputs if array.dtype.kind not in "biu"]
        largest = max((float(size[np.isfinite(size)].max(initial=1)) for size in sizes), default=1)
        for number, value, size, rounding in zip(numbers, tensors[::3], tensors[1::3], tensors[2::3], strict=True):
            yield number, _Bound(value, size, rounding, types[number].dtype, largest)

    def _open_variants(self, inputs: Sequence[Array], wrong: list[Array]) -> Iterator[tuple[str | None, list[Array]]]:
        """The original's results with other numbers for what the spec leaves open, while `wrong` needs them."""
        if not isinstance(before := self._pair.before, Program):
            return
        survey = self._worker.survey(self._fitted(before, [array.shape for array in inputs]))
        if not survey.has_open_results:
            return
        constants = [number for number in survey.numbers if isinstance(number, int)][:_OPEN_CONSTANTS]
        for turn, value in enumerate(dict.fromkeys([*_OTHER_OPEN_VALUES, *constants])):
            # Two sides that break a promise alike match, but that confirms nothing.
            if not (_any(wrong) or (survey.has_promises and turn == 0)):
                return
            why = "each broke a promise that indices are unique or sorted" if survey.has_promises else None
            yield why, self._run(replace(before, open_value=value), inputs)[0]


class _Bound:
    """The f64 run of one result, and how far from it a reordered one may be."""

    def __init__(self, value: Array, size: Array, rounding: Array, dtype: DType, largest_input: float) -> None:
        self._value, self._size = value, size
        self._is_float = dtype.real.is_float
        self.is_known = np.isfinite(size) & np.isfinite(_wide(value))
        if self._is_float:
            # A product of coefficients may underflow before it meets a large input.
            lost = min(float_format(dtype).least_normal, 2.0**-126) * largest_input * (size > 0)
            self._error = np.expm1(np.minimum(BOUND_FACTOR * rounding, 100)) * size + lost

    def holds_for(self, actual: Array, *, keeps_zero_sign: bool) -> Array:
        if not self._is_float:
            return np.asarray(self.is_known & (actual == self._value))
        wide = _wide(actual)
        holds = self.is_known & np.isfinite(wide) & (abs(wide - self._value) <= self._error)
        if keeps_zero_sign and wide.dtype.kind == "f":
            holds &= np.signbit(wide) | ~((self._size == 0) & np.signbit(self._size))
        return np.asarray(holds)

    def describe(self, at: tuple[int, ...]) -> str:
        if not self._is_float or not self._error[at]:
            return ""
        return f" (in f64 {self._value[at]:.10g}, from which reordering may stray by {self._error[at]:.2g})"


def call_reference(function: Callable[..., Sequence[Any]], inputs: Sequence[Array]) -> list[Array]:
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(array) for array in function(*(array.copy() for array in inputs))]
    except Exception as error:  # It is the pattern's code, and may be a user's.
        raise CannotCheck(f"the pattern's reference failed: {type(error).__name__}: {error}") from error


def _check_types(expected: Sequence[Array], actual: Sequence[Array]) -> None:
    want, got = ([f"{array.dtype}{list(array.shape)}" for array in side] for side in (expected, actual))
    if want != got:
        raise WrongTypes(f"expected results of type {', '.join(want)}, got {', '.join(got)}")


def _same_bits(lhs: Array, rhs: Array) -> Array:
    """With all NaNs alike."""
    if lhs.dtype.kind == "c":
        return np.asarray(_same_bits(lhs.real, rhs.real) & _same_bits(lhs.imag, rhs.imag))
    bits = f"u{lhs.itemsize}"
    same = lhs.view(bits) == rhs.view(bits)
    return np.asarray(same if same.all() else same | ((lhs != lhs) & (rhs != rhs)))


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _is_all_finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())


def _any(masks: Sequence[Array]) -> bool:
    return any(mask.any() for mask in masks)
