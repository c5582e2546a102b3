"""`if` and `case` as selects among the results of all branches."""

from collections.abc import Iterator, Sequence
from functools import partial

from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import constant_scalar
from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Block, Operation, Value
from shlo_patterns.core.ops import CONSTANTS, EFFECTFUL, SHARDING_IDENTITIES
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.core.types import DYNAMIC, is_tensor, shape_of, static_shape
from shlo_patterns.core.walking import body_of
from shlo_patterns.emit.regions import can_trap
from shlo_patterns.expand.call import CALLS, called_block, inline
from shlo_patterns.expand.expansion import Expansion, Recipe


class ExpandCase(Expansion):
    root = ("stablehlo.case", "stablehlo.if")

    def recipes(self, op: Operation) -> Iterator[Recipe]:
        branches = [body_of(op, index) for index in range(len(op.regions))]
        known = constant_scalar(op.operands[0])
        if known is not None or len(branches) == 1:
            index = int(not known) if op.name == "stablehlo.if" else 0 if known is None else int(known)
            taken = branches[index if 0 <= index < len(branches) else -1]
            yield Recipe("the branch that is taken", lambda b, _: [b.tensor(x) for x in b.inline(taken, [])])
            return
        for result in op.results:
            static_shape(result, "result")
        for branch in branches:
            _require_harmless(branch, is_guarded=True)
        yield Recipe("selects", partial(_selects, branches))


def _require_harmless(block: Block, *, is_guarded: bool) -> None:
    """Declines a branch that must not run unless it is taken. Only outside nested regions do divisions get a guard."""
    for op in (op.operation for op in list(block)[:-1]):
        is_known = op.name.startswith(("stablehlo.", "chlo.")) or op.name in (*CONSTANTS, *SHARDING_IDENTITIES)
        if op.name in CALLS:
            _require_harmless(called_block(op), is_guarded=is_guarded)
        elif op.name in EFFECTFUL or not is_known:
            raise Decline(f"a branch holds {op.name}, which may have an effect")
        elif op.name == "stablehlo.while":
            raise Decline("a branch holds a loop, which may not end if the branch is not taken")
        elif any(is_tensor(value) and DYNAMIC in shape_of(value) for value in (*op.operands, *op.results)):
            raise Decline(f"a branch holds {op.name} on a dynamic shape, which may not fit if the branch is not taken")
        elif not is_guarded and _may_divide_by_zero(op):
            raise Decline("a region in a branch divides integers, perhaps by zero if the branch is not taken")
        for index in range(len(op.regions)):
            _require_harmless(body_of(op, index), is_guarded=False)


def _may_divide_by_zero(op: Operation) -> bool:
    return can_trap(op) and not constant_scalar(op.operands[1])


def _selects(branches: Sequence[Block], b: Builder, selector: Tensor) -> list[Tensor]:
    # An index out of range takes the last branch, which is so the default.
    last = len(branches) - 1
    if selector.dtype.is_bool:
        taken = [lambda: selector, lambda: ~selector]
    else:
        taken = [partial(b.equal, selector, index) for index in range(last)]
        taken.append(lambda: (selector < 0) | (selector >= last))

    def run(index: int) -> list[Tensor]:
        def copy(op: Operation, mapping: dict[Value, Value]) -> Sequence[Value]:
            if not _may_divide_by_zero(op):
                return list(b.clone(op, mapping).results)
            dividend, divisor = (b.tensor(mapping.get(value, value)) for value in op.operands)
            return [b.reapply(op, [dividend, b.select(taken[index](), divisor, 1)]).value]

        return [b.tensor(value) for value in inline(b, branches[index], [], list(CALLS), copy)]

    results = run(last)
    for index in range(last):
        condition = taken[index]()
        results = [
            other if own.value == other.value else b.select(condition, own, other)
            for own, other in zip(run(index), results, strict=True)
        ]
    return results
