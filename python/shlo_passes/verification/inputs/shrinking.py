"""Simplifies the inputs of a counter-example for as long as it stays one."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from shlo_passes.verification.program import CannotCheck
from shlo_passes.verification.verdict import Difference
from shlo_patterns.core.types import Array


class _OutOfAttempts(Exception):
    pass


def shrink(difference: Difference, find: Callable[[Sequence[Array]], Difference | None], attempts: int) -> Difference:
    shrinker = _Shrinker(difference, find, attempts)
    # A time-out or a crash from here on takes nothing from the difference that is in hand.
    with contextlib.suppress(_OutOfAttempts, CannotCheck), np.errstate(all="ignore"):
        for _ in range(2):  # Simplifying one input can free another.
            shrinker.clear_spans()
            shrinker.simplify_elements()
    return shrinker.best


class _Shrinker:
    def __init__(self, best: Difference, find: Callable[[Sequence[Array]], Difference | None], attempts: int) -> None:
        self.best, self._find, self._attempts = best, find, attempts

    def clear_spans(self) -> None:
        """Sets whole inputs to zero, then their halves, and so on."""
        spans = collections.deque((slot, 0, array.size) for slot, array in enumerate(self.best.inputs))
        while spans:
            slot, start, stop = spans.popleft()
            if not self._try(slot, slice(start, stop), 0) and stop - start > 1:
                middle = (start + stop) // 2
                spans += [(slot, start, middle), (slot, middle, stop)]

    def simplify_elements(self) -> None:
        for slot, type_ in enumerate(self.best.pair.parameters):
            for index in np.flatnonzero(self.best.inputs[slot]).tolist():
                number, place = self.best.inputs[slot].flat[index], slice(index, index + 1)
                if type_.dtype.is_integer:
                    self._bisect(slot, place, int(number))
                elif not type_.dtype.is_bool:
                    any(self._try(slot, place, simpler) for simpler in _simpler_floats(complex(number).real))

    def _bisect(self, slot: int, place: slice, failing: int) -> None:
        if any(self._try(slot, place, small) for small in (1, 2, -1) if abs(small) <= abs(failing)):
            return
        passing = 0
        while abs(failing - passing) > 1:
            # Far apart, halve the number of digits rather than the distance.
            is_far = abs(failing) > 4 * abs(passing) + 64
            root = math.isqrt(abs(failing) * (abs(passing) + 1)) * (1 if failing > 0 else -1)
            middle = root if is_far else (failing + passing) // 2
            passing, failing = (passing, middle) if self._try(slot, place, middle) else (middle, failing)

    def _try(self, slot: int, span: slice, value: float) -> bool:
        """Whether the difference stays with `value` in a span of one input. If so, that is the new best."""
        inputs = list(self.best.inputs)
        old, inputs[slot] = inputs[slot], inputs[slot].copy()
        inputs[slot].reshape(-1)[span] = np.array(value).astype(old.dtype)
        if inputs[slot].tobytes() == old.tobytes():
            return True
        if (attempts := self._attempts) <= 0:
            raise _OutOfAttempts
        self._attempts = attempts - 1
        found = self._find(inputs)
        self.best = found or self.best
        return found is not None


def _simpler_floats(number: float) -> Iterator[float]:
    yield from (1, -1, 2, 3)
    if math.isfinite(number) and number:
        yield math.copysign(float(f"1e{round(math.log10(abs(number)))}"), number)
        yield from (float(f"{number:.{digits}g}") for digits in (1, 2, 4))
