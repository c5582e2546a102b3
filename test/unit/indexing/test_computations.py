"""Update computations beyond one arithmetic op, and sums and products of many updates."""

import numpy as np
import pytest

from shlo_patterns.core.types import dtype_named
from support import assert_same_bits, interpret, op_names, rewritten, run_on_xla, tool

STRATEGIES = ["rows", "slices", "onehot", "loop"]
INDICES = np.array([2, 9, 0, 2, -1, 2], np.int32)


def scatter(body, *, element="i32", computed=None, size=4, count=6, flags="", before="", after=""):
    """`x[i] = body(x[i], u)` on rows of two elements. `$` is the scalar type."""
    scalar, result = f"tensor<{computed or element}>", f"tensor<2x{size}x{computed or element}>"
    types = f"tensor<2x{size}x{element}>", f"tensor<{count}xi32>", f"tensor<2x{count}x{element}>"
    return f"""func.func @main(%x: {types[0]}, %i: {types[1]}, %u: {types[2]}) -> {result} {{
      {before}
      %r = "stablehlo.scatter"(%x, %i, %u) ({{ ^bb0(%old: $, %new: $):
        {body}
        stablehlo.return %v : $
      }}) {{{flags} scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [1],
           scatter_dims_to_operand_dims = [1], index_vector_dim = 1>}} : ({", ".join(types)}) -> {result}
      return %r : {result}
    }}
    {after}""".replace("$", scalar)


def lowered(text, strategy):
    after, remarks = rewritten(text, f"lower-scatter{{strategy={strategy}}}")
    assert [remark.rewritten for remark in remarks] == [True], str(remarks[0])
    return after


def in_order(combine, x, indices, updates):
    x = x.copy()
    for index, update in zip(indices, updates.T, strict=True):
        if 0 <= index < x.shape[1]:
            x[:, index] = combine(x[:, index], update)
    return x


X, U = np.arange(1, 9, dtype=np.int32).reshape(2, 4) * 100, np.array([[3, 0, 5, 2, 0, 7], [1, 0, 2, 3, 0, 4]], np.int32)
CALL = scatter(
    "%v = func.call @step(%old, %new) : ($, $) -> $",
    after="""func.func private @step(%a: $, %b: $) -> $ {
      %s = stablehlo.add %a, %a : $  %t = stablehlo.subtract %s, %b : $  return %t : $ }""",
)
CAPTURE = scatter(
    "%s = stablehlo.multiply %new, %k : $  %v = stablehlo.add %old, %s : $",
    before="%k = stablehlo.constant dense<5> : $",
)
BRANCH = scatter(
    """%p = stablehlo.compare GT, %old, %new : ($, $) -> tensor<i1>
    %v = "stablehlo.if"(%p) ({ %d = stablehlo.subtract %old, %new : $  stablehlo.return %d : $ },
                            { stablehlo.return %new : $ }) : (tensor<i1>) -> $"""
)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("text", "combine"),
    [
        (CALL, lambda old, new: 2 * old - new),
        (CAPTURE, lambda old, new: old + 5 * new),
        # The updates that are dropped are zero, and a division by one of them would stop the interpreter.
        (scatter("%v = stablehlo.divide %old, %new : $"), lambda old, new: old // new),
        (
            scatter("%c = stablehlo.constant dense<60> : $  %v = stablehlo.divide %c, %new : $"),
            lambda old, new: 60 // new,
        ),
    ],
    ids=["call", "capture", "divide", "divide-term"],
)
def test_any_elementwise_computation(text, combine, strategy):
    assert_same_bits(interpret(lowered(text, strategy), X, INDICES, U)[0], in_order(combine, X, INDICES, U))


@pytest.mark.parametrize("strategy", ["rows", "slices", "loop", "auto"])
def test_a_computation_that_branches_runs_on_scalars(strategy):
    expected = in_order(lambda old, new: np.where(old > new, old - new, new), X, INDICES, U)
    assert_same_bits(interpret(lowered(BRANCH, strategy), X, INDICES, U)[0], expected)


def test_onehot_names_the_op_that_is_not_elementwise():
    [remark] = rewritten(BRANCH, "lower-scatter{strategy=onehot}")[1]
    assert remark.message == "onehot: the update computation holds stablehlo.if, which is not elementwise"


def test_a_computation_with_an_effect_is_declined():
    text = scatter("%v = stablehlo.custom_call @log(%new) {has_side_effect = true} : ($) -> $")
    [remark] = rewritten(text, "lower-scatter{strategy=loop}")[1]
    assert "stablehlo.custom_call, which may have an effect" in remark.message


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_wider_computation_promotes_the_result(strategy):
    text = scatter("%v = stablehlo.add %old, %new : $", element="i8", computed="i32")
    x, updates = np.full((2, 4), 100, np.int8), np.full((2, 6), 90, np.int8)
    expected = in_order(np.add, x.astype(np.int32), INDICES, updates)
    assert_same_bits(interpret(lowered(text, strategy), x, INDICES, updates)[0], expected)


