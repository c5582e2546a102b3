"""Turns a module into one function `main` of static shapes that holds only core StableHLO."""

from collections.abc import Sequence

from shlo_passes.toolchain.diagnostics import describe_mlir_error
from shlo_passes.verification.annotations import strip_annotations
from shlo_passes.verification.program import CannotCheck
from shlo_passes.verification.worker.editing import builder_before, replace_op, set_results
from shlo_passes.verification.worker.prepare.chlo_scans import expand_scans
from shlo_patterns.core.builder import Builder
from shlo_patterns.core.constants import inline_resources
from shlo_patterns.core.host import Module, Operation, Value, host_of
from shlo_patterns.core.types import DYNAMIC, Shape, element_type, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, terminator_of, walk

_CALLEE_ATTRIBUTES = {"func.call": "callee", "stablehlo.composite": "decomposition"}
_TO_CORE = "cse,func.func(chlo-legalize-to-stablehlo,stablehlo-legalize-deprecated-ops)"
_TO_STATIC = (
    "func.func(shape-legalize-to-stablehlo),stablehlo-refine-shapes,func.func(stablehlo-canonicalize-dynamism),cse"
)
_STATIC_FORMS = {
    "stablehlo.dynamic_iota": ("stablehlo.iota", "iota_dimension"),
    "stablehlo.dynamic_reshape": ("stablehlo.reshape", None),
    "stablehlo.dynamic_broadcast_in_dim": ("stablehlo.broadcast_in_dim", "broadcast_dimensions"),
}
_WITH_SIZE_OPERANDS = ("stablehlo.dynamic_gather", "stablehlo.dynamic_pad", "stablehlo.real_dynamic_slice")
# Their results come from outside the module.
_NOT_A_FUNCTION = frozenset(
    f"stablehlo.{name}"
    for name in """
    all_gather all_reduce all_to_all collective_broadcast collective_permute custom_call infeed outfeed recv
    reduce_scatter rng send
    """.split()  # noqa: SIM905
)


def flatten(module: Module, entry: str, shapes: Sequence[Shape]) -> Operation:
    ir = host_of(module).ir
    function = ir.SymbolTable(module.operation)[entry].operation
    if len(function.regions[0].blocks) != 1:
        raise CannotCheck("the function has several blocks")
    _inline_calls(module, function)
    strip_annotations(function)
    for op in [op for op in module.body if op.operation != function]:
        op.erase()
    for name in list(module.operation.attributes):
        del module.operation.attributes[name]
    function.attributes["sym_name"] = ir.StringAttr.get("main")
    function.attributes["sym_visibility"] = ir.StringAttr.get("public")
    _fix_signature(function, shapes)
    expand_scans(function)
    _run(_TO_CORE, module)
    inline_resources(function)
    if _first_dynamic(function) or any(op.name in _WITH_SIZE_OPERANDS for op in walk(function)):
        _run(_TO_STATIC, module)
    _refuse_what_cannot_run(function)
    _drop_shape_operands(function)
    return function


def _inline_calls(module: Module, function: Operation) -> None:
    symbols = host_of(module).ir.SymbolTable(module.operation)
    for _ in module.body:  # Without recursion, calls nest no deeper than there are functions.
        calls = [op for op in walk(function) if op.name in _CALLEE_ATTRIBUTES]
        if not calls:
            break
        for call in calls:
            name = call.attributes[_CALLEE_ATTRIBUTES[call.name]].value
            if len(symbols[name].regions[0].blocks) != 1 or symbols[name].operation == function:
                raise CannotCheck(f"the function {name!r} is recursive, or has no body of one block")
            replace_op(call, builder_before(call).inline(body_of(symbols[name]), call.operands))
    for op in reversed(walk(function)):
        if op.name in _CALLEE_ATTRIBUTES:
            raise CannotCheck("a function is recursive")
        if op.name == "sdy.named_computation":
            replace_op(op, builder_before(op).inline(body_of(op), op.operands))
        elif op.name == "arith.constant" and is_tensor(op.result):
            value = {"value": op.attributes["value"]}
            replace_op(op, builder_before(op).create("stablehlo.constant", [], [op.result.type], value).results)


def _fix_signature(function: Operation, shapes: Sequence[Shape]) -> None:
    """Gives the arguments their static shapes, and returns the members of a tuple one by one."""
    block = body_of(function)
    b = builder_before(block.operations[0])
    for argument, shape in zip(block.arguments, shapes, strict=True):
        if shape_of(argument) != shape:
            argument.set_type(b.type(shape, element_type(argument)))
    end = terminator_of(block)
    set_results(function, [leaf for value in end.operands for leaf in _leaves(builder_before(end), value)])


def _leaves(b: Builder, value: Value) -> list[Value]:
    if not isinstance(value.type, b.ir.TupleType):
        return [value]
    members = [
        b.create("stablehlo.get_tuple_element", [value], [value.type.get_type(i)], {"index": b.attribute(f"{i} : i32")})
        for i in range(value.type.num_types)
    ]
    return [leaf for member in members for leaf in _leaves(b, member.result)]


def _run(pipeline: str, module: Module) -> None:
    host = host_of(module)
    try:
        host.passmanager.PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
    except host.ir.MLIRError as error:
        raise CannotCheck(describe_mlir_error(error).splitlines()[0].rpartition("error: ")[2]) from None


def _first_dynamic(function: Operation) -> Operation | None:
    for op in walk(function):
        if any(is_tensor(result) and DYNAMIC in shape_of(result) for result in op.results):
            return op
    return None


def _drop_shape_operands(function: Operation) -> None:
    """A static result type says all that a computed shape does."""
    for op in reversed(walk(function)):
        if op.name in _STATIC_FORMS:
            name, attribute = _STATIC_FORMS[op.name]
            attributes = {attribute: op.attributes[attribute]} if attribute else {}
            static = builder_before(op).create(name, list(op.operands)[:-1], [op.result.type], attributes)
            replace_op(op, static.results)


def _refuse_what_cannot_run(function: Operation) -> None:
    for op in walk(function):
        if op.name == "stablehlo.custom_call":
            raise CannotCheck(f"the custom call {op.attributes['call_target_name'].value!r} cannot run")
        if op.name in _NOT_A_FUNCTION or not op.name.startswith(("stablehlo.", "func.")):
            raise CannotCheck(f"{op.name} cannot run on the interpreter")
    if op := _first_dynamic(function):
        raise CannotCheck(f"the sizes of {op.name} do not follow from those of the arguments")
