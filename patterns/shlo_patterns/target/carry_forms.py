"""The forms of loops and branches that mislead a converter which folds, hoists and fuses across their borders."""

from collections.abc import Callable

from shlo_patterns.analysis.aliases import source_of, traced_parts
from shlo_patterns.analysis.folding import is_constant
from shlo_patterns.core.host import Operation, Value
from shlo_patterns.core.types import element_type, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, producer, terminator_of
from shlo_patterns.target.fence_forms import counter_slot


def idle_carries(loop: Operation) -> list[int]:
    """The carries that the body hands on as they are, or that have no elements."""
    body = body_of(loop, 1)
    steps = enumerate(zip(body.arguments, terminator_of(body).operands, strict=True))
    return [slot for slot, (before, after) in steps if after == before or 0 in shape_of(before)]


def copied_carries(loop: Operation) -> list[int]:
    """The carries that the body sets to what it does not compute: a constant, symbols, a carry or an outer value."""
    idle, afters = set(idle_carries(loop)), enumerate(terminator_of(body_of(loop, 1)).operands)
    makers = {(slot, after): producer(source_of(after)) for slot, after in afters if slot not in idle}
    return [
        slot
        for (slot, after), op in makers.items()
        if op is None or op.parent != loop or is_constant(after) or traced_parts(after)
    ]


def constant_starts(loop: Operation) -> list[int]:
    """A loop that only counts is safe, and so a function without arguments can get a value at run time from one."""
    if len(loop.operands) == 1 and counter_slot(loop) is not None:
        return []
    idle = set(idle_carries(loop))
    return [slot for slot, start in enumerate(loop.operands) if slot not in idle and is_constant(start)]


def fusable_captures(op: Operation) -> list[Value]:
    """The values that the regions read from outside, other than constants, `fenced` values and plain arguments."""
    reads = dict.fromkeys(value for region in op.regions for inner in region.blocks[0] for value in inner.operands)
    outer = (value for value in reads if is_tensor(value) and _holder(value) != op)
    return [value for value in outer if not (is_constant(value) or _is_settled(value))]


def _holder(value: Value) -> Operation:
    return value.owner.owner.operation if (op := producer(value)) is None else op.parent


def _is_settled(value: Value) -> bool:
    """An argument of another type is cast on entry, and a region would still read the one that was not."""
    if (op := producer(source_of(value))) is None:
        return element_type(value).name in ("f16", "f32", "i32") or _holder(source_of(value)).name != "func.func"
    if op.name == "stablehlo.convert":  # A fence may have been widened.
        op = producer(op.operands[0])
    return op is not None and op.name in ("stablehlo.and", "stablehlo.maximum")


def _has_detached_branch(case: Operation) -> bool:
    """Whether a `case` in a region has a branch that reads nothing of that region, once constants are hoisted."""
    reads = ([value for inner in region.blocks[0] for value in inner.operands] for region in case.regions)
    is_attached = (any(_holder(x) == case.parent and not is_constant(x) for x in values) for values in reads)
    return case.parent.name != "func.func" and not all(is_attached)


_FUSABLE_CAPTURE = "that reads the result of an op from outside, which may be fused across its border", fusable_captures

CARRY_FORMS: dict[str, tuple[str, Callable[[Operation], object]]] = {
    "case.detached_branch": ("in a region, with a branch that reads no value of that region", _has_detached_branch),
    "case.fusable_capture": _FUSABLE_CAPTURE,
    "while.fusable_capture": _FUSABLE_CAPTURE,
    "while.idle_carry": ("with a carry that never changes", idle_carries),
    "while.copied_carry": ("whose body sets a carry to a value that it does not compute", copied_carries),
    "while.constant_start": ("with a carry that starts as a constant", constant_starts),
}
"""For each form: what follows the op's name in a sentence, and whether an op has the form."""