def test_unique_indices_let_any_computation_run_at_once():
    body = "%s = stablehlo.multiply %old, %old : $  %v = stablehlo.subtract %s, %new : $"
    text = scatter(body, size=3000, count=2000, flags="unique_indices = true,")
    after = lowered(text, "onehot")
    assert len(op_names(after)) < 100
    random = np.random.default_rng(0)
    x, updates = (
        random.integers(99, size=(2, 3000), dtype=np.int32),
        random.integers(99, size=(2, 2000), dtype=np.int32),
    )
    indices = random.permutation(3100)[:2000].astype(np.int32) - 50
    expected = in_order(lambda old, new: old * old - new, x, indices, updates)
    assert_same_bits(run_on_xla(after, x, indices, updates)[0], expected)


@pytest.mark.parametrize(("element", "dtype"), [("i8", np.int8), ("ui32", np.uint32), ("i64", np.int64)])
def test_integer_sums_by_matrix_product_wrap_exactly(element, dtype):
    after = lowered(scatter("%v = stablehlo.add %old, %new : $", element=element, size=700, count=5000), "onehot")
    assert "stablehlo.dot_general" in op_names(after)
    random = np.random.default_rng(0)
    x, updates = (np.frombuffer(random.bytes(2 * n * dtype().nbytes), dtype).reshape(2, n) for n in (700, 5000))
    indices = np.minimum(random.integers(-5, 3000, 5000, np.int32), 699)
    assert_same_bits(run_on_xla(after, x, indices, updates)[0], in_order(np.add, x, indices, updates))


def test_float_sums_by_matrix_product_keep_infinities_and_zeros_apart():
    after = lowered(scatter("%v = stablehlo.add %old, %new : $", element="f32", size=900, count=3000), "onehot")
    assert "stablehlo.dot_general" in op_names(after)
    random = np.random.default_rng(0)
    numbers, odds = [-0.0, 0.0, 1.0, -1.0, np.inf, -np.inf, np.nan], [0.6, 0.1, 0.1, 0.1, 0.04, 0.04, 0.02]
    x, updates = (random.choice(numbers, (2, n), p=odds).astype(np.float32) for n in (900, 3000))
    indices = random.integers(-5, 800, 3000, np.int32)
    x[:, 800:] = 1e-42  # No update lands here, so nothing may flush these.
    with np.errstate(invalid="ignore"):
        assert_same_bits(run_on_xla(after, x, indices, updates)[0], in_order(np.add, x, indices, updates))


@pytest.mark.parametrize(("op", "combine"), [("maximum", np.maximum), ("minimum", np.minimum)])
def test_a_large_reduction_keeps_nan(op, combine):
    after = lowered(scatter(f"%v = stablehlo.{op} %old, %new : $", element="f32", size=300, count=4096), "onehot")
    random = np.random.default_rng(0)
    x, updates = (random.standard_normal((2, n), np.float32) for n in (300, 4096))
    updates[:, ::97] = np.nan
    indices = random.integers(-5, 305, 4096, np.int32)
    assert_same_bits(run_on_xla(after, x, indices, updates)[0], in_order(combine, x, indices, updates))


@pytest.mark.parametrize("element", ["f8E4M3FN", "f8E5M2"])
@pytest.mark.parametrize(("op", "combine"), [("add", np.add), ("multiply", np.multiply)])
def test_regrouped_f8_updates(element, op, combine):
    text = scatter(f"%v = stablehlo.{op} %old, %new : $", element=element, count=60)
    after, [remark] = rewritten(text, "lower-scatter{strategy=onehot max-ops=200}")
    assert "another order" in remark.message
    dtype, indices = dtype_named(element).numpy, np.pad(INDICES, (0, 54), constant_values=4)
    x, updates = np.array([[1, -0.0, 1, 3], [np.nan, 2, -1, 0]], dtype), np.resize([2, 1, -1], (2, 60)).astype(dtype)
    assert_same_bits(interpret(after, x, indices, updates)[0], in_order(combine, x, indices, updates))


@pytest.mark.parametrize(
    ("element", "count", "reorders"), [("f32", 100, False), ("f32", 1000, True), ("bf16", 1000, False)]
)
def test_float_order_is_kept_while_that_is_cheap(element, count, reorders):
    text = scatter("%v = stablehlo.add %old, %new : $", element=element, count=count)
    [remark] = rewritten(text, "legalize{illegal=scatter,while}")[1]
    assert ("another order" in remark.message) == reorders


@pytest.mark.parametrize("op", ["add", "multiply"])
def test_verify_accepts_a_reordered_result(op):
    text = scatter(f"%v = stablehlo.{op} %old, %new : $", element="f32", count=30)
    run = tool("--lower-scatter=strategy=onehot max-ops=200", "--verify", "--remarks", stdin=text)
    assert "another order" in run.stderr
    assert run.status == 0, run.stderr
