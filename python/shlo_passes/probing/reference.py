"""Decides whether results are those of a module, without taking rounding for a fault.

Results that are close to XLA's pass at once. Otherwise we run the module many times with random errors in each op
that rounds, and with random numbers where the specification leaves a result open. An element may be off by a
multiple of how far that moves it. So a tie, a step or a cancellation excuses only the elements that it reaches.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import ml_dtypes
import numpy as np

from shlo_passes.probing.cases import Case, inline_calls, set_signature
from shlo_passes.verification.editing import rounds_floats
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.host import Block, Operation, Value
from shlo_patterns.core.ops import BRANCHES, CHLO_ELEMENTWISE, op_names
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import F32, Array, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, terminator_of, walk

Runner: TypeAlias = Callable[[str | bytes, Sequence[Sequence[Array]]], list[list[Array]]]
"""Gives XLA's results of a module for each set of inputs."""

_RUNS, _MARGIN, _OFFSETS = 64, 4, 61
_CLOSE = {"float16": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-4, "float64": 1e-9}
"""The relative difference that passes at once."""
_OP_ERROR = {"f16": 2**-9, "bf16": 2**-6, "f32": 2**-18, "f64": 2**-44}
"""The relative error that one op may have. Back ends approximate functions, so it is more than one rounding."""


_ROUNDED_ONCE, _ONE_ROUNDING = op_names("add subtract multiply"), 1 / 16
_ROUNDING = _ROUNDED_ONCE | op_names("divide sqrt rsqrt cbrt")
_APPROXIMATED = CHLO_ELEMENTWISE - {"chlo.square"} | op_names("atan2 cosine log logistic sine tan tanh")
"""Functions that back ends compute to an absolute error, which is large beside a result near 0."""
_AMPLIFYING = _APPROXIMATED | op_names(
    """cholesky complex convolution custom_call dot dot_general exponential exponential_minus_one fft log_plus_one power
    triangular_solve"""
)
"""Ops whose error is that of slightly different operands. So are those with arithmetic in a region."""
_PERIODIC = op_names("cosine sine tan")
"""Their operands count as exact, since a slight change of a large angle would excuse any result."""
_CHOOSING = op_names("clamp maximum minimum reduce reduce_window scatter")
"""Ops that may give either of two NaNs."""
_PARTS = op_names("imag real")
"""In a spectrum, the algorithm decides a zero's sign."""


