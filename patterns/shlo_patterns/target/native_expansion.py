"""Shows what the bindings' own passes make of a CHLO or deprecated op. A back end runs the same passes first."""

from shlo_patterns.core.emitter import Emitter
from shlo_patterns.core.host import Block, Module, Operation, host_of
from shlo_patterns.core.walking import body_of, walk


def expanded_copy(op: Operation) -> tuple[Module, Block] | None:
    """A block that computes the op's results from its operands without it, and the module that keeps it alive.

    None if the host lacks the pass, or the pass cannot expand the op.
    """
    host, ir = host_of(op), host_of(op).ir
    name = "chlo-legalize-to-stablehlo" if op.name.startswith("chlo.") else "stablehlo-legalize-deprecated-ops"
    if len(op.regions):
        return None
    with op.context, op.location as location:
        try:
            passes = host.passmanager.PassManager.parse(f"builtin.module(func.func({name}))")
        except ValueError:
            return None
        module, types = ir.Module.create(), [value.type for value in op.operands]
        signature = ir.TypeAttr.get(ir.FunctionType.get(types, [value.type for value in op.results]))
        attributes = {"sym_name": ir.StringAttr.get("copy"), "function_type": signature}
        function = ir.Operation.create("func.func", attributes=attributes, regions=1, ip=ir.InsertionPoint(module.body))
        block = ir.Block.create_at_start(function.regions[0], types, [location] * len(types))
        b = Emitter(ir.InsertionPoint(block), location)
        b.create("func.return", b.clone(op, dict(zip(op.operands, block.arguments, strict=True))).results, [])
        try:
            passes.run(module.operation)
        except ir.MLIRError:
            return None
    function = module.body.operations[0]
    return None if any(inner.name == op.name for inner in walk(function)) else (module, body_of(function))
