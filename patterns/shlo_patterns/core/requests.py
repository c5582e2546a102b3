"""Carries over to a replacement what the program asks of an op: its accuracy, and its front-end attributes."""

from collections.abc import Sequence

from shlo_patterns.core.errors import Decline
from shlo_patterns.core.host import Attribute, Operation, Value, host_of
from shlo_patterns.core.ops import CONSTANTS
from shlo_patterns.core.walking import entries_of, producer, walk

_FRONT_END = "mhlo.frontend_attributes"
_ACCURACY = "result_accuracy"
_NOT_HANDED_ON = ("raise_scan", "xla.sdy.", "num_batch_dims")
"""The starts of the keys that are about one loop alone, or that describe the shapes of one op."""


def carry_requests(op: Operation, new_ops: Sequence[Operation], results: Sequence[Value]) -> None:
    """`new_ops` may include functions. Declines where an op asks for an accuracy, and no new op can be held to it."""
    asking = [old for old in walk(op) if _FRONT_END in old.attributes or _ACCURACY in old.attributes]
    if not asking:
        return
    by_name: dict[str, list[Operation]] = {}
    for new in (inner for outer in new_ops for inner in walk(outer)):
        by_name.setdefault(new.name, []).append(new)
    givers = [giver for giver in map(producer, results) if giver is not None and giver in new_ops]
    for old in _one_of_each_kind(asking):
        heirs = by_name.get(old.name, [])
        if (accuracy := _accuracy_of(old)) is not None:
            _hold_to(accuracy, heirs, old, is_alone=old == op)
        if old == op:
            copy_tags(op, [new for new in new_ops if new.name not in (*CONSTANTS, "func.func")])
        elif (tags := _tags_of(old)) and not any(tags.items() <= _tags_of(heir).items() for heir in heirs):
            copy_tags(old, heirs or givers)


def _one_of_each_kind(ops: Sequence[Operation]) -> list[Operation]:
    """The first op comes last, so that the attributes of the ops inside it go before its own."""
    kinds = {(op.name, _accuracy_of(op), *_tags_of(op).items()): op for op in ops[1:]}
    return [*kinds.values(), ops[0]]


def _accuracy_of(op: Operation) -> Attribute | None:
    accuracy = op.attributes[_ACCURACY] if _ACCURACY in op.attributes else None  # noqa: SIM401
    return None if "DEFAULT" in str(accuracy) else accuracy


def _hold_to(accuracy: Attribute, heirs: Sequence[Operation], old: Operation, *, is_alone: bool) -> None:
    """Of the ops in a region we cannot tell which became which, so there one of them must have kept it."""
    for heir in heirs if is_alone else ():
        heir.attributes[_ACCURACY] = accuracy
    if not any(kept is not None and kept == accuracy for kept in map(_accuracy_of, heirs)):
        raise Decline(f"{old.name} asks for a result_accuracy, which its replacement could not promise")


def _tags_of(op: Operation) -> dict[str, Attribute]:
    tags = entries_of(op.attributes[_FRONT_END]) if _FRONT_END in op.attributes else {}
    return {key: value for key, value in tags.items() if not key.startswith(_NOT_HANDED_ON)}


def copy_tags(source: Operation, ops: Sequence[Operation]) -> None:
    """Adds the front-end attributes of `source` to those that the ops have."""
    for op in ops if (tags := _tags_of(source)) else ():
        own = entries_of(op.attributes[_FRONT_END]) if _FRONT_END in op.attributes else {}
        op.attributes[_FRONT_END] = host_of(op).ir.DictAttr.get({**tags, **own}, op.context)
