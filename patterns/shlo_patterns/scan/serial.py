"""Builds the loop that is left once its matrix products are taken out."""

from collections.abc import Sequence

from shlo_patterns.analysis.loops.graph import in_order
from shlo_patterns.core.tensor import Tensor
from shlo_patterns.emit.layout import reshaped
from shlo_patterns.scan.batching.values import BatchedValues
from shlo_patterns.scan.marks import mark_finished
from shlo_patterns.scan.plan import SerialLoop


def run_serially(values: BatchedValues, serial: SerialLoop, firsts: Sequence[Tensor]) -> list[Tensor]:
    """Binds the stacked nodes in `values`, and gives the last states. States are compact tensors of one step."""
    if not serial.states:
        return []
    b, states = values.b, serial.states
    roots = [*(state.after for state in states), *serial.stacked]
    inside = in_order(roots, lambda node: node.varies and node not in serial.products)
    inputs = dict.fromkeys([*roots, *(x for node in inside for x in node.operands)])
    early = {node: values.full(node) for node in inputs if node in serial.products}
    invariants = {node: values.value(node) for node in inputs if not node.varies and node.operands}

    def body(step: Tensor, *carries: Tensor) -> list[Tensor]:
        one = values.at(range(1), step)
        for node, value in invariants.items():
            one.bind(node, value)
        for node, stack in early.items():
            one.bind(node, b.dynamic_slice(stack, [step, *[0] * len(node.shape)], [1, *node.shape]))
        for state, carry in zip(states, carries, strict=False):
            one.bind(state.before, carry.reshape([1, *carry.shape]))
        stacks = zip(serial.stacked, carries[len(states) :], strict=True)
        return [
            *(one.single(state.after) for state in states),
            *(b.dynamic_update_slice(x, one.full(node), [step, *[0] * len(node.shape)]) for node, x in stacks),
        ]

    blanks = [b.constant(0, node.dtype).broadcast([values.count, *node.shape]) for node in serial.stacked]
    results = b.for_loop(values.count, [*(reshaped(b, x, x.shape[1:]) for x in firsts), *blanks], body)
    mark_finished(b, results[0])
    for node, stack in zip(serial.stacked, results[len(states) :], strict=True):
        values.bind(node, stack)
    return [last.reshape([1, *last.shape]) for last in results[: len(states)]]
