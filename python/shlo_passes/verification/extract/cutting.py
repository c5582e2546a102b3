"""Cuts a rewrite out of its module, in any host, as two small modules."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from shlo_passes.verification.annotations import strip_annotations
from shlo_passes.verification.extract.surroundings import (
    ancestors,
    constant_origin,
    holds_weights,
    in_order,
    likely_links,
    links,
    size_arithmetic,
)
from shlo_passes.verification.pair import Allowance, NumpyFunction, Pair
from shlo_passes.verification.program import CannotCheck, Program, TensorType, text_of
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.calls import CALLS, functions_called
from shlo_patterns.core.driver import Rewrite
from shlo_patterns.core.emitter import Emitter
from shlo_patterns.core.host import Module, Operation, Value, host_of
from shlo_patterns.core.matrix_ops import UNREAD, read_matrix_op
from shlo_patterns.core.pattern import Reference
from shlo_patterns.core.walking import free_values, has_uses, producer, walk


@dataclass(frozen=True)
class Cut:
    key: Hashable
    """A key that equal rewrites share."""
    pair: Pair
    with_weights: Callable[[], Pair] | None = None
    """If large constants were made inputs: the pair that has them as they are."""


def cut_out(rewrite: Rewrite) -> Cut:
    allowance = Allowance.of(rewrite.contract, rewrite.op.name)
    if rewrite.contract.reference:
        return _cut_between_casts(rewrite, rewrite.contract.reference, allowance)
    old_ops, old_results = [rewrite.op], list(rewrite.op.results)
    if rewrite.op.name == "func.return":  # What it returns stands for its results.
        old_ops, old_results = [], list(rewrite.op.operands)
        rewrite = replace(rewrite, new_ops=rewrite.new_ops[:-1], results=list(rewrite.new_ops[-1].operands))
    if rewrite.contract._by_residual:
        return _cut_matrix_op(rewrite)
    operands = free_values([rewrite.op])
    made = {result for op in rewrite.new_ops for result in op.results}
    used = [*free_values(rewrite.new_ops), *(value for value in rewrite.results if value not in made)]
    origins = {value: constant_origin(value) for value in (*operands, *used)}
    variables = [value for value in operands if origins[value] is None]
    reached = [value for value in used if value not in operands and origins[value] is None]
    proved = dict(rewrite.contract._ranges)  # An operand that is proved to be one number may well be ignored.
    ignored = [value for value in variables if value not in used and value not in proved]
    around = links(variables, reached, [op.operation for op in rewrite.contract.relies_on])
    around += likely_links(variables, ignored) if reached or ignored else []
    around += size_arithmetic(rewrite.op)
    origins |= {value: constant_origin(value) for value in free_values(around) if value not in origins}
    constants = {value: ops for value, ops in origins.items() if ops}
    weights = [value for value, ops in constants.items() if value in used and holds_weights(ops)]
    # A pattern owes nothing for a result that nobody reads.
    live = [i for i, result in enumerate(rewrite.op.results) if has_uses(result)] or range(len(rewrite.results))

    def build(left_out: Sequence[Value]) -> Callable[[], Pair]:
        shared = in_order([*around, *(op for value, ops in constants.items() if value not in left_out for op in ops)])
        defined = made | {result for op in shared for result in op.results}
        inputs = [value for value in dict.fromkeys([*operands, *used, *free_values(shared)]) if value not in defined]
        parameters = tuple(map(TensorType.of, inputs))
        span = rewrite.contract._read_span
        ranges = tuple((number, proved[value]) for number, value in enumerate(inputs) if value in proved)
        before = _module(inputs, [*shared, *old_ops], [old_results[i] for i in live], rewrite.op, span)
        after = _module(inputs, [*shared, *rewrite.new_ops], [rewrite.results[i] for i in live], rewrite.op, span)
        return lambda: Pair(
            Program(text_of(before), drops_partial_windows=allowance.drops_partial_windows),
            Program(text_of(after)),
            parameters,
            allowance,
            ranges=ranges,
        )

    pair = build(weights)()
    return Cut(pair, pair, build([]) if weights else None)


def _cut_matrix_op(rewrite: Rewrite) -> Cut:
    """Constants become inputs too, and a result that nobody reads is still needed to judge the others."""
    op, inputs = rewrite.op, free_values([rewrite.op])
    kept = [number for number, role in enumerate(read_matrix_op(op).results) if role != UNREAD]
    before, after = (
        Program(text_of(_module(inputs, ops, [results[number] for number in kept], op)))
        for ops, results in (([op], list(op.results)), (rewrite.new_ops, rewrite.results))
    )
    pair = Pair(before, after, tuple(map(TensorType.of, inputs)), Allowance(by_residual=True))
    return Cut(pair, pair)


def _cut_between_casts(rewrite: Rewrite, reference: Reference, allowance: Allowance) -> Cut:
    casts_in = {op.operands[0]: op for op in rewrite.new_ops if len(op.operands) == 1 and len(op.results) == 1}
    casts_out = [producer(value) for value in rewrite.results]
    if not all(value in casts_in for value in reference.inputs) or not set(casts_out) <= set(rewrite.new_ops):
        raise CannotCheck("the replacement does not stand between casts, as its reference requires")
    casts = {*(casts_in[value] for value in reference.inputs), *casts_out}
    inputs = [casts_in[value].result for value in reference.inputs]
    results = [op.operands[0] for op in casts_out if op is not None]
    between = [op for op in rewrite.new_ops if op not in casts]
    if any(value not in inputs for value in free_values(between)):
        raise CannotCheck("the replacement uses a value that is no input of its reference")
    after = Program(text_of(_module(inputs, between, results, rewrite.op)))
    pair = Pair(
        NumpyFunction(reference.compute, reference.make_valid), after, tuple(map(TensorType.of, inputs)), allowance
    )
    # Two references are the same if their ops are, with the constants that those take.
    original = in_order([*ancestors(rewrite.op.operands, stop=reference.inputs), rewrite.op])
    meaning = text_of(
        _module(list(dict.fromkeys([*reference.inputs, *free_values(original)])), original, [], rewrite.op)
    )
    return Cut((meaning, after, allowance), pair)


def _module(
    inputs: Sequence[Value],
    ops: Sequence[Operation],
    results: Sequence[Value],
    site: Operation,
    span: tuple[int, range] | None = None,
) -> Module:
    """A module whose `main` holds copies of the ops. A copied constant shares its data. `span` trims the results."""
    ir = host_of(site).ir
    with site.context, ir.Location.unknown() as location:
        module = ir.Module.create()
        top, types = Emitter(ir.InsertionPoint(module.body), location), [value.type for value in inputs]
        attributes = {"sym_name": ir.StringAttr.get("main")}
        main = ir.Operation.create("func.func", attributes=attributes, regions=1, ip=ir.InsertionPoint(module.body))
        block = ir.Block.create_at_start(main.regions[0], types, [location] * len(types))
        body, copies = Builder(ir.InsertionPoint(block), location), dict(zip(inputs, block.arguments, strict=True))
        if ops and ops[-1].name == "func.return":  # It has no results, and what counts is what it returns.
            ops, results = ops[:-1], list(ops[-1].operands)
        for op in ops:
            copies.update(zip(op.results, body.clone(op, copies).results, strict=True))
        results = [copies[value] for value in results]
        if span:
            results = [body.tensor(value).slice(span[0], span[1].start, span[1].stop).value for value in results]
        body.create("func.return", results, [])
        main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, [x.type for x in results]))
        functions = functions_called(ops)
        callees = [top.clone(function, {}) for function in functions.values()]
        _rename(module, callees, {name: f"callee{number}" for number, name in enumerate(functions)})
        for function in (main, *callees):
            strip_annotations(function)
    return module


def _rename(module: Module, callees: Sequence[Operation], names: Mapping[str, str]) -> None:
    """Renames the helpers. Front ends name each copy differently, which would hide that two rewrites are equal."""
    ir = host_of(module).ir
    for function, name in zip(callees, names.values(), strict=True):
        function.attributes["sym_name"] = ir.StringAttr.get(name)
    for op in walk(module.operation) if names else ():
        for key in CALLS.values():
            if key in op.attributes and (old := getattr(op.attributes[key], "value", "")) in names:
                op.attributes[key] = ir.FlatSymbolRefAttr.get(names[old])
        if (key := "called_computations") in op.attributes:
            called = [names.get(symbol.value, symbol.value) for symbol in op.attributes[key]]
            op.attributes[key] = ir.ArrayAttr.get([ir.FlatSymbolRefAttr.get(name) for name in called])