class Reference:
    def __init__(self, case: Case, run: Runner) -> None:
        self._case, self._run = case, run
        [self.results] = run(case.text, [case.inputs])

    def difference(self, results: Sequence[Array]) -> str:
        """The first element that is wrong, in words; empty if there is none. Only the sizes of results must agree."""
        for number, (result, wanted) in enumerate(zip(results, self.results, strict=True)):
            result = _read_as(wanted, result)
            with np.errstate(all="ignore"):
                if (wrong := ~_is_close(result, wanted)).any():
                    wrong &= ~_is_excused(result, wanted, np.stack([run[number] for run in self._noisy_results]))
            if wrong.any():
                place = tuple(np.argwhere(wrong)[0].tolist())
                return f"out{number}{list(place) if place else ''} is {result[place]}, not {wanted[place]}"
        return ""

    @functools.cached_property
    def _noisy_results(self) -> list[list[Array]]:
        with self._case.opened() as (module, main):
            inline_calls(main)
            length = Noise(main).length
            text = str(module)
        random = np.random.default_rng(0)
        # Small errors let two values come out equal, and large ones carry a value over a step.
        scales = [0, *np.geomspace(1 / 64, 1, _RUNS // 2), *[1] * (_RUNS // 2)]
        tables = [(random.uniform(-1, 1, length) * scale).astype(np.float32) for scale in scales]
        return self._run(text, [[*self._case.inputs, table] for table in tables])


def are_close(results: Sequence[Array], wanted: Sequence[Array]) -> bool:
    with np.errstate(all="ignore"):
        return all(_is_close(_read_as(y, x), y).all() for x, y in zip(results, wanted, strict=True))


def _read_as(wanted: Array, result: Array) -> Array:
    """A signed type may stand in for an unsigned one, with the same bits."""
    stands_in = wanted.dtype.kind == "u" and result.dtype.kind == "i" and result.itemsize == wanted.itemsize
    return (result.view(wanted.dtype) if stands_in else result).reshape(wanted.shape)


def _is_close(result: Array, wanted: Array, slack: Array | float = 0) -> Array:
    if wanted.dtype.kind in "biu":
        return np.asarray(result == wanted)
    limits = ml_dtypes.finfo(wanted.dtype)
    relative = _CLOSE.get(limits.dtype.name, float(limits.eps))
    # XLA flushes subnormal numbers to zero, except in f16.
    floor = float(limits.smallest_subnormal if wanted.dtype == np.float16 else limits.tiny)
    return np.asarray(np.isclose(_wide(result), _wide(wanted), relative, slack + floor, equal_nan=True))


def _is_excused(result: Array, wanted: Array, noisy: Array) -> Array:
    if wanted.dtype.kind in "biu":
        return np.asarray((noisy != wanted).any(0))
    moves = np.where(_is_close(noisy, wanted) & ~np.isfinite(_wide(wanted)), 0, abs(_wide(noisy) - _wide(wanted)))
    spread = moves.max(0)  # Not finite where a NaN or an infinity comes and goes.
    return np.asarray(~np.isfinite(spread) | _is_close(result, wanted, _MARGIN * np.nan_to_num(spread, posinf=0)))


def _wide(x: Array) -> Array:
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


class Noise:
    """Gives `main` a last argument of `length` numbers from -1 to 1, and has them disturb its ops."""

    def __init__(self, main: Operation, *, is_sharp: bool = False) -> None:
        """`is_sharp` takes sums and products to be rounded once, so that a large term excuses little."""
        block, self._is_sharp = body_of(main), is_sharp
        values = [x for op in walk(main) for x in (*op.operands, *op.results) if is_tensor(x)]
        self.length = _OFFSETS + max(math.prod(shape_of(x)) for x in values)
        self._table = block.add_argument(Builder.before(main).type([self.length], F32), main.location)
        self._uses = 0
        self._disturb_block(block)
        set_signature(main, list(terminator_of(block).operands))

    def _disturb_block(self, block: Block) -> None:
        ops = [op.operation for op in block]
        for op, following in itertools.pairwise(ops):
            if op.name in (*BRANCHES, "stablehlo.while"):
                for region in op.regions:
                    self._disturb_block(region.blocks[0])
            elif all(map(is_tensor, (*op.operands, *op.results))):
                self._disturb(op, Builder.before(op), Builder.before(following))

    def _disturb(self, op: Operation, before: Builder, after: Builder) -> None:
        amplifies = op.name in _AMPLIFYING or (op.name in _CHOOSING and rounds_floats(op)) or _makes_complex(op)
        for number, x in enumerate(op.operands):
            if amplifies and element_type(x).real.name in _OP_ERROR and op.name not in _PERIODIC:
                op.operands[number] = self._operand(before, op, number).value
        for result in op.results:
            uses = [(use.owner, use.operand_number) for use in result.uses]
            disturbed = self._result(after, op, after.tensor(result), amplifies)
            for user, number in uses:
                user.operands[number] = disturbed.value

    def _operand(self, b: Builder, op: Operation, number: int) -> Tensor:
        x = b.tensor(op.operands[number])
        if op.name == "stablehlo.power" and number == 1:  # A negative base has a power only for a whole exponent.
            return b.select(b.tensor(op.operands[0]) < 0, x, self._scaled(b, x))
        return self._scaled(b, x)

    def _result(self, b: Builder, op: Operation, x: Tensor, amplifies: bool) -> Tensor:
        if x.dtype.is_integer and (is_open := _where_open(op, b)) is not None:
            return b.select(is_open, self._any_integers(b, x), x)
        if not _is_float(x.value):
            return x
        narrows = op.name == "stablehlo.convert" and element_type(op.operands[0]).bits >= x.dtype.bits
        if amplifies or narrows or op.name in _ROUNDING:
            # A zero may be a subnormal number that was flushed.
            tiny = 2**-24 if x.dtype.name == "f16" else 4 * float(ml_dtypes.finfo(x.dtype.numpy).tiny)
            error = _OP_ERROR[x.dtype.name] / 8 if op.name in _APPROXIMATED else tiny
            share = _ONE_ROUNDING if self._is_sharp and op.name in _ROUNDED_ONCE else 1
            x = self._scaled(b, x, share) + self._numbers(b, x).astype(x.dtype) * error
        elif op.name not in _PARTS:
            # A remainder is exact, but the sign of a NaN that it computes is open.
            is_open_nan = op.name in _CHOOSING or op.name == "stablehlo.remainder"
            return b.select(b.not_equal(x, x) & (self._numbers(b, x) < 0), -x, x) if is_open_nan else x
        return b.select((b.equal(x, 0) | b.not_equal(x, x)) & (self._numbers(b, x) < 0), -x, x)

    def _any_integers(self, b: Builder, like: Tensor) -> Tensor:
        """Small integers, and the limits of the type, which back ends often give for an open result."""
        numbers, (low, high) = self._numbers(b, like), like.dtype.limits
        small = (abs(numbers) * 200).astype(like.dtype)
        return b.select(numbers < -0.5, low, b.select(numbers > 0.5, high, small))

    def _scaled(self, b: Builder, x: Tensor, share: float = 1) -> Tensor:
        error = max(_OP_ERROR[x.dtype.real.name] * share, 2 * float(ml_dtypes.finfo(x.dtype.numpy).eps))
        return x * (1 + (self._numbers(b, x) * error).astype(x.dtype))

    def _numbers(self, b: Builder, like: Tensor) -> Tensor:
        self._uses += 1
        start = self._uses % _OFFSETS
        return b.tensor(self._table)[start : start + math.prod(like.shape)].reshape(like.shape)


def _is_float(value: Value) -> bool:
    return element_type(value).name in _OP_ERROR


def _makes_complex(op: Operation) -> bool:
    """Complex numbers get no errors of their own, so they inherit those of their parts."""
    return op.name == "stablehlo.convert" and element_type(op.result).is_complex


def _where_open(op: Operation, b: Builder) -> Tensor | None:
    """For an op that gives integers, the elements that the specification leaves open."""
    if op.name in ("stablehlo.divide", "stablehlo.remainder"):
        lhs, rhs = map(b.tensor, op.operands)
        return b.equal(rhs, 0) | (b.equal(lhs, lhs.dtype.limits[0]) & b.equal(~rhs, 0))
    if op.name == "stablehlo.convert" and _is_float(op.operands[0]):
        x, (low, high) = b.tensor(op.operands[0]).astype(F32), element_type(op.result).limits
        return ~((x > float(low - 1)) & (x < float(high + 1)))
    return None
