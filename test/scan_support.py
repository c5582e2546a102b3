"""What the tests of `raise-scan` share: loops from JAX, and comparing them before and after."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax
from jax._src.interpreters import mlir as jax_mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func, stablehlo

from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_patterns.core.driver import Driver
from shlo_patterns.scan.patterns import ExpandChloScan
from support import assert_same_bits, interpret, op_names, rewritten

_TOLERANCES = {"float16": 2e-2, "bfloat16": 1e-1, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-11}


def module_of(function, *inputs):
    with jax.enable_x64(any(np.asarray(x).dtype.name in ("float64", "int64", "uint64") for x in inputs)):
        return jax.jit(function, keep_unused=True).lower(*inputs).as_text()


def exported_module(function, specs):
    """The module for arguments that are spelled as for `drawn`, with a letter for each symbolic size."""
    scope, arguments = jax.export.SymbolicScope(), []
    for name, sizes in (spec.split(":") for spec in specs):
        shape = jax.export.symbolic_shape(sizes.replace("x", ","), scope=scope)
        arguments.append(jax.ShapeDtypeStruct(shape, drawn(name, np.random.default_rng(0)).dtype))
    return jax.export.export(jax.jit(function, keep_unused=True))(*arguments).mlir_module()


def with_sizes(spec, sizes):
    name, shape = spec.split(":")
    return f"{name}:{'x'.join(str(sizes.get(size, size)) for size in shape.split('x'))}"


def at_sizes_of(text, inputs):
    """A module with dynamic shapes, made static as JAX does before it compiles one."""
    with jax_mlir.make_ir_context(), ir.Location.unknown():
        module = ir.Module.parse(text)
        inner = ir.SymbolTable(module.operation)["main"]
        inner.attributes["sym_name"], inner.attributes["sym_visibility"] = map(
            ir.StringAttr.get, ("dynamic", "private")
        )
        types = [
            ir.RankedTensorType.get(x.shape, t.element_type) for x, t in zip(inputs, inner.type.inputs, strict=True)
        ]
        main = func.FuncOp("main", (types, inner.type.results), ip=ir.InsertionPoint(module.body))
        with ir.InsertionPoint(main.add_entry_block()):
            func.ReturnOp(func.CallOp(inner, [*map(stablehlo.convert, inner.type.inputs, main.arguments)]).results)
        return str(jax_mlir.refine_polymorphic_shapes(module))


def drawn(spec, rng):
    """An array from a spelling such as `f32:5x3`. Floats lie between -1 and 1, and integers between -9 and 9."""
    name, _, sizes = spec.partition(":")
    shape = [int(size) for size in sizes.split("x") if size]
    if name == "b":
        return np.asarray(rng.random(shape) < 0.3)
    if name[0] in "iu":
        return np.asarray(rng.integers(-9 * (name[0] == "i"), 10, shape), f"{name[0]}{int(name[1:]) // 8}")
    if name == "c64":
        return np.asarray(0.7 * (rng.uniform(-1, 1, shape) + 1j * rng.uniform(-1, 1, shape)), np.complex64)
    return np.asarray(rng.uniform(-1, 1, shape), ml_dtypes.bfloat16 if name == "bf16" else f"float{name[1:]}")


def raised(text, options=""):
    """The module after `raise-scan`, which must leave no loop. A `chlo.scan` becomes one that can be run."""
    after, remarks = rewritten(text, f"raise-scan{{{options}}}")
    assert "stablehlo.while" not in op_names(after), [remark.message for remark in remarks]
    return runnable(after)


def runnable(text):
    """The module with each `chlo.scan` as a loop."""
    if "chlo.scan" not in text:
        return text
    module = read_module(source_from(text))
    Driver("expand").apply(module.operation, [ExpandChloScan(None)])
    return str(module)


def assert_close(actual, expected):
    """Exact for integers and bools. Floats may differ by rounding, relative to the largest."""
    for got, want in zip(actual, expected, strict=True):
        if want.dtype.name not in _TOLERANCES:
            assert_same_bits(got, want)
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        tolerance, got, want = _TOLERANCES[want.dtype.name], got.astype(complex), want.astype(complex)
        scale = abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale)


def assert_raises_and_agrees(text, inputs, options="", run=interpret):
    assert_close(run(raised(text, options), *inputs), interpret(text, *inputs))


def scan(step, start, **options):
    """A function of sequences that gives the last state and every state."""

    def run(*xs):
        def body(h, x):
            h = step(h, *x)
            return h, h

        return lax.scan(body, start(*(x[0] for x in xs)) if callable(start) else start, xs, **options)

    return run


def gradient(function, count=1):
    def loss(*xs):
        return sum(jnp.sum(jnp.sin(y)) for y in jax.tree.leaves(function(*xs)))

    return jax.grad(loss, range(count))


def zeros(*xs):
    return jnp.zeros_like(xs[-1])


def first(*xs):
    return xs[-1]


def case(function, specs):
    rng = np.random.default_rng(0)
    inputs = [drawn(spec, rng) for spec in specs]
    return module_of(function, *inputs), inputs


gated = scan(lambda h, a, x: a * h + x, zeros)
