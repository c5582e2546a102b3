"""What the Torch tests share. PyTorch is imported on first use, since the quick suite is collected without it."""

import warnings

import ml_dtypes
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from shlo_passes.pipeline.parsing import parse_pipeline
from shlo_passes.pipeline.running import Pipeline
from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from support import assert_same_bits, interpret, op_names

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int64, np.int32, np.int16, np.int8, np.uint8]
_SPELLINGS = {"bool": "i1", "bfloat16": "bf16", "complex64": "complex<f32>"}
few_examples = settings(max_examples=settings().max_examples // 3)


def values(rng, shape, dtype):
    """Small numbers, whose sums and products are exact in every type."""
    array = rng.integers(-4, 5, shape)
    return np.asarray(array > 0 if dtype is np.bool_ else array).astype(dtype)


def rngs():
    return st.integers(0, 2**32 - 1).map(np.random.default_rng)


def to_torch(x):
    import torch

    if isinstance(x, list):
        return [to_torch(element) for element in x]
    if not isinstance(x, np.ndarray):
        return x
    return (
        torch.from_numpy(x.astype(np.float32)).bfloat16() if x.dtype.name == "bfloat16" else torch.from_numpy(x.copy())
    )


def to_numpy(x):
    x = x.detach()
    return x.float().numpy().astype(ml_dtypes.bfloat16) if "bfloat16" in str(x.dtype) else x.numpy()


def eager(op, *arguments):
    """The results of `torch.ops.aten.<op>`, as a list of arrays."""
    import torch

    name, _, overload = op.partition(".")
    function = getattr(getattr(torch.ops.aten, name), overload or "default")
    named = {parameter.name: to_torch(x) for parameter, x in zip(function._schema.arguments, arguments, strict=False)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = function(**named)
    return [to_numpy(x) for x in (results if isinstance(results, tuple) else [results])]


def _type(array, dynamic):
    sizes = ",".join("?" if dynamic and size > 1 else str(size) for size in array.shape)
    name = array.dtype.name
    element = _SPELLINGS.get(name) or name.replace("uint", "ui").replace("int", "si").replace("float", "f")
    return f"!torch.vtensor<[{sizes}],{element}>"


def module_of(op, arguments, results, dynamic=False):
    """A module of one `torch.operator`, which takes the arrays among the arguments; and those arrays."""
    inputs, lines = [], []

    def operand(x):
        if isinstance(x, np.ndarray):
            inputs.append(x)
            return f"%in{len(inputs) - 1}", _type(x, dynamic)
        if isinstance(x, list):
            names, types = zip(*map(operand, x), strict=True)
            type_ = "!torch.list<optional<vtensor>>"
            text = f"torch.prim.ListConstruct {', '.join(names)} : ({', '.join(types)}) -> {type_}"
        else:
            kind = "none" if x is None else type(x).__name__
            literal = {"none": "", "str": f'"{x}"', "float": f"{x:.17e}" if kind == "float" else ""}
            type_, text = f"!torch.{kind}", f"torch.constant.{kind} {literal.get(kind, str(x).lower())}"
        lines.append(f"%v{len(lines)} = {text}")
        return f"%v{len(lines) - 1}", type_

    names, types = zip(*map(operand, arguments), strict=True)
    returned = ", ".join(f"%out{place}" for place in range(len(results)))
    result_types = ", ".join(_type(x, dynamic) for x in results)
    parameters = ", ".join(f"%in{place}: {_type(x, dynamic)}" for place, x in enumerate(inputs))
    lines.append(
        f'{returned} = torch.operator "torch.aten.{op}"({", ".join(names)}) : ({", ".join(types)}) -> ({result_types})'
    )
    body = "\n".join(lines)
    return (
        f"func.func @main({parameters}) -> ({result_types}) {{\n{body}\nreturn {returned} : {result_types}\n}}",
        inputs,
    )


def lowered(text, observer=None):
    """The text after `torch-to-stablehlo`, which must be pure."""
    result = str(Pipeline(parse_pipeline("torch-to-stablehlo"), observer).run(read_module(source_from(text))))
    assert {name.partition(".")[0] for name in op_names(result)} <= {"builtin", "func", "stablehlo"}
    assert "dense_resource" not in result
    return result


def assert_close(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-12}.get(expected.dtype.name)
    if tolerance is None:
        np.testing.assert_array_equal(actual, expected)
    else:
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        scale = abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_matches_eager(op, *arguments, dynamic=False, compare=assert_same_bits, expected=None):
    """Both the op's StableHLO and its NumPy reference give PyTorch's results, and the reference draws valid inputs."""
    expected = expected or eager(op, *arguments)
    text, inputs = module_of(op, arguments, expected, dynamic)
    seen = []

    def observe(rewrite):
        if reference := rewrite.contract.reference:
            seen.append((reference, [value.arg_number for value in reference.inputs]))

    result = lowered(text, observe)
    [(reference, order)] = seen
    assert dynamic or "?" not in result
    for results in (interpret(result, *inputs), reference.compute(*(inputs[place] for place in order))):
        for actual, wanted in zip(results, expected, strict=True):
            compare(actual, wanted)
    wild = [x * 37 - 11 if x.dtype.kind == "i" else np.roll(~x, 1) if x.dtype == bool else x for x in inputs]
    repaired = reference.make_valid(*(np.array(wild[place]) for place in order))
    valid = (repaired[order.index(place)] for place in range(len(inputs)))

    def redrawn(x):
        return [redrawn(y) for y in x] if isinstance(x, list) else next(valid) if isinstance(x, np.ndarray) else x

    eager(op, *map(redrawn, arguments))


def exported(function, *inputs, output_type="raw", dynamic_dims=None):
    """What `export_and_import` gives for a function or a model. `dynamic_dims` lists some for each input."""
    import torch
    from torch_mlir import fx

    class Model(torch.nn.Module):
        def forward(self, *arguments):
            return function(*arguments)

    model, shapes = function, None
    if dynamic_dims:
        shapes = tuple(dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for dims in dynamic_dims)
    if not isinstance(function, torch.nn.Module):
        model, shapes = Model(), shapes and (shapes,)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"output_type": output_type, "dynamic_shapes": shapes, "backend_legal_ops": ["aten.fmod.Tensor"]}
        return str(fx.export_and_import(model, *inputs, **options))
