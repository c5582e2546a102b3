"""The steps on whole functions that go before and after torch-mlir's conversion to StableHLO."""

from shlo_patterns.core.constants import holds_resource, inline_resources
from shlo_patterns.core.driver import Driver
from shlo_patterns.core.host import Operation, host_of
from shlo_patterns.core.types import DYNAMIC, is_tensor, shape_of
from shlo_patterns.core.walking import body_of, has_uses, producer, walk
from shlo_patterns.torch.cleanup.scalars import legalize_scalars, scalars_as_tensors_in_signature
from shlo_patterns.torch.cleanup.tidying import DropIdentity, FoldScalarConversion
from shlo_patterns.torch.dialect import STRICT_SHAPES
from shlo_patterns.torch.leftovers import require_pure

BACKEND_PIPELINE = "torch-backend-to-stablehlo-backend-pipeline"
_PLACEHOLDER = "shlo_passes.placeholder"


def cancel_casts(module: Operation, driver: Driver) -> None:
    """Joins the lowered ops directly. torch-mlir would fold a cast constant into a literal, and change its type."""
    for op in [op for op in walk(module) if op.name == "torch_c.to_builtin_tensor"]:
        source = producer(op.operands[0])
        if (
            source is not None
            and source.name == "torch_c.from_builtin_tensor"
            and source.operands[0].type == op.result.type
        ):
            op.result.replace_all_uses_with(source.operands[0])
            op.erase()
            if not has_uses(source.result):
                driver.note_edit("cancel casts", source)
                source.erase()


def mark_sizes_that_agree(module: Operation, driver: Driver) -> None:
    """Says on each broadcast that no dynamic size expands, where the function promises so. IREE needs to know."""
    ir = host_of(module).ir
    for function in _functions(module):
        for op in walk(function) if STRICT_SHAPES in function.attributes else ():
            if op.name == "stablehlo.dynamic_broadcast_in_dim" and DYNAMIC in (shape := shape_of(op.operands[0])):
                driver.note_edit("mark sizes that agree", op)
                kept = [dim for dim, size in enumerate(shape) if size != 1]
                op.attributes["known_nonexpanding_dimensions"] = ir.DenseI64ArrayAttr.get(kept, module.context)


def add_placeholder_main(module: Operation, _: Driver) -> None:
    """torch-mlir's pipeline wants one function, or one called `main`. `clean_up` erases it again."""
    ir = host_of(module).ir
    if len(_functions(module)) != 1 and "main" not in ir.SymbolTable(module):
        text = f"func.func @main() attributes {{{_PLACEHOLDER}}} {{ return }}"
        body_of(module).append(ir.Operation.parse(text, context=module.context))


def clean_up(module: Operation, driver: Driver) -> None:
    """Leaves only `stablehlo` and `func` ops, ordinary constants, and static shapes wherever they can be known."""
    for function in _functions(module):
        if _PLACEHOLDER in function.attributes:
            function.erase()
        elif len(function.regions[0].blocks):
            scalars_as_tensors_in_signature(function, driver)
            legalize_scalars(function, driver)
            require_pure(function)
            if any(map(holds_resource, walk(function))):
                driver.note_edit("inline resources", function)
                inline_resources(function)
            _make_shapes_static(function, driver)
    driver.apply(module, [DropIdentity(), FoldScalarConversion()])


def _functions(module: Operation) -> list[Operation]:
    return [op.operation for op in body_of(module) if op.operation.name == "func.func"]


def _make_shapes_static(function: Operation, driver: Driver) -> None:
    """Folds the size computations that are constant. The native pass takes a module of one function."""
    ops = walk(function)
    if any(op.name == "func.call" for op in ops) or not any(map(_is_dynamic, ops)):
        return
    driver.note_edit("make shapes static", function)
    host = host_of(function)
    alone = host.ir.Module.create(function.location)
    copy = function.clone(ip=host.ir.InsertionPoint(alone.body))
    host.passmanager.PassManager.parse(f"builtin.module({BACKEND_PIPELINE})", function.context).run(alone.operation)
    copy.operation.move_before(function)
    function.erase()


def _is_dynamic(op: Operation) -> bool:
    return "dynamic_" in op.name or any(is_tensor(x) and not x.type.has_static_shape for x in op.results)
